// Schedules for sizes that are known only at run time, when the scratch is already set.

#include "runtime/bands/Schedule.h"

namespace nncc::bands {

int64_t packLargestFirst(std::span<Slot> slots) {
  std::vector<Slot *> waiting, placed;
  for (Slot &slot : slots)
    waiting.push_back(&slot);
  std::ranges::stable_sort(waiting, std::greater(), &Slot::bytes);
  int64_t bytes = 0;
  for (Slot *slot : waiting) {
    slot->offset = 0;
    for (const Slot *other : placed)
      if (other->layers.within(slot->layers).size() > 0 &&
          other->offset < checkedAdd(slot->offset, slot->bytes))
        slot->offset = std::max(slot->offset, other->offset + other->bytes);
    placed.insert(std::ranges::upper_bound(placed, slot->offset, {}, &Slot::offset), slot);
    bytes = std::max(bytes, checkedAdd(slot->offset, slot->bytes));
  }
  return bytes;
}

/// One for each layer's result. One that no layer of the group reads lies outside, and has no
/// bytes.
static std::vector<Slot> slotsOfResults(const Group &group) {
  std::vector<Slot> slots;
  for (const Layer &layer : group.layers) {
    const int64_t number = std::ssize(slots);
    for (std::optional<size_t> producer : layer.producers)
      if (producer)
        slots[*producer] = {{slots[*producer].layers.begin, number + 1},
                            alignUp(group.layers[*producer].call.outputs[0].byteRange().second)};
    slots.push_back({{number, number + 1}, 0});
  }
  return slots;
}

static std::vector<Step> wholeSteps(const Group &group, std::span<const Slot> results) {
  std::vector<Step> steps;
  for (size_t number = 0; number < group.layers.size(); ++number) {
    const Layer &layer = group.layers[number];
    const bool isRead = results[number].layers.size() > 1;
    Step &step = steps.emplace_back(number, layer.call, std::vector<Operand>(), Range{0, 1});
    for (size_t input = 0; input < layer.producers.size(); ++input)
      step.operands.push_back({input, layer.producers[input].has_value()});
    step.operands.push_back({std::nullopt, isRead});
    if (isRead && layer.isExported)
      steps.push_back({number,
                       copyCall(layer.call.outputs[0], layer.call.outputs[0]),
                       {{std::nullopt, true}, {std::nullopt, false}},
                       {0, 1}});
  }
  return steps;
}

std::optional<Schedule> Schedule::whole(const Group &group, const Target &target, int64_t room) {
  std::vector<Slot> slots = slotsOfResults(group);
  if (packLargestFirst(slots) > room)
    return std::nullopt;
  std::vector<Step> steps = wholeSteps(group, slots);
  for (Step &step : steps) {
    chooseKernel(step, target);
    const auto layer = static_cast<int64_t>(step.layer);
    slots.push_back({{layer, layer + 1}, step.scratchBytes});
  }
  Schedule schedule;
  schedule.scratchBytes = packLargestFirst(slots);
  if (schedule.scratchBytes > room)
    return std::nullopt;

  for (size_t next = group.layers.size(); Step &step : steps) {
    step.scratchOffset = slots[next++].offset;
    for (size_t k = 0; k < step.operands.size(); ++k) {
      const auto &[input, isInScratch, turnStride] = step.operands[k];
      if (!isInScratch)
        continue;
      Layout &layout = k < step.call.inputs.size() ? step.call.inputs[k] : step.call.outputs[0];
      const size_t holder = input ? *group.layers[step.layer].producers[*input] : step.layer;
      layout.offset += slots[holder].offset / sizeOf(layout.type);
    }
  }
  schedule.lanes.push_back(std::move(steps));
  return schedule;
}

Schedule Schedule::within(Group group, const Target &target, int64_t room) {
  if (std::optional<Schedule> schedule = whole(group, target, room))
    return std::move(*schedule);
  for (Target fewer = target;;) {
    if (Schedule schedule(group, fewer); schedule.scratchBytes <= room)
      return schedule;
    require(group.rows > 1 || fewer.workers > 1,
            "its bands do not fit in their scratch at these sizes; compile it for this machine");
    if (group.rows > 1)
      group.rows /= 2;
    else
      group.lanes = std::min<int64_t>(group.lanes, fewer.workers /= 2);
  }
}

} // namespace nncc::bands
