#include "passes/memory/search/StepGraph.h"

#include <algorithm>

namespace nncc::memory {

static void sortUnique(std::vector<int> &values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

StepGraph::StepGraph(const Schedule &schedule)
    : schedule(schedule), nodes(schedule.steps.size()), readers(schedule.sizes.size()) {
  std::vector<int> writers(schedule.sizes.size(), -1);
  for (int step = 0; step < size(); ++step) {
    Node &node = nodes[step];
    for (int buffer : schedule.steps[step].reads) {
      if (writers[buffer] >= 0)
        node.producers.push_back(writers[buffer]);
      if (schedule.sizes[buffer] > 0)
        node.inputs.push_back(buffer);
    }
    sortUnique(node.producers);
    sortUnique(node.inputs);
    for (int producer : node.producers)
      nodes[producer].consumers.push_back(step);
    for (int buffer : schedule.steps[step].writes)
      writers[buffer] = step;
  }

  for (int step = size() - 1; step >= 0; --step) {
    Node &node = nodes[step];
    for (int buffer : node.inputs)
      readers[buffer].push_back(step);
    for (int buffer : schedule.steps[step].writes) {
      node.writtenBytes += schedule.sizes[buffer];
      if (!readers[buffer].empty())
        node.keptBytes += schedule.sizes[buffer];
    }
  }
}

StepGraph::Effect StepGraph::effect(int step, const std::vector<bool> &done) const {
  return effect(step, nodes[step].keptBytes, [&](int buffer) {
    return std::ranges::any_of(readers[buffer], [&](int r) { return r != step && !done[r]; });
  });
}

int64_t StepGraph::peakBytes(std::span<const int> order) const {
  std::vector<bool> done(size());
  int64_t live = 0;
  int64_t peak = 0;
  for (int step : order) {
    auto [during, after] = effect(step, done);
    peak = std::max(peak, live + during);
    live += after;
    done[step] = true;
  }
  return peak;
}

int64_t StepGraph::leastPeak() const {
  std::vector<bool> allDone(size(), true);
  int64_t peak = 0;
  for (int step = 0; step < size(); ++step) {
    int64_t bytes = effect(step, allDone).during;
    for (int buffer : nodes[step].inputs)
      bytes += schedule.sizes[buffer];
    peak = std::max(peak, bytes);
  }
  return peak;
}

} // namespace nncc::memory
