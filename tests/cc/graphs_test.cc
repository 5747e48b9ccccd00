// CUDA graphs for the shapes that traffic brings: their shared context, their budget, their switch.

#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <thread>

#include "cc/runtime/renewed_context.h"
#include "tests/cc/rig.h"

namespace tf2trt::test {
namespace {

constexpr char kVariable[] = "TF2TRT_CAPTURE_WHILE_SERVING";
constexpr int kPlaces = 8;

// So that kPlaces graphs fit the budget, and no more.
void MakeGraphsLarge(Rig& rig) {
  rig.device->more_nodes = FastPaths::kBudgetBytes / GenericGraphs::kNodeBytes / kPlaces - 200;
}

void LetAllAge(Segment& segment, const Call& kept) {
  for (uint64_t i = 0; i < ShapeCache::kProtectedRequests; ++i) Ask(segment, kept);
}

TEST_CASE("NewShapesShareOneContextAndCompileNothing") {
  Rig rig;
  const auto segment = rig.LoadWideRange();
  const int contexts = rig.backend->live_contexts;
  for (int length = 2; length < 60; ++length) Teach(*segment, {length, length % 7});
  for (int length = 2; length < 60; ++length) CHECK(RunsAsGraph(*segment, {length, length % 7}));
  CHECK(rig.backend->live_contexts == contexts);
  CHECK(rig.backend->specialised_contexts == 2);
  CHECK(segment->stats().specialised_shapes == 60);
}

TEST_CASE("AGraphThatDependsOnItsContextGetsOneOfItsOwn") {
  for (int reason = 0; reason < 3; ++reason) {
    Rig rig;
    rig.backend->keeps_state_in_context = reason == 0;
    rig.device->graphs_use_host_memory = reason == 1;
    rig.backend->shares_contexts = reason != 2;
    const auto segment = rig.LoadWideRange();
    for (int shift = 1; shift < 6; ++shift) Teach(*segment, {50, shift});
    for (int shift = 1; shift < 6; ++shift) CHECK(RunsAsGraph(*segment, {50, shift}));
    CHECK(rig.backend->live_contexts == 1 + 2 + 5);
    CHECK(rig.backend->specialised_contexts == 2);
  }
}

// It keeps memory for each shape. Not malloc's, which a sanitiser would hold on to.
struct HoardingContext : Context {
  static constexpr size_t kBytes = 8 << 20;

  std::optional<Prepared> Prepare(const std::vector<Dims>& dims,
                                  const std::vector<void*>&) override {
    shape = dims[0];
    return Prepared{};
  }
  void Enqueue(const std::vector<void*>&, void*, size_t, Stream) override {
    CHECK(prevents_overlap);
    if (hoard[shape]) return;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    hoard[shape] = {mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, flags, -1, 0),
                    [](void* block) { munmap(block, kBytes); }};
  }
  bool CanCapture(Stream) override { return false; }
  void PreventOverlap() override { prevents_overlap = true; }

