#include "cc/native/native_backend.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "cc/native/context_factory.h"
#include "cc/native/library.h"

namespace tf2trt {
namespace {

using Names = std::vector<std::string>;

size_t ElementBytes(nvinfer1::DataType type) {
  using Type = nvinfer1::DataType;
  switch (type) {
    case Type::kINT64:
      return 8;
    case Type::kFLOAT:
    case Type::kINT32:
      return 4;
    case Type::kHALF:
    case Type::kBF16:
      return 2;
    case Type::kBOOL:
    case Type::kINT8:
    case Type::kUINT8:
    case Type::kFP8:
      return 1;
    default:
      throw std::runtime_error("an input or output has a type of less than a byte");
  }
}

// TensorRT may list tensors in any order, so their names give their positions.
Names NamesOf(const nvinfer1::ICudaEngine& engine, nvinfer1::TensorIOMode side,
              const std::string& prefix) {
  Names listed, ordered;
  for (int32_t i = 0; i < engine.getNbIOTensors(); ++i) {
    const char* name = engine.getIOTensorName(i);
    if (engine.getTensorIOMode(name) != side) continue;
    ordered.push_back(prefix + std::to_string(listed.size()));
    listed.push_back(name);
  }
  if (!std::is_permutation(listed.begin(), listed.end(), ordered.begin())) {
    throw std::runtime_error("its tensors are not named " + prefix + "0 and so on");
  }
  return ordered;
}

std::vector<Binding> BindingsOf(const nvinfer1::ICudaEngine& engine, const Names& names) {
  std::vector<Binding> bindings;
  for (const std::string& name : names) {
    const bool on_host = engine.getTensorLocation(name.c_str()) == nvinfer1::TensorLocation::kHOST;
    using Type = nvinfer1::DataType;
    const Type type = engine.getTensorDataType(name.c_str());
    bindings.push_back({on_host ? Location::kHost : Location::kDevice, ElementBytes(type),
                        type == Type::kFLOAT || type == Type::kHALF || type == Type::kBF16});
  }
  return bindings;
}

class NoOpProfiler : public nvinfer1::IProfiler {
  void reportLayerTime(const char*, float) noexcept override {}
};

NoOpProfiler& no_op_profiler = *new NoOpProfiler;

class NativeContext : public Context {
 public:
  NativeContext(std::shared_ptr<nvinfer1::IExecutionContext> context, Names inputs, Names outputs)
      : context_(std::move(context)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
    for (const std::string& name : outputs_) {
      if (context_->getEngine().isShapeInferenceIO(name.c_str())) shape_outputs_.push_back(name);
    }
  }

  std::optional<Prepared> Prepare(const std::vector<Dims>& input_dims,
                                  const std::vector<void*>& inputs) override {
    const ErrorTrap trap;  // For shapes that are invalid, TensorFlow has the better message.
    for (size_t i = 0; i < inputs_.size(); ++i) {
      nvinfer1::Dims dims{};
      if (input_dims[i].size() > size_t{nvinfer1::Dims::MAX_DIMS}) return std::nullopt;
      dims.nbDims = input_dims[i].size();
      std::copy(input_dims[i].begin(), input_dims[i].end(), dims.d);
      if (!context_->setInputShape(inputs_[i].c_str(), dims)) return std::nullopt;
      Bind(inputs_[i], inputs[i], trap);
    }
    // Or inferShapes would write these to where the last request had them.
    for (const std::string& name : shape_outputs_) Bind(name, nullptr, trap);
    if (context_->inferShapes(0, nullptr) != 0) return std::nullopt;
    Prepared prepared;
    for (const std::string& name : outputs_) {
      const nvinfer1::Dims dims = context_->getTensorShape(name.c_str());
      const auto is_unknown = [](int64_t size) { return size < 0; };  // Until the engine has run.
      if (dims.nbDims < 0 || std::any_of(dims.d, dims.d + dims.nbDims, is_unknown)) {
        return std::nullopt;
      }
      prepared.output_dims.emplace_back(dims.d, dims.d + dims.nbDims);
    }
    prepared.scratch_bytes =
        context_->getEngine().getDeviceMemorySizeForProfileV2(context_->getOptimizationProfile());
    return prepared;
  }

