#include "passes/memory/search/SequenceEditor.h"

#include <algorithm>

namespace nncc::memory {

SequenceEditor::SequenceEditor(const Schedule &schedule, const StepGraph &graph, Sequence &sequence)
    : schedule(schedule), graph(graph), sequence(sequence), writers(schedule.sizes.size()) {
  for (int step = 0; step < graph.size(); ++step)
    for (int buffer : schedule.steps[step].writes)
      writers[buffer] = step;
}

bool SequenceEditor::canRepeat(int step, Time time) const {
  return schedule.steps[step].isRepeatable &&
         std::ranges::all_of(schedule.steps[step].spoilers,
                             [&](int spoiler) { return time <= sequence.timesOf(spoiler)[0]; });
}

bool SequenceEditor::canErase(Run run) const {
  std::span<const Time> times = sequence.timesOf(run.step);
  if (times.size() == 1)
    return false;
  return run.time != times[0] || std::ranges::all_of(graph[run.step].consumers, [&](int consumer) {
           return sequence.timesOf(consumer)[0] > times[1];
         });
}

bool SequenceEditor::isUnread(Run run) const {
  return std::ranges::none_of(schedule.steps[run.step].writes, [&](int buffer) {
    return sequence.holdAfter(buffer, run.time).has_value();
  });
}

void SequenceEditor::suspectRunBefore(int step, Time time) {
  if (std::optional<Run> run = sequence.runBefore(step, time))
    suspects.push_back(*run);
}

void SequenceEditor::eraseAndSuspectFeeders(Run run) {
  sequence.erase(run);
  for (int buffer : graph[run.step].inputs)
    suspectRunBefore(writers[buffer], run.time);
}

void SequenceEditor::eraseUnreadSuspects() {
  while (!suspects.empty()) {
    Run run = suspects.back();
    suspects.pop_back();
    bool isPresent = std::ranges::binary_search(sequence.timesOf(run.step), run.time);
    if (isPresent && isUnread(run) && canErase(run))
      eraseAndSuspectFeeders(run);
  }
}

bool SequenceEditor::recompute(int buffer, Time time, const Reach &reach) {
  if (!canRepeat(writers[buffer], time))
    return false;

  // The latest step goes first, so that a chain cut short is cut across the given order.
  steps.clear();
  frontier = {writers[buffer]};
  while (!frontier.empty() && std::ssize(steps) < reach.maxSteps) {
    std::ranges::pop_heap(frontier);
    int step = frontier.back();
    frontier.pop_back();
    if (!steps.empty() && steps.back() == step)
      continue;
    steps.push_back(step);
    for (int input : graph[step].inputs) {
      if (schedule.sizes[input] < reach.leastSize || !canRepeat(writers[input], time) ||
          sequence.holdAfter(input, reach.lastUse) || sequence.holdAfter(input, time - 1))
        continue;
      frontier.push_back(writers[input]);
      std::ranges::push_heap(frontier);
    }
  }
  std::ranges::reverse(steps);

  for (int step : steps)
    suspectRunBefore(step, time);
  sequence.insertBefore(time, steps);
  if (reach.replacesNext)
    for (int step : steps)
      if (std::optional<Run> next = sequence.runAfter(step, time - 1))
        eraseAndSuspectFeeders(*next);
  eraseUnreadSuspects();
  return true;
}

bool SequenceEditor::remove(Run run) {
  if (!canErase(run))
    return false;
  eraseAndSuspectFeeders(run);
  eraseUnreadSuspects();
  return true;
}

bool SequenceEditor::gatherGroup(Run run, Time time) {
  constexpr size_t maxGroup = 12;
  constexpr size_t maxDraggedNeighbours = 64;
  bool isEarlier = time <= run.time;
  auto add = [&](Run other) {
    if (std::ranges::find(group, other) == group.end())
      group.push_back(other);
  };
  group = {run};
  for (size_t i = 0; i < group.size(); ++i) {
    Run member = group[i];
    const StepGraph::Node &node = graph[member.step];
    const std::vector<int> &neighbours = isEarlier ? node.producers : node.consumers;
    if (i > 0 && neighbours.size() > maxDraggedNeighbours)
      return false;
    std::optional<Run> next = sequence.runAfter(member.step, member.time);
    Time lastRead = next ? std::min(next->time, time) : time;
    for (int neighbour : neighbours) {
      if (isEarlier) {
        if (Run feeder = *sequence.runBefore(neighbour, member.time); feeder.time >= time)
          add(feeder);
      } else {
        for (Time read : sequence.timesOf(neighbour))
          if (member.time < read && read < lastRead)
            add({read, neighbour});
      }
      if (group.size() > maxGroup)
        return false;
    }
  }
  std::ranges::sort(group);
  return true;
}

/// Whether moving the group to `time` would leave a run after one that spoils it. It drags only
/// the run whose results are read, and there may be others.
bool SequenceEditor::wouldSpoil(Time time) const {
  auto stays = [&](Run run) { return !std::ranges::binary_search(group, run); };
  for (Run member : group) {
    for (int spoiler : schedule.steps[member.step].spoilers)
      if (const Time at = sequence.timesOf(spoiler)[0]; at < time && stays({at, spoiler}))
        return true;
    for (int reader : graph[member.step].producers)
      if (std::ranges::count(schedule.steps[reader].spoilers, member.step) > 0)
        for (Time at : sequence.timesOf(reader))
          if (at >= time && stays({at, reader}))
            return true;
  }
  return false;
}

bool SequenceEditor::shift(Run run, Time time) {
  if (time == run.time || !gatherGroup(run, time) || wouldSpoil(time))
    return false;
  steps.clear();
  for (Run member : group)
    steps.push_back(member.step);
  sequence.insertBefore(time, steps);
  for (Run member : group) {
    eraseAndSuspectFeeders(member);
    // It may have come between an earlier run and its readers, or landed where it has none.
    Run moved = *sequence.runBefore(member.step, time);
    suspects.push_back(moved);
    suspectRunBefore(member.step, moved.time);
  }
  eraseUnreadSuspects();
  return true;
}

} // namespace nncc::memory
