// A generic context that is replaced once the shapes that it has seen have cost too much memory.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "cc/runtime/executors.h"

namespace tf2trt {

// TensorRT-RTX keeps host memory for each shape that a context has enqueued, and has no limit or
// count for it. So this adds up how the process grows while a shape runs for the first time.
// It must be used only within the engine's turns, one of which the replacement takes.
class RenewedContext : public Context, public std::enable_shared_from_this<RenewedContext> {
 public:
  using Make = std::function<std::shared_ptr<Context>()>;

  static constexpr int64_t kBudgetBytes = int64_t{1} << 30;

  RenewedContext(std::shared_ptr<Turns> turns, Make make, int64_t budget_bytes = kBudgetBytes);

  std::optional<Prepared> Prepare(const std::vector<Dims>& input_dims,
                                  const std::vector<void*>& inputs) override;
  void Enqueue(const std::vector<void*>& outputs, void* scratch, size_t scratch_bytes,
               Stream stream) override;
  bool CanCapture(Stream) override { return false; }  // A graph would outlive its context.
  void PreventOverlap() override;

 private:
  void Renew();

  const std::shared_ptr<Turns> turns_;
  const Make make_;
  const int64_t budget_bytes_;
  std::shared_ptr<Context> context_;
  std::set<std::vector<Dims>> seen_;
  int64_t grown_bytes_ = 0;
  bool is_new_shape_ = false, prevents_overlap_ = false, is_renewing_ = false;
};

}  // namespace tf2trt
