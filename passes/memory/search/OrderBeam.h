#pragma once

#include "passes/memory/search/StepGraph.h"

// Dynamic programming over the sets of steps that have run, which alone decide the bytes live. It
// is exact while the sets of one size fit a fixed budget, and keeps the most promising beyond that.
// The prefixes of `guide`, a valid order, are always kept, so the result is never worse than it.

namespace nncc::memory {

/// An order with a low peak. Peaks up to `goodEnough` count as equal.
std::vector<int> lowerPeak(const StepGraph &graph, std::span<const int> guide, int64_t goodEnough);

/// An order close to the given one (0, 1, 2, ...), with a peak no higher than that of `guide`.
std::vector<int> restoreGivenOrder(const StepGraph &graph, std::span<const int> guide);

} // namespace nncc::memory
