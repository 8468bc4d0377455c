#pragma once

#include "passes/memory/search/Timeline.h"

namespace nncc::memory {

/// Puts each item in the lowest gap that holds it, in several orders, until a packing fits in
/// `target` bytes. Returns the smallest, with one offset for each item.
Packing packGreedily(const Timeline &timeline, int64_t target);

} // namespace nncc::memory
