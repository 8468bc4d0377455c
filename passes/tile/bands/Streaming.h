#pragma once

#include "passes/memory/search/Ordering.h"

namespace nncc::bands {

/// An order in which large results lie next to their readers, as those in a group must. A step that
/// shrinks a large buffer runs as early as it can, and one that makes one from little as late.
std::vector<int> orderForStreaming(const memory::Schedule &schedule);

} // namespace nncc::bands