  void Enqueue(const std::vector<void*>& outputs, void* scratch, size_t scratch_bytes,
               Stream stream) override {
    const ErrorTrap trap;
    for (size_t i = 0; i < outputs_.size(); ++i) Bind(outputs_[i], outputs[i], trap);
    context_->setDeviceMemoryV2(scratch, scratch_bytes);
    if (!context_->enqueueV3(static_cast<cudaStream_t>(stream))) {
      trap.Throw("TensorRT could not enqueue it");
    }
  }

  bool CanCapture(Stream stream) override {
    return IsCapturable(*context_, static_cast<cudaStream_t>(stream));
  }

  // With a profiler, TensorRT records events between its kernels, which keeps them apart.
  void PreventOverlap() override {
    context_->setEnqueueEmitsProfile(false);
    context_->setProfiler(&no_op_profiler);
  }

 private:
  void Bind(const std::string& name, void* address, const ErrorTrap& trap) {
    if (!context_->setTensorAddress(name.c_str(), address)) {
      trap.Throw("TensorRT refuses the address of " + name);
    }
  }

  const std::shared_ptr<nvinfer1::IExecutionContext> context_;
  const Names inputs_, outputs_;
  Names shape_outputs_;
};

class NativeEngine : public Engine {
 public:
  NativeEngine(const TensorRtLibrary& library, const std::string& plan, const EngineFile& file)
      : runtime_(library.CreateRuntime()),
        engine_(Deserialize(library, plan)),
        contexts_(*engine_, file),
        input_names_(NamesOf(*engine_, nvinfer1::TensorIOMode::kINPUT, "input_")),
        output_names_(NamesOf(*engine_, nvinfer1::TensorIOMode::kOUTPUT, "output_")) {
    inputs = BindingsOf(*engine_, input_names_);
    outputs = BindingsOf(*engine_, output_names_);
    shares_contexts = ContextsAreCostly();
  }

  std::unique_ptr<Context> CreateContext(size_t profile, Kernels kernels, Stream stream) override {
    const ErrorTrap trap;
    auto context = contexts_.Create(kernels, profile, static_cast<cudaStream_t>(stream));
    if (!context) {
      trap.Throw(
          "TensorRT cannot create a context. If TensorFlow has taken all GPU memory, set "
          "TF_FORCE_GPU_ALLOW_GROWTH=true");
    }
    return std::make_unique<NativeContext>(std::move(context), input_names_, output_names_);
  }

  bool RacesOn(int compute_capability) override { return KernelsRaceOn(compute_capability); }

 private:
  // The runtime's default stands: it refuses a plan that carries host code.
  nvinfer1::ICudaEngine* Deserialize(const TensorRtLibrary& library, const std::string& plan) {
    const ErrorTrap trap;
    nvinfer1::ICudaEngine* engine = runtime_->deserializeCudaEngine(plan.data(), plan.size());
    if (!engine) trap.Throw(library.LoadFailureHint());
    return engine;
  }

  // Each must outlive the next.
  const std::unique_ptr<nvinfer1::IRuntime> runtime_;
  const std::unique_ptr<nvinfer1::ICudaEngine> engine_;
  ContextFactory contexts_;
  const Names input_names_, output_names_;
};

class NativeBackend : public Backend {
 public:
  std::string name() const override { return "tensorrt-native"; }

  std::unique_ptr<Engine> Load(const Blueprint& blueprint, const std::string& plan) override {
    return std::make_unique<NativeEngine>(library_, plan, blueprint.file);
  }

 private:
  const TensorRtLibrary library_;
};

}  // namespace

std::shared_ptr<Backend> MakeNativeBackend() { return std::make_shared<NativeBackend>(); }

}  // namespace tf2trt

const char* TF2TRT_NativeTensorRt() { return tf2trt::CompiledTensorRt().c_str(); }
