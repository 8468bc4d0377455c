#include "passes/Passes.h"
#include "runtime/backends/Workers.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

#define GEN_PASS_DEF_CHOOSEKERNELSPASS
#include "passes/Passes.h.inc"

static void chooseKernel(plan::CallOp op, Backend backend) {
  Call call = op.getCall();
  std::unique_ptr<Implementation> chosen = selectImplementation(backend, call);
  if (backend != Backend::Reference && chosen->name == nameOf(Backend::Reference) &&
      findKernel(call.kernel).takesPackedWeight)
    mlir::emitRemark(op.getLoc(),
                     "the backend has no fast kernel for this layer, so it will be slow");
  if (chosen->scratchBytes > 0)
    op.setScratch(chosen->scratchBytes);
  if (!chosen->repacking)
    return;
  auto weight = op.getInputs()[1].getDefiningOp<plan::WeightOp>();
  require(weight->hasOneUse(), "a weight that is to be packed must have one use");
  call.inputs[1].packing = chosen->repacking;
  weight.getResult().setType(plan::BufferType::get(op.getContext(), call.inputs[1]));
}

namespace {
struct ChooseKernelsPass : impl::ChooseKernelsPassBase<ChooseKernelsPass> {
  using ChooseKernelsPassBase::ChooseKernelsPassBase;

  void runOnOperation() override {
    WorkerScope workers(threads);
    for (plan::CallOp op : getOperation().getOps<plan::CallOp>())
      if (failed(diagnoseErrors(op.getLoc(), [&] { chooseKernel(op, backend); })))
        return signalPassFailure();
  }
};
} // namespace

} // namespace nncc
