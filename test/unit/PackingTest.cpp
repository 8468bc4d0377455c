#include "passes/memory/search/Packing.h"

#include "passes/memory/search/Checker.h"
#include "passes/memory/search/ExactPacking.h"
#include "passes/memory/search/Random.h"
#include "runtime/core/Error.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

namespace nncc::memory {
namespace {

using Buffers = std::vector<Buffer>;

/// Tries every offset for every buffer.
bool fitsByBruteForce(const Buffers &buffers, int64_t capacity, std::vector<int64_t> offsets = {}) {
  if (offsets.size() == buffers.size())
    return true;
  Buffers placed(buffers.begin(), buffers.begin() + std::ssize(offsets) + 1);
  for (offsets.push_back(0); offsets.back() <= capacity; ++offsets.back())
    if (!findPackingFault(placed, {offsets, capacity}) &&
        fitsByBruteForce(buffers, capacity, offsets))
      return true;
  return false;
}

/// Every moment holds exactly `load` bytes, so a packing at the live bound can waste nothing.
Buffers fullProblem(Random &random, int moments, int load) {
  Buffers buffers;
  std::vector<int64_t> live(moments);
  for (int lower = 0; lower < moments; ++lower) {
    while (live[lower] < load) {
      int upper = std::min(moments, lower + 1 + random.below(4));
      int64_t size = std::min<int64_t>(load - live[lower], 1 + random.below(load - 2));
      buffers.push_back({lower, upper, size});
      for (int time = lower; time < upper; ++time)
        live[time] += size;
    }
  }
  return buffers;
}

/// Cuts a rectangle into pieces, so that `height` is known to be enough and has no room to spare.
void cut(Random &random, Buffers &pieces, int lower, int upper, int height, int depth) {
  if (depth == 0 || upper - lower < 2 || height < 2) {
    pieces.push_back({lower, upper, height});
  } else if (random.below(2) == 0) {
    int middle = lower + 1 + random.below(upper - lower - 1);
    cut(random, pieces, lower, middle, height, depth - 1);
    cut(random, pieces, middle, upper, height, depth - 1);
  } else {
    int part = 1 + random.below(height - 1);
    cut(random, pieces, lower, upper, part, depth - 1);
    cut(random, pieces, lower, upper, height - part, depth - 1);
  }
}

Buffers jigsaw(Random &random, int height) {
  Buffers pieces;
  cut(random, pieces, 0, 200, height, 7);
  return pieces;
}

int64_t checkedBytes(const Buffers &buffers, const PackingOptions &options = {}) {
  Packing packing = pack(buffers, options);
  EXPECT_EQ(findPackingFault(buffers, packing), std::nullopt);
  return packing.bytes;
}

TEST(Packing, LifetimesAreHalfOpen) {
  EXPECT_EQ(liveBound(Buffers{{0, 2, 8}, {2, 4, 16}}), 16);
  EXPECT_EQ(liveBound(Buffers{{0, 3, 8}, {2, 4, 16}}), 24);
  EXPECT_EQ(checkedBytes({{0, 2, 8}, {2, 4, 16}}), 16);
}

TEST(Packing, EmptyBuffersTakeNoSpace) {
  EXPECT_EQ(checkedBytes({}), 0);
  EXPECT_EQ(checkedBytes({{0, 5, 0}, {2, 2, 64}}), 0);
  EXPECT_EQ(checkedBytes({{0, 5, 0}, {2, 2, 64}, {1, 3, 8}}), 8);
}

TEST(Packing, TimesMayBeAnywhereButSizesMustAddUp) {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(checkedBytes({{-most, most, int64_t{1} << 50}, {-1, 0, 1}}), (int64_t{1} << 50) + 1);
  EXPECT_THROW(pack(Buffers{{0, 1, most}, {0, 1, most}}), Error);
  EXPECT_THROW(pack(Buffers{{0, 1, -1}}), Error);
}

TEST(Packing, MatchesBruteForce) {
  Random random;
  int aboveBound = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    SCOPED_TRACE(trial);
    Buffers buffers = fullProblem(random, 10, 5 + random.below(2));
    int64_t bound = liveBound(buffers);
    int64_t bytes = checkedBytes(buffers);
    if (bytes > bound) {
      ++aboveBound;
      ASSERT_FALSE(fitsByBruteForce(buffers, bytes - 1));
    }
    // The greedy orders solve most of these, so also ask the search alone.
    int64_t steps = PackingOptions().maxSteps;
    ASSERT_TRUE(packExactly(Timeline(buffers), bytes, steps));
  }
  EXPECT_GT(aboveBound, 0);
}

TEST(Packing, SolvesJigsawsThatGreedyOrdersDoNot) {
  Random random;
  int greedyMisses = 0;
  for (int trial = 0; trial < 50; ++trial) {
    Buffers pieces = jigsaw(random, 1000);
    greedyMisses += checkedBytes(pieces, {.capacity = {}, .maxSteps = 0}) > 1000;
    EXPECT_EQ(checkedBytes(pieces), 1000) << trial;
  }
  EXPECT_GT(greedyMisses, 10);
}

TEST(Packing, KeepsAlignmentAndRepeatsItself) {
  Random random;
  Buffers buffers = fullProblem(random, 200, 40);
  for (Buffer &buffer : buffers)
    buffer.size *= 64;
  PackingOptions options{.capacity = {}, .maxSteps = 10'000'000};
  Packing packing = pack(buffers, options);
  EXPECT_EQ(findPackingFault(buffers, packing), std::nullopt);
  EXPECT_TRUE(std::ranges::all_of(packing.offsets, [](int64_t at) { return at % 64 == 0; }));
  EXPECT_EQ(pack(buffers, options).offsets, packing.offsets);
}

TEST(Packing, StopsAtTheCapacityOrReturnsTheBestFound) {
  Random random;
  Buffers buffers = fullProblem(random, 30, 20);
  int64_t loose = checkedBytes(buffers, {.capacity = 1000});
  int64_t best = checkedBytes(buffers);
  EXPECT_GT(loose, best);
  EXPECT_EQ(checkedBytes(buffers, {.capacity = best}), best);
  EXPECT_EQ(checkedBytes(buffers, {.capacity = 1}), best);
}

TEST(PackingChecker, CatchesFaults) {
  Buffers buffers = {{0, 2, 8}, {1, 3, 8}, {2, 4, 8}};
  EXPECT_EQ(findPackingFault(buffers, {{0, 8, 0}, 16}), std::nullopt);
  EXPECT_EQ(findPackingFault(buffers, {{0, 8, 1}, 16}),
            "buffers 1 and 2 both hold byte 8 at time 2");
  EXPECT_EQ(findPackingFault(buffers, {{0, 8, 0}, 15}),
            "buffer 1, of 8 bytes at offset 8, lies outside the 15 bytes packed");
  EXPECT_TRUE(findPackingFault(buffers, {{-1, 8, 0}, 16}));
  EXPECT_EQ(findPackingFault(buffers, {{0, 8}, 16}), "there are 2 offsets for 3 buffers");
}

} // namespace
} // namespace nncc::memory
