#pragma once

#include "dialects/nn/Builder.h"
#include "dialects/nn/Variables.h"
#include "passes/Passes.h"

namespace nncc {

/// The function that trains. Throws if there is none, or if it has its backward pass already.
FuncOp forwardOf(mlir::ModuleOp module);

/// Both throw if the name is taken.
Value appendInput(FuncOp function, const std::string &name, mlir::Type type);
void appendOutput(FuncOp function, const std::string &name, Value value);

} // namespace nncc
