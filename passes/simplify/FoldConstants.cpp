#include "dialects/nn/Builder.h"
#include "dialects/nn/Quantization.h"
#include "passes/Passes.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace nncc {

#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "passes/Passes.h.inc"

/// The constant that `value` is, or is a broadcast of.
static nn::ConstantOp sourceOf(Value value) {
  auto broadcast = value.getDefiningOp<nn::BroadcastOp>();
  return (broadcast ? broadcast.getInput() : value).getDefiningOp<nn::ConstantOp>();
}

static bool shouldFold(Operation *op) {
  if (!isa<nn::ViewOp, nn::KernelOp>(op) || isa<nn::BroadcastOp>(op) ||
      !llvm::all_of(op->getOperands(), sourceOf) ||
      !nn::resultLayout(op->getResult(0)).isRowMajor())
    return false;
  // The integers of a quantized weight are what the plan will hold.
  if (nn::isQuantized(op->getResult(0)))
    return false;
  constexpr int64_t large = 1 << 22, growth = 16;
  int64_t stored = 0;
  for (Value operand : op->getOperands())
    stored += elementCount(shapeOf(sourceOf(operand)));
  auto isModest = [&](Value x) {
    return elementCount(shapeOf(x)) <= std::max(large, growth * stored);
  };
  return isModest(op->getResult(0)) && llvm::all_of(op->getOperands(), isModest);
}

namespace {

class FoldConstantsPass : public impl::FoldConstantsPassBase<FoldConstantsPass> {
  void runOnOperation() override {
    getOperation().walk([&](nn::ConstantOp constant) { retain(constant.getValue()); });
    getOperation().walk([&](nn::VariableOp variable) { retain(variable.getInitial()); });
    for (FuncOp function : getOperation().getOps<FuncOp>())
      for (Operation &op : llvm::make_early_inc_range(function.getOps()))
        if (shouldFold(&op) && failed(diagnoseErrors(op.getLoc(), [&] { fold(&op); })))
          return signalPassFailure();
    holders.clear();
  }

  void fold(Operation *op) {
    SmallVector<nn::ArrayView> operands;
    for (Value operand : op->getOperands()) {
      nn::ArrayView &view = operands.emplace_back(nn::toArray(sourceOf(operand).getValue()));
      view.layout = view.layout.broadcastTo(shapeOf(operand));
    }
    mlir::OpBuilder ops(op);
    nn::Builder builder(ops, op->getLoc());
    for (auto [result, array] : llvm::zip(op->getResults(), nn::evaluate(op, operands))) {
      Value constant = builder.constant(array);
      retain(constant.getDefiningOp<nn::ConstantOp>().getValue());
      result.replaceAllUsesWith(constant);
    }
    eraseIfUnused(op);
  }

  void retain(mlir::ElementsAttr value) {
    if (auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(value))
      ++holders[resource.getRawHandle().getBlob()];
  }

  void eraseIfUnused(Operation *op) {
    if (!op->use_empty())
      return;
    // The context would keep every blob to the end, and so several copies of each weight.
    if (auto constant = dyn_cast<nn::ConstantOp>(op))
      if (auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(constant.getValue()))
        if (mlir::AsmResourceBlob *blob = resource.getRawHandle().getBlob(); --holders[blob] == 0)
          *blob = mlir::AsmResourceBlob();
    while (op->getNumOperands() > 0) {
      Operation *producer = op->getOperand(0).getDefiningOp();
      op->eraseOperand(0);
      eraseIfUnused(producer);
    }
    op->erase();
  }

  llvm::DenseMap<mlir::AsmResourceBlob *, int> holders;
};

} // namespace
} // namespace nncc
