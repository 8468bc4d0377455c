#pragma once

#include "passes/memory/search/Ordering.h"

namespace nncc::memory {

struct RematerializationOptions {
  /// The most bytes that may be live during one step. 0 asks for the least memory.
  int64_t budget = 0;
  /// Caps the search, whose length is otherwise in proportion to the number of steps.
  int64_t maxMoves = 10'000'000;
};

/// Step indices, with repeats. A read sees the latest earlier write of its buffer.
///
/// The result is the given order if that fits the budget, else the cheapest sequence found that
/// does. If none is found, it is the cheapest within 0.1% of the lowest peak reached.
std::vector<int> rematerialize(const Schedule &schedule, const RematerializationOptions &options);

} // namespace nncc::memory
