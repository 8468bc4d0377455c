#include "compiler/KernelWarnings.h"

#include "passes/cost/Cost.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/loader/Executable.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/MapVector.h"

namespace nncc {
namespace {

using Choices = std::span<const Executable::Choice>;

/// The steps of one kernel that have only its reference version.
struct SlowSteps {
  const Step *slowest = nullptr;
  double ofSlowest = 0, microseconds = 0;
};

void warnOfReferenceKernels(const Entry &entry, Choices choices, mlir::MLIRContext *context) {
  llvm::MapVector<llvm::StringRef, SlowSteps> byKernel;
  double total = 0;
  for (int64_t index = 0; index < entry.portions[0].steps.end; ++index) {
    const Step &step = entry.steps[index];
    if (choices[index].implementation->name != nameOf(Backend::Reference)) {
      total += step.microseconds;
      continue;
    }
    double microseconds = predictOnReference(step.call) * step.turns.size();
    total += microseconds;
    SlowSteps &slow = byKernel[step.call.kernel];
    slow.microseconds += microseconds;
    if (microseconds >= slow.ofSlowest) {
      slow.slowest = &step;
      slow.ofSlowest = microseconds;
    }
  }

  constexpr double noticeableShare = 0.1, noticeableMicroseconds = 200;
  for (const auto &[kernel, slow] : byKernel) {
    if (slow.microseconds < std::max(noticeableShare * total, noticeableMicroseconds))
      continue;
    const Call &call = slow.slowest->call;
    const Layout &input = call.inputs.empty() ? call.outputs[0] : call.inputs[0];
    mlir::emitWarning(mlir::NameLoc::get(mlir::StringAttr::get(context, slow.slowest->name)),
                      text("'{}' has no fast kernel for {} {}, and may take {:.0f}% of a run; "
                           "'nncc-run --profile' measures it",
                           kernel.str(), nameOf(input.type), formatShape(input.shape),
                           100 * slow.microseconds / total));
  }
}

} // namespace

void warnOfSlowKernels(const Plan &plan, const Target &target, mlir::MLIRContext *context) {
  if (target.backend != Backend::Cpu)
    return;
  if (target.precision == Precision::Bf16 && target.isa == hostIsa() &&
      !hasBfloatProducts(target.isa))
    mlir::emitRemark(
        mlir::UnknownLoc::get(context),
        "this CPU has no bfloat16 instructions, so it runs faster with --precision f32");
  const Executable executable(plan, target.isa);
  for (auto [entry, choices] : llvm::zip(plan.entries, executable.choices))
    warnOfReferenceKernels(entry, choices, context);
}

} // namespace nncc
