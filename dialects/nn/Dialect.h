#pragma once

#include "dialects/Bridge.h"
#include "dialects/nn/ArrayPool.h"
#include "runtime/kernels/Linear.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <atomic>

namespace nncc::nn {

class Backward;

/// The call that a kernel op stands for, on row-major operands.
Call getCall(Operation *op);
/// The attributes of a kernel op that are its kernel's.
SmallVector<mlir::NamedAttribute> kernelAttributes(Operation *op);
/// How a kernel op stores one of its results.
Layout resultLayout(Value result);

LogicalResult verifyKernelOp(Operation *op);

} // namespace nncc::nn

#include "dialects/nn/Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/nn/Attributes.h.inc"

#include "dialects/nn/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "dialects/nn/Ops.h.inc"
