#pragma once

#include "dialects/Bridge.h"
#include "dialects/nn/ArrayPool.h"
#include "dialects/nn/LayoutRules.h"
#include "dialects/nn/SizeRules.h"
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
class Builder;

enum class IntegerRole : uint8_t {
  /// This op, with its attributes, needs floats.
  None,
  /// Between floats and integers.
  Converts,
  /// Sums the products of its first two operands.
  Multiplies,
  /// Shows every element of its operand once, elsewhere.
  Rearranges,
  /// Each result is one of its operand's elements, chosen by their order.
  Selects,
  /// Puts its operands side by side, so they need one grid.
  Joins,
  /// Takes means, which it rounds to a grid of their own.
  Averages,
};

/// The result of a copy of `op` on other operands, with the elements of `like`.
Value cloneOn(Operation *op, Builder &builder, ValueRange operands, Value like);

/// The call that a kernel op stands for, on row-major operands.
Call getCall(Operation *op);
/// The attributes of a kernel op that are its kernel's.
SmallVector<mlir::NamedAttribute> kernelAttributes(Operation *op);
/// How a kernel op stores one of its results.
SizedLayout resultLayout(Value result);
/// Whether a size varies in its operands, its results or its attributes.
bool hasVaryingSizes(Operation *op);

LogicalResult verifyKernelOp(Operation *op);

} // namespace nncc::nn

#include "dialects/nn/Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/nn/Attributes.h.inc"

#include "dialects/nn/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "dialects/nn/Ops.h.inc"
