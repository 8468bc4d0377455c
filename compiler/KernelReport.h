#pragma once

#include "runtime/loader/Plan.h"

#include "mlir/IR/MLIRContext.h"

namespace nncc {

/// Warns of each reference kernel that would take a noticeable share of a run on `target`. Returns
/// the summary's line on oneDNN, if the plan uses it or would have on another machine.
std::string reportKernels(const Plan &plan, const Target &target, bool wantsOneDnn,
                          mlir::MLIRContext *context);

} // namespace nncc
