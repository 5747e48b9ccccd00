#include "cc/runtime/direct_engine.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

#include "cc/runtime/block_cache.h"
#include "cc/runtime/padded_request.h"

namespace tf2trt {
namespace {

constexpr size_t kMaxShapeTensorBytes = TrtShapeOptimizationProfile::kMaxValues * sizeof(int64_t);
constexpr size_t kSmallBlocksAtLoad = 8, kSmallBlockBytes = 64 << 10,
                 kLargestBlockAtLoad = 64 << 20;
constexpr size_t kMaxIdleAnswerBytes = 64 << 20;

using Inputs = std::vector<std::vector<Part>>;

bool AnyPart(const Inputs& inputs, bool (*test)(const Part&)) {
  return std::any_of(inputs.begin(), inputs.end(), [&](const std::vector<Part>& parts) {
    return std::any_of(parts.begin(), parts.end(), test);
  });
}

// The rows of `whole` that belong to each part. They refer to its memory.
std::vector<Result> Divide(const Result& whole, const std::vector<Part>& parts) {
  const Dims joined = JoinedDims(parts);
  if (whole.dims.empty() || joined.empty() || whole.dims[0] != joined[0]) {
    throw std::invalid_argument("an output has other rows than the first input");
  }
  const size_t row_bytes = joined[0] ? whole.bytes / joined[0] : 0;
  std::vector<Result> pieces;
  char* next = static_cast<char*>(whole.data.get());
  for (const Part& part : parts) {
    Result& piece = pieces.emplace_back(Result{{whole.data, next}, whole.dims, 0});
    piece.dims[0] = part.dims[0];
    next += piece.bytes = row_bytes * part.dims[0];
  }
  return pieces;
}

// Whether one of the requests that were joined has overflowed. All is on the host.
bool AnyOverflowedAlone(Watch& watch, const Inputs& inputs,
                        const std::vector<std::vector<Result>>& answers) {
  for (size_t i = 0; i < answers.size(); ++i) {
    std::vector<Buffer> own_inputs, own_outputs;
    for (const std::vector<Part>& parts : inputs) {
      own_inputs.push_back({const_cast<void*>(parts.at(i).data), parts[i].bytes()});
    }
    for (const Result& result : answers[i])
      own_outputs.push_back({result.data.get(), result.bytes});
    if (watch.InspectAlone(own_inputs, own_outputs)) return true;
  }
  return false;
}

// malloc would give a large answer's pages back each time, and fault them in again for the next.
Memory AllocateForAnswer(size_t bytes) {
  static const auto& cache =
      *new std::shared_ptr(std::make_shared<BlockCache>(AllocateOnHost, kMaxIdleAnswerBytes));
  return bytes < kSmallBlockBytes ? AllocateOnHost(bytes) : cache->Take(bytes);
}

}  // namespace

// A place among the calls that run, on the stream that has the fewest.
class DirectEngine::Turn {
 public:
  Turn(DirectEngine& owner, bool needs_first_stream) : owner_(owner) {
    std::unique_lock lock(owner_.mutex_);
    owner_.call_ended_.wait(lock, [&] { return owner_.calls_ < kMaxCalls; });
    std::vector<size_t>& calls = owner_.calls_on_stream_;
    stream = needs_first_stream ? 0 : std::min_element(calls.begin(), calls.end()) - calls.begin();
    ++calls[stream];
    ++owner_.calls_;
  }
  ~Turn() {
    std::lock_guard lock(owner_.mutex_);
    --owner_.calls_on_stream_[stream];
    --owner_.calls_;
    owner_.call_ended_.notify_one();
  }

  size_t stream;

 private:
  DirectEngine& owner_;
};

class DirectEngine::Call {
 public:
  Call(DirectEngine& owner, const Inputs& inputs, Location side, size_t stream)
      : owner_(owner),
        inputs_(inputs),
        side_(side),
        device_(owner.devices_.empty() ? nullptr : owner.devices_[stream].get()),
        scope_(device_ ? device_->MakeCurrentForNow() : nullptr),
        memory_(device_),
        results_(owner.output_element_bytes_.size()) {
    request_.stream = stream;
    request_.inputs.resize(inputs.size());
    for (const std::vector<Part>& parts : inputs)
      request_.sample.push_back({JoinedDims(parts), {}});
    request_.allocate_output = [this](size_t i, const Dims& dims) { return Allocate(i, dims); };
    request_.fetch_inputs = [this] {
      for (size_t i = 0; i < inputs_.size(); ++i) {
        if (!request_.inputs[i].data) request_.inputs[i] = Join(inputs_[i], device_, memory_);
      }
    };
  }

  Outcome Run() try {
    if (AnyPart(inputs_, [](const Part& part) { return !part.strides.empty(); })) {
      std::lock_guard lock(owner_.check_mutex_);
      if (!owner_.can_gather_) CheckResizing(*device_);
      owner_.can_gather_ = true;
    }
    FetchShapeTensors();
    Outcome outcome = owner_.segment_->Run(request_, /*wait_for_build=*/false);
    const auto is_missing = [](const Result& result) { return !result.data; };
    if (!outcome.miss && std::any_of(results_.begin(), results_.end(), is_missing)) {
      outcome.miss = {"engine failed", "its engine lacks an output"};
    }
    // Copies to the host have been waited for, and with them all that came before.
    if (device_ && (outcome.miss || side_ == Location::kDevice)) {
      device_->Synchronize(device_->stream());
    }
    return outcome;
  } catch (const std::runtime_error& error) {
    return {Miss{"engine failed", std::string("the engine failed: ") + error.what()}};
  }

