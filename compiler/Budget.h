#pragma once

#include "compiler/Pipeline.h"

namespace nncc {

/// Throws, saying what is live at the peak, if a placed module's arena is over `budget`.
void requireWithinBudget(mlir::ModuleOp module, int64_t budget);

/// A table of arenas, from the one without recomputation to the least, and the time that each adds.
/// `module` has its kernels chosen, and is left as it is.
std::string describeMemoryCurve(Pipeline &pipeline, mlir::ModuleOp module);

} // namespace nncc
