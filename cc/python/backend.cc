// Implements the runtime's Backend, Engine and Context with the objects of tf2trt_ext.engine.

#include <pybind11/stl.h>

#include "cc/python/bindings.h"
#include "cc/python/gate.h"
#include "cc/runtime/api.h"
#include "cc/runtime/fast_paths.h"

namespace tf2trt {
namespace {

namespace py = pybind11;
using namespace py::literals;

Gate& gate = *new Gate;  // Never destroyed, as threads may outlive this library's statics.

template <typename Call>
auto InPython(Call call) {
  const Gate::Visit visit(gate);
  py::gil_scoped_acquire gil;
  try {
    return call();
  } catch (py::error_already_set& error) {
    throw std::runtime_error(py::str(error.value()));
  }
}

uintptr_t Address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

py::list Addresses(const std::vector<void*>& pointers) {
  py::list addresses;
  for (void* pointer : pointers) addresses.append(Address(pointer));
  return addresses;
}

std::vector<Binding> ToBindings(const py::handle& pairs) {
  std::vector<Binding> bindings;
  for (auto [on_host, bytes] : pairs.cast<std::vector<std::pair<bool, size_t>>>()) {
    bindings.push_back({on_host ? Location::kHost : Location::kDevice, bytes});
  }
  return bindings;
}

// Holds a plain handle and no py::object, so that the destructor needs no GIL.
template <typename Interface>
class Wrapper : public Interface {
 public:
  explicit Wrapper(py::object object) : object_(object.release()) {}
  void Release() override {
    InPython([&] { object_.dec_ref(); });
  }

 protected:
  py::handle object_;
};

class PythonContext : public Wrapper<Context> {
 public:
  using Wrapper::Wrapper;

  std::optional<Prepared> Prepare(const std::vector<Dims>& input_dims,
                                  const std::vector<void*>& inputs) override {
    return InPython([&]() -> std::optional<Prepared> {
      const py::object result = object_.attr("prepare")(input_dims, Addresses(inputs));
      if (result.is_none()) return std::nullopt;
      auto [dims, scratch_bytes] = result.cast<std::pair<std::vector<Dims>, size_t>>();
      return Prepared{std::move(dims), scratch_bytes};
    });
  }

  void Enqueue(const std::vector<void*>& outputs, void* scratch, size_t scratch_bytes,
               Stream stream) override {
    InPython([&] {
      object_.attr("enqueue")(Addresses(outputs), Address(scratch), scratch_bytes, Address(stream));
    });
  }

  bool CanCapture(Stream stream) override {
    return InPython([&] { return object_.attr("can_capture")(Address(stream)).cast<bool>(); });
  }

  void PreventOverlap() override {
    InPython([&] { object_.attr("prevent_overlap")(); });
  }
};

class PythonEngine : public Wrapper<Engine> {
 public:
  explicit PythonEngine(const py::object& engine) : Wrapper(engine) {
    inputs = ToBindings(engine.attr("input_bindings"));
    outputs = ToBindings(engine.attr("output_bindings"));
    for (const py::handle index : py::getattr(engine, "float_inputs", py::tuple())) {
      inputs.at(index.cast<size_t>()).is_float = true;
    }
    shares_contexts = py::getattr(engine, "shares_contexts", py::bool_(false)).cast<bool>();
  }

  std::unique_ptr<Context> CreateContext(size_t profile, Kernels kernels, Stream stream) override {
    return InPython([&] {
      return std::make_unique<PythonContext>(object_.attr("create_context")(
          profile, kernels == Kernels::kSpecialised, Address(stream)));
    });
  }

  std::unique_ptr<Context> CreatePooledContext(size_t profile, Stream stream) override {
    return InPython([&]() -> std::unique_ptr<Context> {
      const py::object context = object_.attr("create_pooled_context")(profile, Address(stream));
      return context.is_none() ? nullptr : std::make_unique<PythonContext>(context);
    });
  }

  void SaveKernels() override {
    InPython([&] { object_.attr("save_kernels")(); });
  }

  bool RacesOn(int compute_capability) override {
    return InPython([&] { return object_.attr("races_on")(compute_capability).cast<bool>(); });
  }
};

class PythonBackend : public Backend {
 public:
  // `backend` lives as long as the interpreter.
  explicit PythonBackend(py::handle backend)
      : backend_(backend),
        name_(backend.attr("name").cast<std::string>()),
        needs_gpu_(backend.attr("needs_gpu").cast<bool>()) {}

  std::string name() const override { return name_; }
  bool needs_gpu() const override { return needs_gpu_; }
  bool can_build() const override { return true; }

  std::unique_ptr<Engine> Load(const Blueprint& blueprint, const std::string& plan) override {
    return InPython([&] {
      const auto view = py::memoryview::from_memory(std::string_view(plan));
      return std::make_unique<PythonEngine>(backend_.attr("load")(blueprint, view));
    });
  }

  std::optional<Built> Build(const Blueprint& blueprint, const std::string& profiles) override {
    return InPython([&]() -> std::optional<Built> {
      const py::object built = backend_.attr("build")(blueprint, py::bytes(profiles));
      if (built.is_none()) return std::nullopt;
      return Built{built.attr("plan").cast<std::string>(),
                   built.attr("profiles").cast<std::string>(),
                   py::getattr(built, "tolerance", py::none()).cast<std::optional<double>>()};
    });
  }

 private:
  py::handle backend_;
  std::string name_;
  bool needs_gpu_;
};

void Attach(py::object choose_backend) {
  TF2TRT_RuntimeApi()->set_backend_factory([choose = choose_backend.release()] {
    return InPython([&] { return std::make_shared<PythonBackend>(choose()); });
  });
}

void Detach() {
  py::gil_scoped_release without_gil;
  TF2TRT_RuntimeApi()->shut_down();
  GateOfDirectCalls().Close();
  gate.Close();
}

py::list RuntimeStats() {
  py::list all;
  for (const Stats& s : TF2TRT_RuntimeApi()->stats()) {
    all.append(py::dict(
        "name"_a = s.name, "executor"_a = s.executor, "engine_calls"_a = s.engine_calls,
        "graph_calls"_a = s.graph_calls, "fallback_calls"_a = s.fallback_calls,
        "fallback_causes"_a = s.fallback_causes, "builds"_a = s.builds, "engines"_a = s.engines,
        "specialised_shapes"_a = s.specialised_shapes, "pending_jobs"_a = s.pending_jobs,
        "overflows"_a = s.overflows, "comparisons"_a = s.comparisons,
        "engines_on_trial"_a = s.engines_on_trial, "padded_calls"_a = s.padded_calls));
  }
  return all;
}

py::bytes ReadWeights(const Blueprint& blueprint, uint64_t offset, uint64_t count) {
  const auto& weights = blueprint.weights;
  if (!weights || offset > weights->size() || count > weights->size() - offset) {
    throw std::runtime_error("the model's weights file is missing or truncated");
  }
  py::bytes bytes(nullptr, count);
  weights->Read(offset, count, PyBytes_AS_STRING(bytes.ptr()));
  return bytes;
}

}  // namespace

void BindBackend(py::module_& module) {
  py::class_<Blueprint>(module, "Blueprint")
      .def_readonly("file", &Blueprint::file)
      .def("read_weights", &ReadWeights);
  module.attr("PLANNED_SAMPLES") = FastPaths::kPlannedSamples;
  module.def("attach", &Attach);
  module.def("detach", &Detach);
  module.def("runtime_stats", &RuntimeStats);
}

}  // namespace tf2trt
