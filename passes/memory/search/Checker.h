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

/// Describes a step that never runs, runs again though it is not repeatable, or reads a buffer
/// before it is written.
std::optional<std::string> findSequenceFault(const Schedule &schedule,
                                             std::span<const int> sequence);

/// The most bytes live during one step of a sequence that has no fault. Each write is live up to
/// the last read that sees it.
int64_t sequencePeak(const Schedule &schedule, std::span<const int> sequence);

} // namespace nncc::memory
