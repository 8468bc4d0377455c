#include "dialects/nn/Builder.h"
#include "dialects/nn/Quantization.h"
#include "passes/Passes.h"

namespace nncc {

#define GEN_PASS_DEF_EXPANDQUANTIZATIONPASS
#include "passes/Passes.h.inc"

static void expand(nn::IntegerOp op, mlir::IRRewriter &rewriter) {
  if (op.getIntegerRole() != nn::IntegerRole::Converts && !nn::isQuantized(op->getOperand(0)))
    return;
  rewriter.setInsertionPoint(op);
  nn::Builder builder(rewriter, op.getLoc());
  if (Value replacement = op.expandQuantization(builder))
    rewriter.replaceOp(op, replacement);
}

namespace {
struct ExpandQuantizationPass : impl::ExpandQuantizationPassBase<ExpandQuantizationPass> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    mlir::IRRewriter rewriter(&getContext());
    for (nn::IntegerOp op : llvm::to_vector(function.getOps<nn::IntegerOp>()))
      if (failed(diagnoseErrors(op.getLoc(), [&] { expand(op, rewriter); })))
        return signalPassFailure();

    auto keepStorage = [&](ValueRange values) {
      for (Value value : values)
        if (nn::isQuantized(value))
          value.setType(tensorType(&getContext(), typeOf(value), sizesOf(value)));
    };
    keepStorage(function.getArguments());
    function.walk([&](Operation *op) { keepStorage(op->getResults()); });
    function.setType(rewriter.getFunctionType(function.front().getArgumentTypes(),
                                              function.front().back().getOperandTypes()));
    // The casts now fold away.
    rewrite(function);
  }
};
} // namespace

} // namespace nncc
