#include "passes/memory/search/Ordering.h"

#include "passes/memory/search/OrderBeam.h"
#include "passes/memory/search/StepGraph.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace nncc::memory {

/// Finishes one branch before starting the next, and takes first the branch that needs the most
/// beyond its result, as Sethi and Ullman do for registers. A beam is too short-sighted to find
/// this among dozens of branches.
static std::vector<int> depthFirstOrder(const Schedule &schedule, const StepGraph &graph) {
  // Each step's producers, the most urgent last. One extra step consumes all the results.
  int root = graph.size();
  std::vector<std::vector<int>> pending(root + 1);
  std::vector<int64_t> excess(root);
  auto sortByUrgency = [&](std::vector<int> &steps) {
    std::ranges::sort(steps, {}, [&](int step) { return std::pair(excess[step], -step); });
  };
  for (int step = 0; step < root; ++step) {
    pending[step] = graph[step].producers;
    sortByUrgency(pending[step]);
    int64_t held = 0;
    int64_t need = 0;
    for (int producer : std::views::reverse(pending[step])) {
      held += graph[producer].keptBytes;
      need = std::max(need, held + excess[producer]);
    }
    need = std::max(need, held + graph[step].writtenBytes + schedule.steps[step].scratch);
    excess[step] = need - graph[step].keptBytes;
    if (graph[step].consumers.empty())
      pending[root].push_back(step);
  }
  sortByUrgency(pending[root]);

  std::vector<int> order;
  std::vector<bool> seen(root);
  for (std::vector<int> stack{root}; std::ssize(order) < root;) {
    std::vector<int> &producers = pending[stack.back()];
    if (producers.empty()) {
      order.push_back(stack.back());
      stack.pop_back();
      continue;
    }
    if (!seen[producers.back()])
      stack.push_back(producers.back());
    seen[producers.back()] = true;
    producers.pop_back();
  }
  return order;
}

int64_t peakBytes(const Schedule &schedule, std::span<const int> order) {
  return StepGraph(schedule).peakBytes(order);
}

std::vector<int> orderForLowPeak(const Schedule &schedule) {
  StepGraph graph(schedule);
  std::vector<int> given(graph.size());
  std::iota(given.begin(), given.end(), 0);
  int64_t givenPeak = graph.peakBytes(given);
  int64_t leastPeak = graph.leastPeak();
  if (givenPeak == leastPeak)
    return given;

  std::vector<int> order = depthFirstOrder(schedule, graph);
  if (graph.peakBytes(order) >= givenPeak)
    order = given;
  order = lowerPeak(graph, order, leastPeak);
  return graph.peakBytes(order) < givenPeak ? restoreGivenOrder(graph, order) : given;
}

} // namespace nncc::memory
