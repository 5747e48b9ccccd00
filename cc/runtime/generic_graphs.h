// CUDA graphs of generic kernels, for the shapes that traffic brings. Nothing is compiled for them.
#pragma once

#include <memory>
#include <vector>

#include "cc/runtime/replay.h"

namespace tf2trt {

// For one profile, and for the device's background lane only. The graphs run on the first stream.
//
// They share one context where the engine allows it. That is right only if a graph reads nothing
// that the context changes with its shapes, so each graph is checked for that.
//
// TensorRT-RTX keeps host memory for each shape that a context has seen, also once its graph has
// gone. So the shared context is replaced when most of its shapes have no graph any more.
//
// Each step on a context takes one of the engine's turns, so a request waits for one step at most.
class GenericGraphs {
 public:
  // What a graph is charged for each of its nodes, beside its buffers.
  static constexpr size_t kNodeBytes = 16 << 10, kContextBytesPerNode = 1 << 20;
  static constexpr size_t kLeastStaleShapes = 32;  // Fewer are not worth the graphs that remain.

  struct Made {
    std::shared_ptr<Executor> executor;  // Null if these shapes can have no graph.
    size_t bytes = 0;
    bool drops_earlier = false;  // The graphs that were made before must be dropped.
  };

  // `others` are requests in the profile, to turn the context to in a check.
  GenericGraphs(EngineOnDevice on, size_t profile, std::vector<Sample> others);

  // Makes the shared context, and with `warm_up` its kernels and the scratch of its graphs. That is
  // slow, so it is best done while the model loads.
  void Prepare(bool warm_up);
  Made Capture(const GraphKey& key);
  // What the next graph will probably be charged, beside its buffers.
  size_t expected_bytes() const { return nodes_ * (shares_ ? kNodeBytes : kContextBytesPerNode); }

 private:
  void ReplaceIfStale();
  Made CaptureSharingIfSafe(const GraphKey& key);
  std::shared_ptr<Context> NewContext();
  std::shared_ptr<Replay> CaptureIn(const std::shared_ptr<Context>& context, const GraphKey& key);
  std::optional<size_t> TurnTo(const Sample& sample, const std::vector<void*>& resident);
  bool SurvivesOtherShapes(Replay& replay, const GraphKey& key);

  const EngineOnDevice on_;
  const size_t profile_;
  const std::vector<Sample> others_;
  std::shared_ptr<Context> shared_;
  Memory scratch_;
  size_t nodes_ = 0;          // In the last graph.
  size_t shared_shapes_ = 0;  // That were captured in the shared context.
  bool shares_, is_capturable_ = true, must_drop_graphs_ = false;
};

}  // namespace tf2trt
