#pragma once

#include "passes/memory/search/Ordering.h"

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
