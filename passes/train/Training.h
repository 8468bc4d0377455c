#pragma once

#include "dialects/nn/Builder.h"
#include "dialects/nn/Variables.h"
#include "passes/Passes.h"

namespace nncc {

/// The function that trains. Throws if there is none, or if it has its backward pass already.
FuncOp forwardOf(mlir::ModuleOp module);

/// The weights that a glob matches. Throws, naming the `option`, if there are none.
SmallVector<nn::VariableOp> findWeights(mlir::ModuleOp module, const char *option,
                                        const std::string &pattern);

/// The floats that depend on `sources`, in a way that a gradient can follow.
llvm::DenseSet<Value> findActive(FuncOp function, ArrayRef<Value> sources);

/// Both throw if the name is taken.
Value appendInput(FuncOp function, const std::string &name, mlir::Type type);
void appendOutput(FuncOp function, const std::string &name, Value value);

} // namespace nncc