  Dims shape;
  std::map<Dims, Memory> hoard;
  bool prevents_overlap = false;
};

TEST_CASE("AContextWhoseShapesHaveSpentTheBudgetIsReplaced") {
  const auto turns = std::make_shared<Turns>();
  std::weak_ptr<HoardingContext> newest;
  int made = 0;
  bool fails = false;
  const auto make = [&] {
    if (fails) throw OutOfMemory("the fake GPU is full");
    const auto context = std::make_shared<HoardingContext>();
    ++made;
    newest = context;
    return context;
  };
  const auto context = std::make_shared<RenewedContext>(turns, make, HoardingContext::kBytes * 3.5);
  context->PreventOverlap();
  const auto run = [&](int64_t length) {
    {
      const Turns::Turn turn(*turns);
      context->Prepare({{length}}, {});
      context->Enqueue({}, nullptr, 0, nullptr);
    }
    WaitForBackground();
  };
  for (int request = 0; request < 50; ++request) run(request % 3);
  CHECK(made == 1);
  for (int length = 3; length < 23; ++length) {
    run(length);
    CHECK(newest.lock()->hoard.size() <= 4);
  }
  CHECK((made >= 5 && made <= 7));
  const int before = made;
  fails = true;
  for (int length = 30; length < 35; ++length) run(length);
  fails = false;
  CHECK(made == before);
  for (int length = 40; length < 45; ++length) run(length);
  CHECK(made > before);
}

TEST_CASE("OneFailedCheckDropsTheGraphsThatSharedItsContext") {
  Rig rig;
  const auto segment = rig.LoadWideRange();
  Teach(*segment, {50, 1});
  rig.backend->keeps_state_in_context = true;
  Teach(*segment, {50, 2});
  CHECK(!RunsAsGraph(*segment, {50, 1}));
  WaitForBackground();
  CHECK(RunsAsGraph(*segment, {50, 1}));
}

TEST_CASE("TrafficCannotPassTheBudgetAndDisplacesOnlyStaleShapes") {
  Rig rig;
  const auto segment = rig.LoadWideRange();
  MakeGraphsLarge(rig);
  for (int length = 2; length < 60; ++length) Teach(*segment, {length, 1});
  CHECK(segment->stats().specialised_shapes == 2 + kPlaces);
  LetAllAge(*segment, {2, 1});
  Teach(*segment, {60, 1});
  CHECK(RunsAsGraph(*segment, {60, 1}));
  CHECK(RunsAsGraph(*segment, {2, 1}));
  CHECK(RunsAsGraph(*segment, {64, 99}));  // A sample is never displaced by traffic.
  CHECK(segment->stats().specialised_shapes <= 2 + kPlaces);
}

TEST_CASE("TheSharedContextIsReplacedOnceMostOfItsShapesHaveNoGraph") {
  Rig rig;
  const auto segment = rig.LoadWideRange();
  MakeGraphsLarge(rig);
  const int made = rig.backend->generic_contexts, live = rig.backend->live_contexts;
  const Call kept{2, 1};
  Teach(*segment, kept);
  int shapes = 1;
  for (int length = 3; length < 60 && rig.backend->generic_contexts == made; ++length, ++shapes) {
    if (shapes % (kPlaces / 2) == 0) {
      for (int twice = 0; twice < 2; ++twice) LetAllAge(*segment, kept);
    }
    Teach(*segment, {length, 1});
    CHECK(RunsAsGraph(*segment, {length, 1}));
  }
  CHECK(shapes > GenericGraphs::kLeastStaleShapes);
  CHECK(shapes <= GenericGraphs::kLeastStaleShapes + kPlaces + 2);
  CHECK(rig.backend->generic_contexts == made + 1);
  CHECK(rig.backend->live_contexts == live);  // No graph holds the old one.
  Teach(*segment, kept);
  CHECK(RunsAsGraph(*segment, kept));
}

TEST_CASE("NoGraphIsMadeThatTheBudgetHasNoRoomFor") {
  for (const bool shares : {true, false}) {
    Rig rig;
    rig.backend->shares_contexts = shares;
    const auto segment = rig.LoadWideRange();
    const size_t node_bytes =
        shares ? GenericGraphs::kNodeBytes : GenericGraphs::kContextBytesPerNode;
    rig.device->more_nodes = FastPaths::kBudgetBytes / node_bytes * 2 / 5;
    for (int length = 2; length < 60; ++length) Teach(*segment, {length, 1});
    CHECK(segment->stats().specialised_shapes == 2 + 2);
    CHECK(rig.device->captures == 2 + 2);
    CHECK(rig.backend->generic_contexts == (shares ? 2 : 1 + 2));
  }
}

TEST_CASE("NoRequestEnqueuesDuringACapture") {
  for (const bool shares : {true, false}) {
    Rig rig;
    std::atomic<int> inside = 0;
    rig.backend->shares_contexts = shares;
    rig.backend->in_enqueue = [&](Kernels kernels, bool is_capture) {
      if (kernels == Kernels::kSpecialised && !is_capture) return;  // Compiling takes no turn.
      CHECK(++inside == 1);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      --inside;
    };
    // The requests also meet the captures of the samples.
    const auto segment = rig.Load(RotationProfiles({Rotation(1, 0), Rotation(64, 99)}));
    InThreads([&](int thread) {
      for (int i = 0; i < 30; ++i) CHECK(Ask(*segment, {2 + thread, i / 2}) == "");
    });
    WaitForBackground();
    CHECK(rig.device->captures > 2);
  }
}

TEST_CASE("OnlyContextsThatBecomeGraphsArePooled") {
  for (int obstacle = 0; obstacle < 3; ++obstacle) {
    Rig rig;
    rig.backend->pools_contexts = true;
    rig.backend->is_capturable = obstacle != 1;
    rig.device->fails_captures = obstacle == 2;
    const auto segment = rig.LoadWideRange();
    CHECK(RunsAsGraph(*segment, {64, 99}) == !obstacle);
    CHECK(rig.backend->live_pooled_contexts == (obstacle ? 0 : 2));
    CHECK(rig.backend->specialised_contexts == (obstacle ? 2 : 0));
    if (!obstacle) CHECK(rig.backend->saves_of_kernels > rig.backend->generic_contexts);
  }
}

TEST_CASE("OnlySoManyCapturesWaitAndOtherJobsGoFirst") {
  Rig rig;
  const auto segment = rig.LoadWideRange();
  Gate lane;
  RunInBackground(Lane::kDevice, [&] { lane.Wait(); });
  for (int i = 0; i < 2 * 58; ++i) CHECK(Ask(*segment, {2 + i / 2, 1}) == "");
  CHECK(segment->stats().pending_jobs == FastPaths::kMaxWaitingCaptures);
  RunInBackground(Lane::kDevice, [&] { CHECK(rig.device->captures == 2); });
  lane.Open();
  WaitForBackground();
  CHECK(segment->stats().specialised_shapes == 2 + FastPaths::kMaxWaitingCaptures);
  Teach(*segment, {59, 1});
  CHECK(RunsAsGraph(*segment, {59, 1}));
}

TEST_CASE("AJobThatSlowedRequestsIsFollowedByARest") {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kWork(5);
  Clock::time_point ended, next_began;
  RunPaced([&] {
    std::this_thread::sleep_for(kWork);
    ended = Clock::now();
    return true;
  });
  RunPaced([&] {
    next_began = Clock::now();
    return false;
  });
  WaitForBackground();
  CHECK(bool(next_began - ended >= kRestFactor * kWork));  // A slow machine only adds to it.
}

TEST_CASE("EachTurnoverOfTheGraphsMakesTheNextSlower") {
  ShapeCache cache(1, 1);
  const auto key = [](int64_t length) { return GraphKey{Rotation(length, 0), {}}; };
  const auto wait = [&] {
    for (uint64_t i = 0; i < ShapeCache::kProtectedRequests; ++i) cache.Find(key(99));
  };
  for (size_t length = 0; length <= ShapeCache::kDisplacedInTurnover; ++length) {
    CHECK(cache.Reserve(key(length)));
    cache.Fill(key(length), nullptr, 1);
    CHECK(!cache.Reserve(key(98)));
    wait();
  }
  CHECK(!cache.Reserve(key(98)));
  wait();
  CHECK(cache.Reserve(key(98)));
}

TEST_CASE("AFailedCaptureOfANewShapeIsNotTriedAgain") {
  Rig rig;
  const auto segment = rig.LoadWideRange();
  rig.device->fails_captures = true;
  for (int length = 2; length < 6; ++length) Teach(*segment, {length, 1});
  CHECK(rig.device->captures == 2 + 1);
  CHECK(!RunsAsGraph(*segment, {2, 1}));
}

TEST_CASE("TheVariableTurnsLaterCapturesOff") {
  Rig rig;
  setenv(kVariable, "False", 1);
  const auto segment = rig.LoadWideRange();
  const auto built = rig.Load(RotationProfiles({Rotation(4, 1)}), "");
  WaitForBackground();
  unsetenv(kVariable);
  Teach(*segment, {8, 3});
  Teach(*built, {4, 1});
  CHECK(RunsAsGraph(*segment, {64, 99}));
  CHECK(rig.device->captures == 2);
}

}  // namespace
}  // namespace tf2trt::test
