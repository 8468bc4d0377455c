#include "passes/memory/search/Rematerialization.h"

#include "passes/memory/search/Checker.h"
#include "passes/memory/search/Random.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <queue>
#include <ranges>
#include <unordered_set>

namespace nncc::memory {
namespace {

using Steps = std::vector<int>;

/// Appends a step that writes one new buffer, and returns that buffer.
int add(Schedule &schedule, int64_t size, Step step) {
  int buffer = static_cast<int>(schedule.sizes.size());
  schedule.sizes.push_back(size);
  step.writes = {buffer};
  schedule.steps.push_back(std::move(step));
  return buffer;
}

Step once(std::vector<int> reads, int64_t cost, std::vector<int> mayOverwrite = {}) {
  return {std::move(reads), {}, std::move(mayOverwrite), 0, cost, false};
}

Step repeatable(std::vector<int> reads, int64_t cost, std::vector<int> mayOverwrite = {}) {
  return {std::move(reads), {}, std::move(mayOverwrite), 0, cost, true};
}

Steps givenOrder(const Schedule &schedule) {
  Steps order(schedule.steps.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

int64_t costOf(const Schedule &schedule, const Steps &steps) {
  int64_t cost = 0;
  for (int step : steps)
    cost += schedule.steps[step].cost;
  return cost;
}

Steps checkedSequence(const Schedule &schedule, int64_t budget) {
  Steps steps = rematerialize(schedule, {.budget = budget});
  EXPECT_EQ(findSequenceFault(schedule, steps), std::nullopt);
  return steps;
}

/// Each step reads the one before or a random one, and the later ones also reach far back.
Schedule randomSchedule(Random &random, int steps) {
  Schedule schedule;
  for (int index = 0; index < steps; ++index) {
    int buffers = static_cast<int>(schedule.sizes.size());
    Step step = repeatable({}, 1 + random.below(20));
    step.isRepeatable = !random.oneIn(5);
    if (index > 0)
      step.reads.push_back(random.oneIn(4) ? random.below(buffers) : buffers - 1);
    if (index > 1 && (2 * index >= steps || random.oneIn(3)))
      step.reads.push_back(random.below(buffers / 2));
    if (index > 0 && random.oneIn(3))
      step.mayOverwrite = {random.pick(step.reads)};
    else
      step.scratch = random.below(4);
    add(schedule,
        step.mayOverwrite.empty() ? random.below(10) : schedule.sizes[step.mayOverwrite[0]], step);
    if (random.oneIn(5)) {
      schedule.steps.back().writes.push_back(buffers + 1);
      schedule.sizes.push_back(random.below(10));
    }
  }
  return schedule;
}

/// The least cost within a budget, as the shortest path over the sets of steps that have run and of
/// buffers held.
std::optional<int64_t> optimalCost(const Schedule &schedule, int64_t budget) {
  auto setOf = [](const std::vector<int> &buffers) {
    uint32_t set = 0;
    for (int buffer : buffers)
      set |= 1U << buffer;
    return set;
  };
  auto bytesOf = [&](uint32_t set) {
    int64_t bytes = 0;
    for (; set != 0; set &= set - 1)
      bytes += schedule.sizes[std::countr_zero(set)];
    return bytes;
  };

  // Paths are ranked by the cost of their repeats, since every step must run once anyway.
  using State = std::tuple<int64_t, uint32_t, uint32_t>;
  std::priority_queue<State, std::vector<State>, std::greater<>> queue;
  std::unordered_set<uint64_t> seen;
  for (queue.emplace(0, 0, 0); !queue.empty();) {
    auto [extra, ran, held] = queue.top();
    queue.pop();
    if (ran + 1 == 1U << schedule.steps.size())
      return extra + costOf(schedule, givenOrder(schedule));
    if (!seen.insert(uint64_t{ran} << 32 | held).second)
      continue;
    auto reach = [&](int64_t newExtra, uint32_t newRan, uint32_t newHeld) {
      if (!seen.contains(uint64_t{newRan} << 32 | newHeld))
        queue.emplace(newExtra, newRan, newHeld);
    };
    for (int buffer = 0; buffer < std::ssize(schedule.sizes); ++buffer)
      if (schedule.sizes[buffer] > 0)
        reach(extra, ran, held & ~(1U << buffer));
    for (int index = 0; index < std::ssize(schedule.steps); ++index) {
      const Step &step = schedule.steps[index];
      bool isRepeat = (ran >> index & 1) != 0;
      if ((setOf(step.reads) & ~held) != 0 || (isRepeat && !step.isRepeatable))
        continue;
      auto run = [&](uint32_t overwritten) {
        uint32_t newHeld = (held | setOf(step.writes)) & ~overwritten;
        if (bytesOf(newHeld) + step.scratch <= budget)
          reach(extra + (isRepeat ? step.cost : 0), ran | 1U << index, newHeld);
      };
      run(0);
      for (int buffer : step.mayOverwrite)
        run(1U << buffer);
    }
  }
  return std::nullopt;
}

/// Layers of size and cost 1. Each backward step reads its layer's result and updates the gradient.
Schedule uniformChain(int layers) {
  Schedule schedule;
  add(schedule, 1, repeatable({}, 1));
  for (int layer = 1; layer < layers; ++layer)
    add(schedule, 1, repeatable({layer - 1}, 1, {layer - 1}));
  int gradient = add(schedule, 1, once({layers - 1}, 0));
  for (int layer = layers - 1; layer >= 0; --layer)
    gradient = add(schedule, 1, once({layer, gradient}, 0, {gradient}));
  return schedule;
}

/// The least cost of `uniformChain`, with room for `slots` results: run up to some layer and keep
/// it, reverse those after it with one slot fewer, and then those before it.
int64_t optimalChainCost(int layers, int slots) {
  std::vector<int64_t> costs(layers + 1);
  for (int count = 1; count <= layers; ++count)
    costs[count] = costs[count - 1] + count;
  for (int slot = 2; slot <= slots; ++slot) {
    std::vector<int64_t> fewer = costs;
    for (int count = 1; count <= layers; ++count)
      for (int kept = 1; kept <= count; ++kept)
        costs[count] = std::min(costs[count], kept + fewer[count - kept] + costs[kept - 1]);
  }
  return costs[layers];
}

/// Builds the training step of a convolutional network. A byte that a map touches costs 1.
class Network {
public:
  int input(int64_t size) { return add(schedule, size, repeatable({}, size)); }

  /// A convolution, batch normalization and ReLU, on the concatenation of `inputs`.
  int layer(const std::vector<int> &inputs, int64_t size, int64_t intensity, int shortcut = -1) {
    int64_t cost = size * intensity;
    int conv = add(schedule, size, repeatable(inputs, cost));
    int moments = add(schedule, channelBytes, repeatable({conv}, size));
    int scale = add(schedule, channelBytes, repeatable({moments}, 100));
    add(schedule, 0, once({moments}, 100));
    Step map = repeatable({conv, scale}, 2 * size, {conv});
    if (shortcut >= 0)
      map.reads.push_back(shortcut);
    int result = add(schedule, size, map);
    layers.push_back({inputs, shortcut, conv, scale, result, cost});
    return result;
  }

  Schedule finish() {
    Step barrier = once({layers.back().result}, 0);
    for (const Step &step : schedule.steps)
      if (!step.isRepeatable)
        barrier.reads.push_back(step.writes[0]);
    int turn = add(schedule, 0, barrier);
    auto backward = [&](int64_t size, Step step) {
      step.reads.push_back(turn);
      return add(schedule, size, std::move(step));
    };
    std::map<int, int> gradients;
    auto contribute = [&](int value, int from, int64_t cost) {
      auto sum = gradients.find(value);
      Step step = sum == gradients.end() ? once({from}, cost)
                                         : once({from, sum->second}, cost, {sum->second});
      gradients[value] = backward(schedule.sizes[value], step);
    };
    contribute(layers.back().result, layers.back().result, 100);
    for (const Layer &layer : std::views::reverse(layers)) {
      int64_t size = schedule.sizes[layer.conv];
      int dy = gradients.at(layer.result);
      if (layer.shortcut >= 0) {
        dy = backward(size, once({dy, layer.result}, 3 * size, {dy}));
        contribute(layer.shortcut, dy, size);
      }
      int sums = backward(channelBytes, once({dy, layer.conv, layer.scale}, 2 * size));
      backward(0, once({sums}, 100));
      int dx =
          backward(size, once({dy, layer.conv, layer.scale, sums}, 3 * size, {dy, layer.conv}));
      Step weights = once(layer.inputs, layer.cost);
      weights.reads.push_back(dx);
      backward(0, once({backward(64 * channelBytes, weights)}, 1000));
      for (int input : layer.inputs)
        contribute(input, dx, layer.cost / std::ssize(layer.inputs));
    }
    return schedule;
  }

private:
  struct Layer {
    std::vector<int> inputs;
    int shortcut, conv, scale, result;
    int64_t cost;
  };

  static constexpr int64_t channelBytes = 1024;
  Schedule schedule;
  std::vector<Layer> layers;
};

constexpr int64_t megabyte = 1 << 20;

Schedule residualNetwork(const std::vector<int> &blocksPerStage) {
  Network network;
  int64_t size = 400 * megabyte;
  int64_t intensity = 4;
  int x = network.layer({network.layer({network.input(size / 5)}, size, 10)}, size / 4, 4);
  for (int blocks : blocksPerStage) {
    for (int block = 0; block < blocks; ++block) {
      int shortcut = block == 0 ? network.layer({x}, size, intensity) : x;
      x = network.layer({x}, size / 4, 4 * intensity);
      x = network.layer({x}, size / 4, 9 * intensity);
      x = network.layer({x}, size, intensity, shortcut);
    }
    size /= 2;
    intensity *= 2;
  }
  return network.finish();
}

Schedule denseNetwork(const std::vector<int> &layersPerStage) {
  Network network;
  int64_t size = 32 * megabyte;
  std::vector<int> features = {network.input(size)};
  for (int layers : layersPerStage) {
    features = {network.layer(features, 2 * size, 16)};
    for (int layer = 0; layer < layers; ++layer)
      features.push_back(
          network.layer({network.layer(features, 4 * size, 4 + 2 * layer)}, size, 64));
    size /= 2;
  }
  network.layer(features, size, 16);
  return network.finish();
}

Schedule uNet(int depth) {
  Network network;
  auto pair = [&](const std::vector<int> &inputs, int level) {
    int64_t size = 256 * megabyte >> level;
    return network.layer({network.layer(inputs, size, 16 << level)}, size, 16 << level);
  };
  std::vector<int> skips = {network.input(16 * megabyte)};
  for (int level = 0; level <= depth; ++level)
    skips.push_back(pair({skips.back()}, level));
  int x = skips.back();
  for (int level = depth - 1; level >= 0; --level)
    x = pair({x, skips[level + 1]}, level);
  return network.finish();
}

TEST(Rematerialization, HandlesNoSteps) { EXPECT_EQ(checkedSequence({}, 0), Steps()); }

TEST(Rematerialization, KeepsAnOrderThatFits) {
  Schedule schedule = uNet(2);
  Steps given = givenOrder(schedule);
  EXPECT_EQ(checkedSequence(schedule, sequencePeak(schedule, given)), given);
}

TEST(Rematerialization, RepeatsTheCheaperStepJustBeforeItsReader) {
  Schedule schedule;
  int cheap = add(schedule, 10, repeatable({}, 1));
  int dear = add(schedule, 10, repeatable({}, 5));
  int large = add(schedule, 20, once({add(schedule, 0, once({cheap, dear}, 1))}, 1));
  int afterLarge = add(schedule, 0, once({large}, 1));
  add(schedule, 0, once({cheap, dear, afterLarge}, 1));
  EXPECT_EQ(checkedSequence(schedule, 30), Steps({0, 1, 2, 3, 4, 0, 5}));
}

TEST(Rematerialization, IsNearTheOptimumOnSmallGraphs) {
  Random random;
  int casesWithRepeats = 0;
  for (int trial = 0; trial < 12; ++trial) {
    Schedule schedule = randomSchedule(random, 8 + trial % 4);
    Steps given = givenOrder(schedule);
    for (int64_t budget = sequencePeak(schedule, given) - 1; budget >= 0; budget -= 2) {
      std::optional<int64_t> optimum = optimalCost(schedule, budget);
      if (!optimum)
        break;
      SCOPED_TRACE(testing::Message() << "trial " << trial << ", budget " << budget);
      Steps steps = checkedSequence(schedule, budget);
      EXPECT_LE(sequencePeak(schedule, steps), budget);
      EXPECT_GE(costOf(schedule, steps), *optimum);
      EXPECT_LE(costOf(schedule, steps), *optimum * 1.02);
      casesWithRepeats += *optimum > costOf(schedule, given);
    }
  }
  EXPECT_GE(casesWithRepeats, 10);
}

TEST(Rematerialization, IsNearTheOptimumOnChains) {
  // With few slots, what is recomputed must itself be dropped and recomputed.
  for (auto [layers, slots] : {std::pair(100, 10), std::pair(60, 4), std::pair(30, 2)}) {
    Schedule schedule = uniformChain(layers);
    Steps steps = checkedSequence(schedule, slots + 1);
    EXPECT_LE(sequencePeak(schedule, steps), slots + 1);
    EXPECT_LE(costOf(schedule, steps), optimalChainCost(layers, slots) * 1.05);
  }
}

TEST(Rematerialization, FindsTheLeastPeakWhenNothingFits) {
  Schedule schedule = uniformChain(12);
  Steps steps = checkedSequence(schedule, 0);
  EXPECT_EQ(sequencePeak(schedule, steps), 2);
  EXPECT_EQ(costOf(schedule, steps), optimalChainCost(12, 1));
}

TEST(Rematerialization, TrainsNetworksCheaplyInAThirdOfTheMemory) {
  for (const Schedule &schedule : {residualNetwork({3, 4, 6, 3}), denseNetwork({6, 8}), uNet(4)}) {
    Steps given = givenOrder(schedule);
    int64_t budget = sequencePeak(schedule, given) / 3;
    Steps steps = checkedSequence(schedule, budget);
    EXPECT_LE(sequencePeak(schedule, steps), budget);
    EXPECT_LE(costOf(schedule, steps), costOf(schedule, given) * 1.2);
  }
}

TEST(Rematerialization, ReturnsTheGivenOrderWithoutMoves) {
  Schedule schedule = uniformChain(12);
  EXPECT_EQ(rematerialize(schedule, {.budget = 0, .maxMoves = 0}), givenOrder(schedule));
}

TEST(SequenceChecker, NamesEachFault) {
  Schedule schedule;
  add(schedule, 1, once({add(schedule, 1, repeatable({}, 1))}, 1));
  EXPECT_EQ(findSequenceFault(schedule, Steps{0, 0, 1}), std::nullopt);
  EXPECT_EQ(findSequenceFault(schedule, Steps{0, 2}), "there is no step 2");
  EXPECT_EQ(findSequenceFault(schedule, Steps{0, 1, 1}), "step 1 runs twice");
  EXPECT_EQ(findSequenceFault(schedule, Steps{1, 0}), "step 1 reads buffer 0 before it is written");
  EXPECT_EQ(findSequenceFault(schedule, Steps{0, 0}), "step 1 never runs");
}

TEST(SequenceChecker, OverwritesOnlyAtTheLastReadOfAnInstance) {
  Schedule schedule;
  int source = add(schedule, 10, repeatable({}, 1));
  add(schedule, 10, once({source}, 1, {source}));
  add(schedule, 1, once({source}, 1));
  EXPECT_EQ(sequencePeak(schedule, Steps{0, 1, 2}), 20);
  EXPECT_EQ(sequencePeak(schedule, Steps{0, 1, 0, 2}), 11);
}

TEST(SequenceChecker, AgreesWithThePeakOfAnOrder) {
  Random random;
  for (int trial = 0; trial < 200; ++trial) {
    Schedule schedule = randomSchedule(random, 20);
    Steps given = givenOrder(schedule);
    EXPECT_EQ(sequencePeak(schedule, given), peakBytes(schedule, given));
  }
}

TEST(Rematerialization, RepeatsNoStepAfterOneThatSpoilsIt) {
  Random random;
  int repeats = 0;
  for (int trial = 0; trial < 20; ++trial) {
    Schedule schedule = randomSchedule(random, 30);
    for (int later = 0; later < std::ssize(schedule.steps); ++later)
      for (Step &step : std::span(schedule.steps).first(later))
        if (!schedule.steps[later].isRepeatable &&
            std::ranges::count(schedule.steps[later].reads, step.writes[0]) > 0)
          step.spoilers.push_back(later);
    repeats += checkedSequence(schedule, 0).size() - schedule.steps.size();
  }
  EXPECT_GT(repeats, 20);
}

} // namespace
} // namespace nncc::memory
