// Reads and checks how an entry point's steps repeat: over samples, and over bands of rows.

#include "runtime/loader/Plan.h"

namespace nncc {

static bool dividesInto(const TensorInfo &tensor, int64_t samples) {
  return samples > 1 && tensor.bytes() > 0 && !tensor.shape.empty() &&
         tensor.shape[0] % samples == 0;
}

static int64_t readBatch(const Entry &entry, int64_t batch) {
  for (const auto *tensors : {&entry.inputs, &entry.outputs})
    for (const TensorInfo &tensor : *tensors)
      if (tensor.hasSamples)
        require(dividesInto(tensor, batch), "'{}' does not hold {} samples", tensor.name, batch);
  return std::max<int64_t>(batch, 1);
}

static void readPortions(Entry &entry, const schema::EntryT &stored) {
  entry.batch = readBatch(entry, stored.batch);
  int64_t begin = 0, larger = entry.batch;
  for (const schema::Portion &portion : stored.portions) {
    require(portion.samples() >= 1 && portion.samples() <= larger && portion.end_step() >= begin,
            "its portions of the batch are out of order");
    entry.portions.push_back({portion.samples(), {begin, portion.end_step()}});
    begin = portion.end_step();
    larger = portion.samples() - 1;
  }
  if (entry.portions.empty() && entry.batch == 1)
    entry.portions.push_back({1, {0, std::ssize(entry.steps)}});
  require(!entry.portions.empty() && entry.portions.back().samples == 1 &&
              entry.portions.back().steps.end == std::ssize(entry.steps),
          "its portions of the batch leave something out");
  for (const Portion &portion : entry.portions)
    for (int64_t step = portion.steps.begin; step < portion.steps.end; ++step)
      entry.steps[step].samples = portion.samples;
}

static void readLoop(Entry &entry, const schema::LoopT &stored, int threads) {
  int64_t begin = stored.first_step;
  bool followsEarlierLoops = entry.loops.empty() || begin >= entry.loops.back().lanes.back().end;
  require(followsEarlierLoops && !stored.lane_ends.empty() &&
              std::ssize(stored.lane_ends) <= threads,
          "a loop is malformed");
  Loop loop;
  for (int64_t end : stored.lane_ends) {
    require(begin < end && end <= std::ssize(entry.steps), "a loop's lane is malformed");
    for (Step &step : std::span(entry.steps).subspan(begin, end - begin)) {
      require(step.samples == entry.steps[stored.first_step].samples,
              "a loop lies in two portions of the batch");
      step.loop = entry.loops.size();
      step.lane = loop.lanes.size();
      if (stored.lane_ends.size() > 1)
        step.workers = 1;
      loop.turns = std::max(loop.turns, step.turns.end);
    }
    loop.lanes.push_back({begin, end});
    begin = end;
  }
  entry.loops.push_back(std::move(loop));
}

static void readGroup(const Plan &plan, Entry &entry, const schema::GroupT &group) {
  const size_t count = group.axes.size();
  const bool hasSteps = count > 0 && group.first_step + count <= entry.steps.size();
  const bool hasBands = group.scales.size() == count && group.rows >= 1 && group.rows <= maxTurns &&
                        group.lanes >= 1 && group.lanes <= plan.threads;
  const bool hasScratch = group.scratch_offset >= 0 && group.scratch_bytes >= 0 &&
                          group.scratch_bytes <= plan.arenaBytes - group.scratch_offset;
  require(hasSteps && hasBands && hasScratch, "a group is malformed");
  for (size_t layer = 0; layer < count; ++layer) {
    Step &step = entry.steps[group.first_step + layer];
    auto isReady = [&](Place place) {
      return place.space != schema::Space::Group || place.index < layer;
    };
    // A scale counts only beside the last layer's.
    const int64_t scale = group.scales[layer];
    require(!step.loop && !step.group && step.outputs.size() == 1 &&
                step.samples == entry.steps[group.first_step].samples && scale >= 1 &&
                group.scales.back() / scale <= maxTurns &&
                std::ranges::all_of(step.inputs, isReady),
            "a group's layer is malformed");
    step.group = entry.groups.size();
  }
  entry.groups.push_back(group);
}

void readLoops(const Plan &plan, Entry &entry, const schema::EntryT &stored) {
  try {
    readPortions(entry, stored);
    for (const auto &loop : stored.loops)
      readLoop(entry, *loop, plan.threads);
    for (const auto &group : stored.groups)
      readGroup(plan, entry, *group);
    for (const Step &step : entry.steps)
      require(step.loop || step.turns == Range{0, 1}, "a step repeats outside any loop");
  } catch (const Error &error) {
    fail("the entry point '{}' is invalid: {}", entry.name, error.what());
  }
}

} // namespace nncc
