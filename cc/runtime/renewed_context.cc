#include "cc/runtime/renewed_context.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "cc/runtime/background.h"

namespace tf2trt {
namespace {

constexpr size_t kMaxRemembered = 4096;

int64_t ResidentBytes() {
  int64_t all_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

RenewedContext::RenewedContext(std::shared_ptr<Turns> turns, Make make, int64_t budget_bytes)
    : turns_(std::move(turns)),
      make_(std::move(make)),
      budget_bytes_(budget_bytes),
      context_(make_()) {}

std::optional<Prepared> RenewedContext::Prepare(const std::vector<Dims>& input_dims,
                                                const std::vector<void*>& inputs) {
  std::optional<Prepared> prepared = context_->Prepare(input_dims, inputs);
  if (!prepared) return prepared;
  std::vector<Dims> shapes = input_dims;  // The outputs' stand for the shape values.
  shapes.insert(shapes.end(), prepared->output_dims.begin(), prepared->output_dims.end());
  if (seen_.size() >= kMaxRemembered) seen_.clear();
  is_new_shape_ = seen_.insert(std::move(shapes)).second;
  return prepared;
}

void RenewedContext::Enqueue(const std::vector<void*>& outputs, void* scratch, size_t scratch_bytes,
                             Stream stream) {
  const int64_t before = is_new_shape_ ? ResidentBytes() : 0;
  context_->Enqueue(outputs, scratch, scratch_bytes, stream);
  if (!is_new_shape_) return;
  // Another thread may be freeing the last context, which is no credit to this one.
  grown_bytes_ += std::max<int64_t>(ResidentBytes() - before, 0);
  if (grown_bytes_ < budget_bytes_ || std::exchange(is_renewing_, true)) return;
  RunInBackground(Lane::kDevice, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->Renew();
  });
}

void RenewedContext::PreventOverlap() {
  prevents_overlap_ = true;
  context_->PreventOverlap();
}

void RenewedContext::Renew() {
  const Turns::Turn turn(*turns_);
  // First, so that after a failure the old context serves until it has grown as much again.
  grown_bytes_ = 0;
  is_renewing_ = false;
  const std::shared_ptr<Context> fresh = make_();
  if (prevents_overlap_) fresh->PreventOverlap();
  context_ = fresh;
  seen_.clear();
  // It follows the old context's release. Pages that malloc kept would hide the next one's growth.
  RunInBackground(Lane::kDevice, [] { malloc_trim(0); });
}

}  // namespace tf2trt
