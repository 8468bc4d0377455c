#include "passes/memory/search/Ordering.h"

#include "passes/memory/search/Checker.h"
#include "passes/memory/search/Random.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace nncc::memory {
namespace {

using Order = std::vector<int>;

/// Appends a step that writes one new buffer, and returns that buffer.
int add(Schedule &schedule, int64_t size, std::vector<int> reads = {},
        std::vector<int> mayOverwrite = {}, int64_t scratch = 0) {
  int buffer = static_cast<int>(schedule.sizes.size());
  schedule.sizes.push_back(size);
  schedule.steps.push_back({std::move(reads), {buffer}, std::move(mayOverwrite), scratch});
  return buffer;
}

Order givenOrder(const Schedule &schedule) {
  Order order(schedule.steps.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order checkedOrder(const Schedule &schedule) {
  Order order = orderForLowPeak(schedule);
  EXPECT_EQ(findOrderFault(schedule, order), std::nullopt);
  return order;
}

/// The definition of the peak, from the lifetime of each buffer.
int64_t naivePeak(const Schedule &schedule, const Order &order) {
  std::vector<size_t> first(schedule.sizes.size()), last(schedule.sizes.size());
  for (size_t time = 0; time < order.size(); ++time) {
    for (int buffer : schedule.steps[order[time]].writes)
      first[buffer] = last[buffer] = time;
    for (int buffer : schedule.steps[order[time]].reads)
      last[buffer] = time;
  }
  int64_t peak = 0;
  for (size_t time = 0; time < order.size(); ++time) {
    const Step &step = schedule.steps[order[time]];
    int64_t live = step.scratch;
    for (size_t buffer = 0; buffer < first.size(); ++buffer)
      if (first[buffer] <= time && time <= last[buffer])
        live += schedule.sizes[buffer];
    if (std::ranges::any_of(step.mayOverwrite, [&](int buffer) { return last[buffer] == time; }))
      live -= schedule.sizes[step.writes[0]];
    peak = std::max(peak, live);
  }
  return peak;
}

Schedule randomSchedule(Random &random, int steps) {
  Schedule schedule;
  for (int step = 0; step < steps; ++step) {
    int buffers = static_cast<int>(schedule.sizes.size());
    std::vector<int> reads(buffers > 0 ? random.below(4) : 0);
    std::ranges::generate(reads, [&] { return random.below(buffers); });
    if (!reads.empty() && random.below(3) == 0)
      add(schedule, schedule.sizes[reads[0]], reads, {reads[0]});
    else
      add(schedule, random.below(10), reads, {}, random.below(4));
    if (random.below(5) == 0) {
      schedule.steps.back().writes.push_back(buffers + 1);
      schedule.sizes.push_back(random.below(10));
    }
  }
  return schedule;
}

/// A bottleneck block whose shortcut comes first, as exporters write it. The last convolution adds
/// its result into the shortcut.
int addProjectionBlock(Schedule &schedule, int input, int64_t scale) {
  int shortcut = add(schedule, 4 * scale, {input});
  int narrow = add(schedule, 4 * scale, {input});
  int strided = add(schedule, scale, {narrow});
  return add(schedule, 4 * scale, {strided, shortcut}, {shortcut});
}

TEST(Ordering, HandlesNoSteps) {
  EXPECT_EQ(checkedOrder({}), Order());
  EXPECT_EQ(peakBytes({}, {}), 0);
}

TEST(Ordering, OnlyTheLastReaderOverwrites) {
  Schedule schedule;
  int x = add(schedule, 10);
  add(schedule, 10, {x, x}, {x});
  add(schedule, 1, {x});
  EXPECT_EQ(peakBytes(schedule, Order{0, 1, 2}), 20);
  EXPECT_EQ(peakBytes(schedule, Order{0, 2, 1}), 11);
}

TEST(Ordering, MatchesBruteForce) {
  Random random;
  for (int trial = 0; trial < 500; ++trial) {
    SCOPED_TRACE(trial);
    Schedule schedule = randomSchedule(random, 7);
    Order order = givenOrder(schedule);
    int64_t givenPeak = naivePeak(schedule, order);
    int64_t least = givenPeak;
    while (std::ranges::next_permutation(order).found) {
      if (findOrderFault(schedule, order))
        continue;
      int64_t peak = naivePeak(schedule, order);
      ASSERT_EQ(peakBytes(schedule, order), peak);
      least = std::min(least, peak);
    }
    order = checkedOrder(schedule);
    ASSERT_EQ(naivePeak(schedule, order), least);
    ASSERT_EQ(order == givenOrder(schedule), least == givenPeak);
  }
}

TEST(Ordering, DelaysAShortcutOnlyInTheBlockThatSetsThePeak) {
  Schedule schedule;
  int large = addProjectionBlock(schedule, add(schedule, 80), 10);
  addProjectionBlock(schedule, large, 5);
  Order order = checkedOrder(schedule);
  EXPECT_EQ(order, (Order{0, 2, 3, 1, 4, 5, 6, 7, 8}));
  EXPECT_EQ(peakBytes(schedule, givenOrder(schedule)), 160);
  EXPECT_EQ(peakBytes(schedule, order), 130);
}

TEST(Ordering, FinishesEachOfManyBranchesBeforeTheNext) {
  constexpr int branches = 80;
  Schedule schedule;
  std::vector<int> ends(branches, add(schedule, 0));
  for (int64_t size : {20, 100, 100, 1})
    for (int &end : ends)
      end = add(schedule, size, {end});
  add(schedule, 0, ends);
  EXPECT_EQ(peakBytes(schedule, checkedOrder(schedule)), 200 + branches - 1);
}

TEST(Ordering, IsNeverWorseAndRepeatsItselfWhenTheBeamOverflows) {
  Random random;
  Schedule schedule = randomSchedule(random, 400);
  Order order = checkedOrder(schedule);
  EXPECT_LE(naivePeak(schedule, order), naivePeak(schedule, givenOrder(schedule)));
  EXPECT_EQ(orderForLowPeak(schedule), order);
}

TEST(OrderChecker, CatchesFaults) {
  Schedule schedule;
  add(schedule, 8, {add(schedule, 0)});
  EXPECT_EQ(findOrderFault(schedule, Order{0, 1}), std::nullopt);
  EXPECT_EQ(findOrderFault(schedule, Order{1, 0}), "step 1 reads buffer 0 before it is written");
  EXPECT_EQ(findOrderFault(schedule, Order{0, 0}), "step 0 runs twice");
  EXPECT_EQ(findOrderFault(schedule, Order{0, 2}), "there is no step 2");
  EXPECT_EQ(findOrderFault(schedule, Order{0}), "the order has 1 steps, not 2");
  schedule.steps[1].writes = {0};
  EXPECT_EQ(findOrderFault(schedule, Order{0, 1}), "step 1 writes buffer 0 a second time");
}

} // namespace
} // namespace nncc::memory