  std::vector<std::vector<Result>> TakeOutputs(bool split) {
    std::vector<std::vector<Result>> lists(split ? inputs_.at(0).size() : 1);
    const bool are_staged = side_ == Location::kHost && (device_ || split);
    std::vector<HostCopy> copies;
    for (const Result& whole : results_) {
      std::vector<Result> pieces = split ? Divide(whole, inputs_[0]) : std::vector{whole};
      for (size_t i = 0; i < pieces.size(); ++i) {
        if (are_staged) {
          const Memory own = AllocateForAnswer(pieces[i].bytes);
          copies.push_back({own.get(), pieces[i].data.get(), pieces[i].bytes});
          pieces[i].data = own;
        }
        lists[i].push_back(std::move(pieces[i]));
      }
    }
    CopyOnHost(copies);
    return lists;
  }

 private:
  void FetchShapeTensors() {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const size_t bytes = ElementCount(request_.sample[i].dims) * inputs_[i][0].element_bytes;
      if (!owner_.segment_->IsShapeTensor(i) || bytes > kMaxShapeTensorBytes) continue;
      request_.inputs[i] = memory_.Allocate(bytes, Location::kHost);
      memory_.Copy(request_.inputs[i], Join(inputs_[i], device_, memory_));
    }
    memory_.Finish();
  }

  Buffer Allocate(size_t index, const Dims& dims) {
    if (index >= results_.size()) throw std::runtime_error("it has more outputs than its model");
    if (std::any_of(dims.begin(), dims.end(), [](int64_t size) { return size < 0; })) {
      throw std::runtime_error("the shape of an output is not known before it runs");
    }
    const size_t bytes = ElementCount(dims) * owner_.output_element_bytes_[index];
    Memory data = side_ == Location::kDevice ? owner_.lender_->Lend(bytes)
                  : device_                  ? device_->AllocatePinned(bytes)
                                             : nullptr;
    const bool is_pinned = data && side_ == Location::kHost;
    results_[index] = {data ? data : AllocateOnHost(bytes), dims, bytes};
    return {results_[index].data.get(), bytes, side_, is_pinned};
  }

  DirectEngine& owner_;
  const Inputs& inputs_;
  const Location side_;
  Device* const device_;
  const std::shared_ptr<void> scope_;
  Transfers memory_;
  Request request_;
  std::vector<Result> results_;
};

DirectEngine::DirectEngine(std::string name, Devices devices,
                           std::vector<size_t> output_element_bytes,
                           const std::function<Blueprint()>& open,
                           const BackendFactory& make_backend)
    : devices_(std::move(devices)),
      output_element_bytes_(std::move(output_element_bytes)),
      calls_on_stream_(std::max<size_t>(devices_.size(), 1)) {
  SegmentOptions options;
  options.name = std::move(name);
  options.may_build = false;
  options.on_overflow = OnOverflow::kTell;
  std::shared_ptr<void> scope;
  if (!devices_.empty()) {
    scope = devices_[0]->MakeCurrentForNow();
    options.device = devices_[0];
    options.more_streams.assign(devices_.begin() + 1, devices_.end());
    lender_ = std::make_shared<Lender>(devices_[0]);
  }
  segment_ = Segment::Load(std::move(options), open, make_backend);
}

DirectAnswer DirectEngine::Run(const Inputs& inputs, bool split) {
  const auto on_device = [](const Part& part) { return part.location == Location::kDevice; };
  const Location side = AnyPart(inputs, on_device) ? Location::kDevice : Location::kHost;
  if (side == Location::kDevice && devices_.empty()) {
    throw std::invalid_argument("an array is on a GPU, and the engine is not");
  }
  if (split && inputs.empty()) throw std::invalid_argument("there is no input to split by");
  const Turn turn(*this, side == Location::kDevice);
  Call call(*this, inputs, side, turn.stream);
  const Outcome outcome = call.Run();
  if (outcome.miss) return {outcome.miss};
  DirectAnswer answer{std::nullopt, call.TakeOutputs(split), side, outcome.overflowed};
  if (Watch* watch = segment_->watch(); watch && split && side == Location::kHost) {
    answer.overflowed = answer.overflowed || AnyOverflowedAlone(*watch, inputs, answer.outputs);
  }
  return answer;
}

void DirectEngine::WaitUntilWarm() const {
  while (segment_->stats().pending_jobs > 0 && !IsShuttingDown()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (devices_.empty()) return;
  // Pinned memory is slow to allocate, and is kept once it has been. This is enough for one caller.
  std::vector<Memory> blocks;
  for (size_t i = 0; i < kSmallBlocksAtLoad; ++i) blocks.push_back(devices_[0]->AllocatePinned(1));
  const size_t largest = std::min(segment_->LargestInputBytes(), kLargestBlockAtLoad);
  for (size_t bytes = largest; bytes > kSmallBlockBytes; bytes /= 4) {
    blocks.push_back(devices_[0]->AllocatePinned(bytes));
  }
}

}  // namespace tf2trt
