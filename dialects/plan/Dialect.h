#pragma once

#include "dialects/Bridge.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/plan/Dialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/plan/Types.h.inc"

#define GET_OP_CLASSES
#include "dialects/plan/Ops.h.inc"

namespace nncc::plan {

const Layout &layoutOf(Value buffer);
/// The argument, weight or call result that `buffer` is, or is a view of.
Value rootOf(Value buffer);
/// The size of a root's buffer.
int64_t bytesOf(Value root);

} // namespace nncc::plan
