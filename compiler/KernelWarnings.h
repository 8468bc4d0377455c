#pragma once

#include "runtime/loader/Plan.h"

#include "mlir/IR/MLIRContext.h"

namespace nncc {

/// Warns of each reference kernel that would take a noticeable share of a run on `target`, and of a
/// precision that this machine only emulates.
void warnOfSlowKernels(const Plan &plan, const Target &target, mlir::MLIRContext *context);

} // namespace nncc
