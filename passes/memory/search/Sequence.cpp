#include "passes/memory/search/Sequence.h"

#include <algorithm>
#include <ranges>

namespace nncc::memory {

Sequence::Sequence(const Schedule &schedule, const StepGraph &graph, std::span<const int> steps)
    : schedule(schedule), graph(graph), times(graph.size()), accesses(schedule.sizes.size()) {
  assign(steps);
}

void Sequence::assign(std::span<const int> steps) {
  profile = Profile(std::ssize(steps));
  std::ranges::for_each(times, &std::vector<Time>::clear);
  std::ranges::for_each(accesses, &std::vector<Access>::clear);
  runCount = 0;
  totalCost = 0;
  edits.clear();
  for (int step : steps)
    apply({{Profile::evenTime(runCount), step}, true});
  staleRuns = profile.runs();
}

std::vector<int> Sequence::steps() const {
  std::vector<int> steps(runCount);
  std::ranges::transform(profile.runs(), steps.begin(), &Run::step);
  return steps;
}

const Profile &Sequence::memory() {
  for (Run run : staleRuns)
    profile.setEffect(run, effect(run));
  staleRuns.clear();
  profile.settle();
  return profile;
}

std::optional<Run> Sequence::runBefore(int step, Time time) const {
  auto next = std::ranges::lower_bound(times[step], time);
  return next == times[step].begin() ? std::nullopt : std::optional(Run{next[-1], step});
}

std::optional<Run> Sequence::runAfter(int step, Time time) const {
  auto next = std::ranges::upper_bound(times[step], time);
  return next == times[step].end() ? std::nullopt : std::optional(Run{*next, step});
}

int Sequence::accessAfter(int buffer, Time time) const {
  const std::vector<Access> &list = accesses[buffer];
  return std::ranges::upper_bound(list, time, {}, [](const Access &a) { return a.run.time; }) -
         list.begin();
}

std::optional<Sequence::Hold> Sequence::holdAfter(int buffer, Time time) const {
  const std::vector<Access> &list = accesses[buffer];
  int next = accessAfter(buffer, time);
  if (next == 0 || next == std::ssize(list) || list[next].isWrite)
    return std::nullopt;
  return Hold{list[next - 1].run, list[next].run};
}

StepGraph::Effect Sequence::effect(Run run) const {
  auto isHeld = [&](int buffer) { return holdAfter(buffer, run.time).has_value(); };
  int64_t kept = 0;
  for (int buffer : schedule.steps[run.step].writes)
    if (isHeld(buffer))
      kept += schedule.sizes[buffer];
  return graph.effect(run.step, kept, isHeld);
}

void Sequence::applyToBuffer(Edit edit, int buffer, bool isWrite) {
  std::vector<Access> &list = accesses[buffer];
  auto place = list.begin() + accessAfter(buffer, edit.run.time - 1);
  auto next = edit.isInsertion ? place : place + 1;
  // Each access needs to know only whether a read comes next.
  bool isReadNext = next != list.end() && !next->isWrite;
  if (place != list.begin() && isReadNext == isWrite)
    staleRuns.push_back(place[-1].run);
  if (edit.isInsertion)
    list.insert(place, {edit.run, isWrite});
  else
    list.erase(place);
}

void Sequence::apply(Edit edit) {
  auto [time, step] = edit.run;
  for (int buffer : graph[step].inputs)
    applyToBuffer(edit, buffer, false);
  for (int buffer : schedule.steps[step].writes)
    if (schedule.sizes[buffer] > 0)
      applyToBuffer(edit, buffer, true);

  auto place = std::ranges::lower_bound(times[step], time);
  if (edit.isInsertion) {
    times[step].insert(place, time);
    profile.insert(edit.run);
    staleRuns.push_back(edit.run);
  } else {
    times[step].erase(place);
    profile.erase(edit.run);
  }
  int sign = edit.isInsertion ? 1 : -1;
  runCount += sign;
  totalCost += sign * schedule.steps[step].cost;
}

void Sequence::insertBefore(Time time, std::span<const int> steps) {
  Time last = profile.before(time);
  Time gap = (time - last) / (std::ssize(steps) + 1);
  for (int step : steps)
    apply(edits.emplace_back(Run{last += gap, step}, true));
}

void Sequence::erase(Run run) { apply(edits.emplace_back(run, false)); }

void Sequence::commit() {
  if (std::ranges::any_of(
          edits, [&](Edit edit) { return edit.isInsertion && profile.isCrowdedAt(edit.run.time); }))
    assign(steps());
  edits.clear();
}

void Sequence::rollBack() {
  for (Edit edit : std::views::reverse(edits))
    apply({edit.run, !edit.isInsertion});
  edits.clear();
}

} // namespace nncc::memory
