#pragma once

#include "passes/memory/search/Timeline.h"

namespace nncc::memory {

/// Searches for a packing of at most `capacity` bytes, which must not be below the live bound, with
/// one offset for each item. Takes what it spends from `steps`. Given enough of them it finds one
/// if there is one.
std::optional<Packing> packExactly(const Timeline &timeline, int64_t capacity, int64_t &steps);

} // namespace nncc::memory
