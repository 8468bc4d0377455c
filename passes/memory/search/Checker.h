#pragma once

#include "passes/memory/search/Ordering.h"
#include "passes/memory/search/Packing.h"

#include <optional>
#include <span>
#include <string>

// Naive on purpose: these share no logic with the searches whose results they prove.

namespace nncc::memory {

/// Describes a buffer that lies outside the packing, or overlaps another while both are live.
std::optional<std::string> findPackingFault(std::span<const Buffer> buffers,
                                            const Packing &packing);

/// Describes a step that does not run exactly once, or reads a buffer before it is written.
std::optional<std::string> findOrderFault(const Schedule &schedule, std::span<const int> order);

} // namespace nncc::memory
