#pragma once

#include "passes/memory/search/Ordering.h"

#include <algorithm>

namespace nncc::memory {

/// The dependences between the steps of a schedule, and what each step does to memory.
class StepGraph {
public:
  struct Node {
    /// Ascending, without repeats.
    std::vector<int> producers, consumers;
    /// The buffers read that take up space, without repeats.
    std::vector<int> inputs;
    int64_t writtenBytes = 0;
    /// The part of `writtenBytes` that a later step reads.
    int64_t keptBytes = 0;
  };

  /// Changes in the bytes live, from just before a step.
  struct Effect {
    int64_t during, after;
  };

  explicit StepGraph(const Schedule &schedule);

  int size() const { return static_cast<int>(nodes.size()); }
  const Node &operator[](int step) const { return nodes[step]; }

  /// The effect of running `step` next, when `done` marks the steps that have run.
  Effect effect(int step, const std::vector<bool> &done) const;

  /// The effect of running `step`, when `keptBytes` of its results will be read and `isReadLater`
  /// tells which of its inputs will be.
  Effect effect(int step, int64_t keptBytes, auto isReadLater) const {
    const std::vector<int> &mayOverwrite = schedule.steps[step].mayOverwrite;
    int64_t freed = 0;
    int64_t reused = 0;
    for (int buffer : nodes[step].inputs) {
      if (isReadLater(buffer))
        continue;
      freed += schedule.sizes[buffer];
      if (std::ranges::find(mayOverwrite, buffer) != mayOverwrite.end())
        reused = schedule.sizes[buffer];
    }
    return {.during = nodes[step].writtenBytes + schedule.steps[step].scratch - reused,
            .after = keptBytes - freed};
  }

  int64_t peakBytes(std::span<const int> order) const;

  /// What the largest step needs for itself. No order has a lower peak.
  int64_t leastPeak() const;

private:
  const Schedule &schedule;
  std::vector<Node> nodes;
  /// For each buffer, the steps that read it, latest first.
  std::vector<std::vector<int>> readers;
};

} // namespace nncc::memory
