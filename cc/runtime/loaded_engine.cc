#include "cc/runtime/loaded_engine.h"

#include <algorithm>
#include <utility>

#include "cc/runtime/background.h"
#include "cc/runtime/loop_free.h"
#include "cc/runtime/padded_request.h"
#include "cc/runtime/renewed_context.h"

namespace tf2trt {
namespace {

constexpr size_t kMaxPaddedShapesCounted = 4096;

const Sample& LikeliestIn(const Profile& profile, const std::vector<Sample>& samples) {
  const auto is_inside = [&](const Sample& sample) { return profile.Contains(sample); };
  const auto first = std::find_if(samples.begin(), samples.end(), is_inside);
  return first == samples.end() ? profile.opt : *first;
}

// The first run compiles kernels that no request should wait for.
std::shared_ptr<Context> NewGeneric(const EngineOnDevice& on, size_t profile,
                                    const std::optional<Sample>& first_run) {
  const std::shared_ptr<Device> device = on.device();
  if (device) device->MakeCurrent();
  const std::shared_ptr<Context> context = ShareReleasable(
      on.engine->CreateContext(profile, Kernels::kGeneric, device ? device->stream() : nullptr),
      device);
  try {
    if (first_run) RunOnZeros(on, context, *first_run, std::vector<void*>(first_run->size()));
  } catch (const std::runtime_error&) {  // It is left for a request to meet.
  }
  if (device) on.engine->SaveKernels();
  return context;
}

}  // namespace

LoadedEngine::LoadedEngine(EngineOnDevice on, TrtShapeOptimizationProfile profiles,
                           EngineOptions options)
    : on_(std::move(on)), profiles_(std::move(profiles)), ladder_(std::move(options.ladder)) {
  const Engine& engine = *on_.engine;
  has_loop_free_ = engine.inputs.size() > profiles_.signature().size();
  if (engine.inputs.size() != profiles_.signature().size() + has_loop_free_) {
    throw std::runtime_error("the engine and its profiles have different inputs");
  }
  if (ladder_ && ladder_->output_labels.size() + has_loop_free_ != engine.outputs.size()) {
    ladder_ = nullptr;
  }
  const auto on_device = [](const Binding& b) { return b.location == Location::kDevice; };
  const bool can_specialise = !options.has_open_loop &&
                              std::any_of(engine.outputs.begin(), engine.outputs.end(), on_device);
  std::map<size_t, std::shared_ptr<Executor>> made;
  for (size_t i = 0; i < profiles_.profiles().size(); ++i) {
    // A context takes seconds to compile, so a profile within another borrows that one's.
    const size_t widest = WidestAround(profiles_.profiles(), i);
    if (!made[widest]) {
      made[widest] = MakeGeneric(widest, can_specialise && options.resident_inputs.empty());
    }
    generic_.push_back(made[widest]);
  }
  if (!can_specialise) return;
  fast_ = std::make_shared<FastPaths>(on_, profiles_, options.resident_inputs, options.captures);
  fast_->Start(ladder_ != nullptr, [&](const Sample& sample) {
    return RungFor(sample, profiles_.Match(sample).value()).has_value();
  });
}

std::shared_ptr<Executor> LoadedEngine::MakeGeneric(size_t profile, bool warm_up) {
  std::optional<Sample> first_run;
  if (warm_up) {
    const Sample& usual = LikeliestIn(profiles_.profiles()[profile], profiles_.samples());
    first_run = has_loop_free_ ? With(Loops::kRun, usual) : usual;
  }
  const auto make = [on = on_, profile, first_run] { return NewGeneric(on, profile, first_run); };
  const bool is_on_gpu = on_.device() != nullptr;
  return std::make_shared<Enqueuer>(
      on_, is_on_gpu ? std::make_shared<RenewedContext>(on_.turns, make) : make());
}

std::optional<size_t> LoadedEngine::RungFor(const Sample& sample, size_t profile) const {
  const Profile& own = profiles_.profiles()[profile];
  if (!ladder_ || own.min == own.max) return std::nullopt;
  return ladder_->RungFor(sample, profiles_.profiles());
}

std::optional<Route> LoadedEngine::Run(const Request& request, size_t profile) {
  if (const std::optional<size_t> rung = RungFor(request.sample, profile)) {
    PaddedRequest padded(*ladder_, request, profiles_.profiles()[*rung].max,
                         on_.device(request.stream).get());
    if (const std::shared_ptr<Executor> executor = RunAsItIs(padded.request(), *rung)) {
      padded.CutOutputs();
      if (executor != generic_[*rung]) NotePadded(request.sample);
      return Route{executor->is_graph(), true};
    }
  }
  const std::shared_ptr<Executor> executor = RunAsItIs(request, profile);
  return executor ? std::optional(Route{executor->is_graph(), false}) : std::nullopt;
}

std::shared_ptr<Executor> LoadedEngine::RunAsItIs(const Request& request, size_t profile) {
  if (has_loop_free_) return RunLoopFreeFirst(request, profile);
  std::shared_ptr<Executor> executor = fast_ ? fast_->For(request, profile) : nullptr;
  if (!executor) executor = generic_[profile];
  return RunWith(*executor, request) ? executor : nullptr;
}

std::shared_ptr<Executor> LoadedEngine::RunLoopFreeFirst(const Request& request, size_t profile) {
  const size_t last_output = on_.engine->outputs.size() - 1;
  bool needs_loop = last_needed_loop_;
  if (!needs_loop && fast_) {
    const Request quick = With(Loops::kLeftOut, request, last_output, &needs_loop);
    if (const std::shared_ptr<Executor> executor = fast_->For(quick, profile)) {
      if (!RunWith(*executor, quick)) return nullptr;
      if (!needs_loop) return executor;
    }
  }
  const Request whole = With(Loops::kRun, request, last_output, &needs_loop);
  std::shared_ptr<Executor> executor = needs_loop && fast_ ? fast_->For(whole, profile) : nullptr;
  if (!executor) executor = generic_[profile];
  if (!RunWith(*executor, whole)) return nullptr;
  last_needed_loop_ = needs_loop;
  return executor;
}

bool LoadedEngine::RunWith(Executor& executor, const Request& request) {
  if (request.stream < executor.streams()) return executor.Run(request);
  // The request moves to the first stream, which may touch its memory only while its own rests.
  Device &own = *on_.device(request.stream), &first = *on_.device();
  const auto allocate = [&](size_t index, const Dims& dims) {
    const Buffer output = request.allocate_output(index, dims);
    if (output.location == Location::kDevice) own.Synchronize(own.stream());
    return output;
  };
  own.Synchronize(own.stream());
  try {
    const bool ran = executor.Run({request.sample, request.inputs, allocate});
    first.Synchronize(first.stream());
    return ran;
  } catch (...) {
    first.Synchronize(first.stream());
    throw;
  }
}

void LoadedEngine::NotePadded(const Sample& sample) {
  std::lock_guard lock(mutex_);
  if (const auto found = padded_.find(sample); found != padded_.end()) {
    found->second = true;
  } else if (padded_.size() < kMaxPaddedShapesCounted) {
    padded_.emplace(sample, false);
  }
}

size_t LoadedEngine::LargestInputBytes() const {
  size_t largest = 0;
  for (const Profile& profile : profiles_.profiles()) {
    for (size_t i = 0; i < profile.max.size(); ++i) {
      largest = std::max(largest, ByteCount(profile.max[i].dims, on_.engine->inputs[i]));
    }
  }
  return largest;
}

size_t LoadedEngine::specialised_shapes() const {
  const size_t own = fast_ ? fast_->shapes() : 0;
  std::lock_guard lock(mutex_);
  return own +
         std::count_if(padded_.begin(), padded_.end(), [](auto& item) { return item.second; });
}

}  // namespace tf2trt
