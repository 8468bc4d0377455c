#pragma once

#include "dialects/Bridge.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/plan/Dialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/plan/Types.h.inc"

#define GET_OP_CLASSES
#include "dialects/plan/Ops.h.inc"

namespace nncc::plan {

/// At the planned sizes.
const Layout &layoutOf(Value buffer);
const SizedLayout &sizedLayoutOf(Value buffer);
/// The argument, weight, variable or call result that `buffer` is, or is a view of.
Value rootOf(Value buffer);
/// The size of a root's buffer, which is the most that it can need.
int64_t bytesOf(Value root);

// A function's attributes, or 0.
int64_t stateBytes(Operation *function);
int64_t arenaBytes(Operation *function);
// The same, or 1.
int64_t batchOf(Operation *function);
int64_t samplesOf(Operation *function);

inline bool isRemainder(Operation *function) {
  return function->hasAttr(PlanDialect::remainderAttribute);
}

} // namespace nncc::plan
