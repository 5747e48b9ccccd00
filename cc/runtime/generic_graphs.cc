#include "cc/runtime/generic_graphs.h"

#include <algorithm>
#include <utility>

#include "cc/runtime/background.h"
#include "cc/runtime/log.h"

namespace tf2trt {
namespace {

size_t CountDifferences(const Sample& a, const Sample& b) {
  size_t count = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t k = 0; k < a[i].dims.size(); ++k) count += a[i].dims[k] != b[i].dims[k];
    for (size_t k = 0; k < a[i].values.size(); ++k) count += a[i].values[k] != b[i].values[k];
  }
  return count;
}

}  // namespace

GenericGraphs::GenericGraphs(EngineOnDevice on, size_t profile, std::vector<Sample> others)
    : on_(std::move(on)),
      profile_(profile),
      others_(std::move(others)),
      shares_(on_.engine->shares_contexts) {}

void GenericGraphs::Prepare(bool warm_up) {
  on_.device()->MakeCurrent();
  if (!shares_ || shared_) return;
  shared_ = NewContext();
  if (!warm_up) return;
  try {
    for (const Sample& sample : others_) {
      if (const auto bytes = TurnTo(sample, std::vector<void*>(sample.size()))) {
        scratch_ = on_.device()->SharedScratch(*bytes);
        return;
      }
    }
  } catch (const std::runtime_error&) {  // It is left for a capture to meet.
  }
}

std::optional<size_t> GenericGraphs::TurnTo(const Sample& sample,
                                            const std::vector<void*>& resident) {
  const Turns::Turn turn(*on_.turns);
  return RunOnZeros(on_, shared_, sample, resident);
}

std::shared_ptr<Context> GenericGraphs::NewContext() {
  const Turns::Turn turn(*on_.turns);
  const std::shared_ptr<Context> context = ShareReleasable(
      on_.engine->CreateContext(profile_, Kernels::kGeneric, on_.device()->stream()), on_.device());
  on_.engine->SaveKernels();
  return context;
}

GenericGraphs::Made GenericGraphs::Capture(const GraphKey& key) {
  if (!is_capturable_) return {};
  ReplaceIfStale();
  Prepare(/*warm_up=*/false);
  Made made = CaptureSharingIfSafe(key);
  made.drops_earlier |= std::exchange(must_drop_graphs_, false);
  return made;
}

void GenericGraphs::ReplaceIfStale() {
  if (!shared_) return;
  const size_t graphs = shared_.use_count() - 1;  // Each holds its context.
  if (shared_shapes_ < graphs + std::max(graphs, kLeastStaleShapes)) return;
  shared_ = nullptr;
  shared_shapes_ = 0;
  must_drop_graphs_ |= graphs > 0;
}

GenericGraphs::Made GenericGraphs::CaptureSharingIfSafe(const GraphKey& key) {
  const bool has_shared = shares_;
  if (shares_) {
    ++shared_shapes_;
    const std::shared_ptr<Replay> replay = CaptureIn(shared_, key);
    if (!replay) return {};
    if (!replay->graph().uses_host_memory && SurvivesOtherShapes(*replay, key)) {
      return {replay, replay->buffer_bytes() + expected_bytes()};
    }
    shares_ = false;
    shared_ = nullptr;
  }
  Made made{nullptr, 0, has_shared};
  try {
    if (const std::shared_ptr<Replay> replay = CaptureIn(NewContext(), key)) {
      made.executor = replay;
      made.bytes = replay->buffer_bytes() + expected_bytes();
    }
  } catch (const std::runtime_error&) {
    if (!made.drops_earlier) throw;
  }
  return made;
}

std::shared_ptr<Replay> GenericGraphs::CaptureIn(const std::shared_ptr<Context>& context,
                                                 const GraphKey& key) {
  const std::shared_ptr<Replay> replay = Replay::Make(on_, context);
  {
    const Turns::Turn turn(*on_.turns);
    if (!replay->Bind(key)) return nullptr;
    replay->WarmUp(on_.device()->stream());  // Or it could run beside the context's other graphs.
  }
  const Stream idle = on_.device()->BackgroundStream();
  const Turns::Turn turn(*on_.turns);
  is_capturable_ = context->CanCapture(idle);
  if (!is_capturable_) return nullptr;
  try {
    replay->Capture(idle);
    nodes_ = replay->graph().nodes;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::runtime_error& error) {
    // It leaves the context in an unknown state, and the next would probably fail too.
    is_capturable_ = false;
    Warn(std::string("new shapes run without a CUDA graph, as capture failed: ") + error.what());
    return nullptr;
  }
  return replay;
}

bool GenericGraphs::SurvivesOtherShapes(Replay& replay, const GraphKey& key) {
  std::vector<Sample> others = others_;
  std::stable_sort(others.begin(), others.end(), [&](const Sample& a, const Sample& b) {
    return CountDifferences(a, key.sample) > CountDifferences(b, key.sample);
  });
  replay.FillInputs(0);
  replay.Launch();
  const std::vector<std::string> expected = replay.ReadOutputs();
  for (const Sample& other : others) {
    std::vector<void*> resident = key.resident;
    for (size_t i = 0; i < other.size(); ++i) {
      if (other[i].dims != key.sample[i].dims) resident[i] = nullptr;
    }
    if (other == key.sample || !TurnTo(other, resident)) continue;
    replay.Launch();
    const bool survives = replay.ReadOutputs() == expected;
    replay.EndCheck();
    return survives;
  }
  return false;
}

}  // namespace tf2trt
