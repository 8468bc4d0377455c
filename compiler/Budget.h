#pragma once

#include "compiler/Pipeline.h"

namespace nncc {

/// The same network, lowered in several ways. A later one is slower, but may take less memory.
using Lowerings = ArrayRef<mlir::OwningOpRef<mlir::ModuleOp>>;

/// A copy of a lowered module that is ready to be written, and is as fast as the options'
/// preference asks within `budget`. If nothing fits that, it is the smallest that was reached.
mlir::OwningOpRef<mlir::ModuleOp> fitBudget(Pipeline &pipeline, Lowerings lowerings,
                                            std::optional<int64_t> budget);

/// Throws if the arena of such a module is over the budget, and says what is live at its peak.
void requireWithinBudget(mlir::ModuleOp module, int64_t budget);

/// A table of the time that each smaller arena would cost.
std::string describeMemoryCurve(Pipeline &pipeline, Lowerings lowerings);

} // namespace nncc
