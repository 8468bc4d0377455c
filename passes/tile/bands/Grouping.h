#pragma once

#include "passes/cost/Cost.h"
#include "runtime/bands/Geometry.h"

namespace nncc::bands {

/// One call of a network, in the order in which they run.
struct Node {
  struct Input {
    size_t producer;
    /// Nothing if it must be read whole.
    std::optional<Reach> reach;
    bool isOverwritable;
  };

  struct Staffing {
    int workers;
    int64_t scratchBytes;
  };

  std::vector<Input> inputs;
  Cost cost;
  /// Of its results, and of those that are in the arena.
  int64_t bytes = 0, arenaBytes = 0;
  /// Of the inputs that are the caller's.
  int64_t givenBytes = 0;
  /// The last node to read a result, or the number of nodes if one is the network's output.
  size_t lastReader = 0;
  /// The ways to run it whole, from the most workers to the fewest. There is at least one.
  std::vector<Staffing> staffings;

  /// Of its result, or 0 if it cannot run in bands.
  int64_t rows = 0;
  /// See `Layer`. It starts where enlarging can divide it.
  int64_t scale = int64_t{81} << 12;
  /// Each band's traffic to inputs that it reads whole, other than a weight.
  int64_t rereadBytes = 0;
  /// What one worker needs for a band of `sampledRows`.
  int64_t bandScratchBytes = 0;
  static constexpr int64_t sampledRows = 8;
};

/// Some consecutive nodes that are to run in bands or, with no `rows`, one that stays whole.
struct Choice {
  Range nodes;
  int64_t rows, lanes;
  int workers;
  float microseconds;
};

struct Goal {
  int threads = 1;
  /// The most bytes that may be live. If that is too few, it is a little over the least possible.
  std::optional<int64_t> limit;
  /// The share of the least time within that limit that may be added to save memory.
  double slack = 0;
};

/// A way to run all nodes, with its predicted time and the most bytes that are live at once.
struct Cut {
  double time;
  int64_t bytes;
  std::vector<Choice> groups;
};

/// Finds the best cut into groups by dynamic programming, in time linear in the number of nodes.
Cut chooseGroups(std::span<const Node> nodes, const Goal &goal);

} // namespace nncc::bands
