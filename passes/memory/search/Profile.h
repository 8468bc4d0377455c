#pragma once

#include "passes/memory/search/Random.h"
#include "passes/memory/search/StepGraph.h"

#include <compare>

namespace nncc::memory {

/// Times only order the runs. They lie far apart, so that there is room for more between them.
using Time = int64_t;

/// One execution of a step.
struct Run {
  Time time;
  int step;

  auto operator<=>(const Run &) const = default;
};

/// Runs in order of time, and the bytes live during each. They are kept in small buckets, under a
/// tree that sums their effects, so that an edit takes logarithmic time.
class Profile {
public:
  /// An empty profile, with room for about `length` runs.
  explicit Profile(int length);

  /// The time of a run when all are spread evenly.
  static Time evenTime(int index) { return (index + 1) * spacing; }

  void insert(Run run);
  void erase(Run run);
  /// Does nothing if the run has been erased.
  void setEffect(Run run, StepGraph::Effect effect);
  /// Must come between edits and questions about bytes.
  void settle();

  int64_t peak() const { return tree[1].during; }
  /// The sum, over the runs, of the bytes live beyond `budget`. Counting stops once past `limit`.
  int64_t excess(int64_t budget, int64_t limit) const;
  /// A run during which more than `budget` bytes are live. There must be one.
  Run randomRunOver(int64_t budget, Random &random) const;

  Run randomRun(Random &random) const;
  /// The time of the last run before `time`, or 0.
  Time before(Time time) const;
  /// The time of the first run after `time`, or `end()`.
  Time after(Time time) const;
  Time end() const { return std::ssize(buckets) * bucketSpan - 1; }
  std::vector<Run> runs() const;

  /// Whether so many runs have gathered in one place that they should be spread again.
  bool isCrowdedAt(Time time) const;

private:
  static constexpr int runsPerBucket = 8;
  static constexpr Time spacing = Time{1} << 40;
  static constexpr Time bucketSpan = runsPerBucket * spacing;

  struct Entry {
    Run run;
    StepGraph::Effect effect;
  };

  void markStale(int bucket);
  void subtractExcess(int node, int64_t room, int64_t &allowance) const;

  std::vector<std::vector<Entry>> buckets;
  /// The effect of all the runs under each node. The root is 1, and the buckets are the leaves.
  std::vector<StepGraph::Effect> tree;
  int firstLeaf;
  std::vector<int> staleBuckets;
};

} // namespace nncc::memory
