#include "passes/train/Training.h"

namespace nncc {

#define GEN_PASS_DEF_PREPARETRAININGPASS
#include "passes/Passes.h.inc"

static LogicalResult splitProgram(nn::MapOp op, PatternRewriter &rewriter) {
  if (op.getFunction() || op.getPieces() || typeOf(op) != ElementType::F32)
    return failure();
  nn::Builder b(rewriter, op.getLoc());
  rewriter.replaceOp(
      op, b.broadcast(b.spellOut(op.getProgram().getValue(), op.getInputs()), shapeOf(op)));
  return success();
}

static LogicalResult splitNormalization(nn::NormalizeOp op, PatternRewriter &rewriter) {
  nn::Builder b(rewriter, op.getLoc());
  const Value x = op.getInput();
  const float epsilon = op.getEpsilon().convertToFloat();
  if (!op.getUncentred()) {
    rewriter.replaceOp(op, b.standardize(x, b.moments(x, op.getAxes()), epsilon, 1.0, 0.0));
    return success();
  }
  Value squares = b.mean(b.mul(x, x), op.getAxes());
  rewriter.replaceOp(op, b.mul(x, b.div(1, b.map(Function::Sqrt, b.add(squares, epsilon)))));
  return success();
}

static LogicalResult takeMomentsOfPieces(nn::MomentsOp op, PatternRewriter &rewriter) {
  auto concat = op.getInput().getDefiningOp<nn::ConcatOp>();
  if (!concat || llvm::is_contained(op.getAxes(), int64_t(concat.getAxis())))
    return failure();
  nn::Builder b(rewriter, op.getLoc());
  SmallVector<Value> means, variances;
  for (Value piece : concat.getInputs()) {
    nn::MomentsOp moments = b.moments(piece, op.getAxes());
    means.push_back(moments.getMean());
    variances.push_back(moments.getVariance());
  }
  rewriter.replaceOp(op,
                     {b.concat(means, concat.getAxis()), b.concat(variances, concat.getAxis())});
  return success();
}

/// Makes a concatenation that extends an earlier one start from that. A dense block's gradients
/// then take one sum for each layer, and not one for each pair of layers.
static void nestConcatenation(nn::ConcatOp op) {
  auto prefix = op.getInputs().drop_back();
  if (prefix.size() < 2)
    return;
  for (Operation *user : prefix.back().getUsers()) {
    auto earlier = dyn_cast<nn::ConcatOp>(user);
    if (earlier && earlier.getAxis() == op.getAxis() && earlier->isBeforeInBlock(op) &&
        llvm::equal(earlier.getInputs(), prefix))
      return op.getInputsMutable().assign({earlier, op.getInputs().back()});
  }
}

static void prepare(FuncOp function) {
  auto concatenations = llvm::to_vector(function.getOps<nn::ConcatOp>());
  for (nn::ConcatOp op : llvm::reverse(concatenations))
    nestConcatenation(op);
  rewrite(function, splitProgram, splitNormalization, takeMomentsOfPieces);
}

namespace {
struct PrepareTrainingPass : impl::PrepareTrainingPassBase<PrepareTrainingPass> {
  void runOnOperation() override {
    if (failed(
            diagnoseErrors(getOperation().getLoc(), [&] { prepare(forwardOf(getOperation())); })))
      signalPassFailure();
  }
};
} // namespace

} // namespace nncc
