#include "cc/runtime/fast_paths.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "cc/runtime/background.h"
#include "cc/runtime/log.h"
#include "cc/runtime/loop_free.h"

namespace tf2trt {

size_t WidestAround(const std::vector<Profile>& profiles, size_t inner) {
  size_t widest = inner;
  for (size_t i = 0; i < profiles.size(); ++i) {
    const Profile& other = profiles[i];
    const bool covers = other.Contains(profiles[inner].min) && other.Contains(profiles[inner].max);
    if (covers && other.Looseness() > profiles[widest].Looseness()) widest = i;
  }
  return widest;
}

FastPaths::FastPaths(EngineOnDevice on, const TrtShapeOptimizationProfile& profiles,
                     std::set<size_t> resident_inputs, Captures captures)
    : on_(std::move(on)),
      profiles_(profiles.profiles()),
      inputs_(profiles.signature().size()),
      has_loop_free_(on_.engine->inputs.size() > inputs_),
      resident_inputs_(std::move(resident_inputs)),
      captures_(captures) {
  for (const Sample& sample : profiles.samples()) {
    if (samples_.size() >= kPlannedSamples) break;
    if (const auto profile = profiles.Match(sample)) samples_.emplace_back(sample, *profile);
  }
}

void FastPaths::Start(bool has_ladder, const std::function<bool(const Sample&)>& is_padded) {
  std::vector<std::pair<Sample, size_t>> wanted;
  for (const auto& sample : samples_) {
    if (!is_padded(sample.first)) wanted.push_back(sample);
  }
  std::set<size_t> ranges;
  for (size_t i = 0; i < profiles_.size(); ++i) {
    if (profiles_[i].min != profiles_[i].max) {
      ranges.insert(WidestAround(profiles_, i));
    } else if (has_ladder) {
      wanted.emplace_back(profiles_[i].max, i);
    }
  }
  if (!resident_inputs_.empty()) wanted.clear();  // Only a request tells their addresses.
  if (captures_ != Captures::kAlways) ranges.clear();
  std::lock_guard lock(mutex_);
  for (size_t range :
       ranges) {  // First, as their scratch is the largest, and the rest can share it.
    Post(
        [range](FastPaths& self) { self.GraphsFor(range).Prepare(self.resident_inputs_.empty()); });
  }
  for (const auto& [sample, profile] : wanted) {
    const Sample whole = has_loop_free_ ? With(Loops::kLeftOut, sample) : sample;
    const GraphKey key{whole, std::vector<void*>(whole.size())};
    if (specialised_.Reserve(key)) StartSpecialising(key, profile);
  }
  Post([](FastPaths&) { malloc_trim(0); });  // The compiler has freed hundreds of MiB.
}

std::shared_ptr<Executor> FastPaths::For(const Request& request, size_t profile) {
  ++requests_;
  const GraphKey key = KeyOf(request);
  const bool is_planned = IsPlanned(key.sample, profile);
  const bool runs_loops = has_loop_free_ && !IsLoopFree(key.sample, inputs_);
  if (runs_loops && !is_planned) return nullptr;
  ShapeCache& cache = is_planned ? specialised_ : captured_;
  std::lock_guard lock(mutex_);
  if (std::shared_ptr<Executor> executor = cache.Find(key)) return executor;
  const bool may_start = is_planned || waiting_captures_ < kMaxWaitingCaptures;
  if (captures_ == Captures::kAlways && may_start && cache.IsDue(key)) {
    is_planned ? StartSpecialising(key, profile) : StartCapturing(key, profile);
  }
  return nullptr;
}

GraphKey FastPaths::KeyOf(const Request& request) const {
  GraphKey key{request.sample, std::vector<void*>(request.inputs.size())};
  for (size_t i : resident_inputs_) {
    if (i >= request.inputs.size()) continue;
    const Buffer& input = request.inputs[i];
    const bool aligned = reinterpret_cast<uintptr_t>(input.data) % kAlignment == 0;
    const bool fits = input.bytes == ByteCount(request.sample[i].dims, on_.engine->inputs[i]);
    if (input.location == Location::kDevice && aligned && fits) key.resident[i] = input.data;
  }
  return key;
}

size_t FastPaths::InPlan(size_t profile, const Sample& sample) const {
  return IsLoopFree(sample, inputs_) ? profiles_.size() + profile : profile;
}

bool FastPaths::IsPlanned(const Sample& sample, size_t profile) const {
  if (profiles_[profile].min == profiles_[profile].max) return true;
  return std::any_of(samples_.begin(), samples_.end(), [&](const auto& planned) {
    return std::equal(planned.first.begin(), planned.first.end(), sample.begin());
  });
}

void FastPaths::StartSpecialising(const GraphKey& key, size_t profile) {
  ++waiting_specialisations_;
  Post([key, profile = InPlan(profile, key.sample)](FastPaths& self) {
    self.Make(self.specialised_, key, [&]() -> GenericGraphs::Made {
      return {Specialise(self.on_, profile, key, self.captures_ != Captures::kNever), 1};
    });
    if (--self.waiting_specialisations_ == 0) self.on_.engine->SaveKernels();
  });
}

void FastPaths::StartCapturing(const GraphKey& key, size_t profile) {
  ++waiting_captures_;
  RunPaced([weak = weak_from_this(), key, profile] {
    const std::shared_ptr<FastPaths> self = weak.lock();
    if (!self) return false;
    const uint64_t before = self->requests_;
    self->Capture(key, profile);
    std::lock_guard lock(self->mutex_);
    --self->waiting_captures_;
    return self->requests_ != before;
  });
}

void FastPaths::Capture(const GraphKey& key, size_t profile) {
  GenericGraphs& graphs = GraphsFor(WidestAround(profiles_, profile));
  {
    std::lock_guard lock(mutex_);
    if (!captured_.Claim(key, graphs.expected_bytes())) return;
  }
  Make(captured_, key, [&] { return graphs.Capture(key); });
}

void FastPaths::Post(std::function<void(FastPaths&)> job) {
  ++pending_jobs_;
  RunInBackground(Lane::kDevice, [weak = weak_from_this(), job = std::move(job)] {
    const std::shared_ptr<FastPaths> self = weak.lock();
    if (!self) return;
    try {
      job(*self);
    } catch (const std::exception& error) {
      Warn(std::string("a context for CUDA graphs cannot be made yet: ") + error.what());
    }
    std::lock_guard lock(self->mutex_);
    --self->pending_jobs_;
  });
}

void FastPaths::Make(ShapeCache& cache, const GraphKey& key,
                     const std::function<GenericGraphs::Made()>& make) {
  GenericGraphs::Made made;
  bool gpu_was_full = false;
  try {
    made = make();
  } catch (const std::exception& error) {
    gpu_was_full = dynamic_cast<const OutOfMemory*>(&error) != nullptr;
    Warn("the shapes " + Describe(key.sample) + " keep slower, generic kernels: " + error.what());
  }
  std::lock_guard lock(mutex_);
  if (made.drops_earlier) cache.DropExecutors();
  gpu_was_full ? cache.RetryLater(key) : cache.Fill(key, std::move(made.executor), made.bytes);
}

GenericGraphs& FastPaths::GraphsFor(size_t profile) {
  if (const auto found = graphs_.find(profile); found != graphs_.end()) return found->second;
  const Profile& range = profiles_[profile];
  std::vector<Sample> others = {range.min};
  for (const auto& [sample, its_profile] : samples_) {
    if (range.Contains(sample)) others.push_back(sample);
  }
  others.insert(others.end(), {range.opt, range.max});
  for (Sample& other : others) {
    if (has_loop_free_) other = With(Loops::kLeftOut, other);
  }
  return graphs_.try_emplace(profile, on_, InPlan(profile, others[0]), others).first->second;
}

size_t FastPaths::shapes() const {
  std::lock_guard lock(mutex_);
  return specialised_.executors() + captured_.executors();
}

size_t FastPaths::pending_jobs() const {
  std::lock_guard lock(mutex_);
  return pending_jobs_ + waiting_captures_;
}

}  // namespace tf2trt
