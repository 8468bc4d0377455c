#include "passes/memory/search/Tidying.h"

#include "passes/memory/search/SequenceEditor.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

namespace nncc::memory {

/// For each run, the step and which of its runs it is, in the order that they should have.
static std::vector<std::pair<int, int>> preferredOrder(const StepGraph &graph,
                                                       const Sequence &sequence) {
  // A first run belongs at its own step, and a repeat with the earliest of its readers.
  std::map<Run, int> homes;
  std::vector<std::tuple<int, bool, Time, int, int>> ranking;
  std::vector<Run> runs = sequence.order().runs();
  for (Run run : std::views::reverse(runs)) {
    std::span<const Time> times = sequence.timesOf(run.step);
    int ordinal = std::ranges::lower_bound(times, run.time) - times.begin();
    int home = ordinal == 0 ? run.step : homes.try_emplace(run, run.step).first->second;
    ranking.emplace_back(home, ordinal == 0, run.time, run.step, ordinal);
    for (int producer : graph[run.step].producers) {
      int &feederHome =
          homes.try_emplace(*sequence.runBefore(producer, run.time), home).first->second;
      feederHome = std::min(feederHome, home);
    }
  }
  std::ranges::sort(ranking);
  std::vector<std::pair<int, int>> order;
  order.reserve(ranking.size());
  for (auto [home, isFirst, time, step, ordinal] : ranking)
    order.emplace_back(step, ordinal);
  return order;
}

void tidy(const Schedule &schedule, const StepGraph &graph, Sequence &sequence, int64_t budget) {
  SequenceEditor editor(schedule, graph, sequence);
  auto tryShift = [&](Run run, Time time) {
    int length = sequence.length();
    if (!editor.shift(run, time))
      return false;
    bool isKept = sequence.length() == length && sequence.memory().peak() <= budget;
    if (isKept)
      sequence.commit();
    else
      sequence.rollBack();
    return isKept;
  };
  auto runOf = [&](std::pair<int, int> key) {
    return Run{sequence.timesOf(key.first)[key.second], key.first};
  };

  // Each run is brought next to the one that it should follow, or else that one to it.
  constexpr int passes = 4;
  for (int pass = 0; pass < passes; ++pass) {
    std::vector<std::pair<int, int>> order = preferredOrder(graph, sequence);
    bool isBackward = pass % 2 == 1;
    for (int i = 1; i < std::ssize(order); ++i) {
      int index = isBackward ? std::ssize(order) - i : i;
      Run first = runOf(order[index - 1]);
      Run second = runOf(order[index]);
      Time next = sequence.order().after(first.time);
      if (next == second.time)
        continue;
      if (isBackward)
        tryShift(first, second.time);
      else
        tryShift(second, next);
    }
  }
}

} // namespace nncc::memory
