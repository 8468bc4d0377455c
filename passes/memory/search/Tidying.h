#pragma once

#include "passes/memory/search/Sequence.h"

namespace nncc::memory {

/// Moves runs back towards the given order, which is good for caches, wherever that neither adds
/// cost nor exceeds `budget`. A repeat goes directly before the step that it is for.
void tidy(const Schedule &schedule, const StepGraph &graph, Sequence &sequence, int64_t budget);

} // namespace nncc::memory
