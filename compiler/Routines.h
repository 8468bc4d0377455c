#pragma once

#include "passes/Passes.h"

namespace nncc {

/// Moves each routine of a lowered module into a module of its own within it, which passes on the
/// outer one do not enter, and has `place` finish it. Each control call gets its scratch and its
/// cost.
void placeRoutines(mlir::ModuleOp module, const Target &target,
                   llvm::function_ref<void(mlir::ModuleOp)> place);

/// Where in a loop's scratch each carried result lies until its trip ends, and then where they end.
Shape carriedOffsetsOf(plan::CallOp loop);

} // namespace nncc
