#include "passes/simplify/Match.h"

namespace nncc {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "passes/Passes.h.inc"

using namespace match;
using enum Function;

/// A map broadcasts its inputs itself, and can often work on far fewer elements.
static LogicalResult broadcastAfterMap(nn::MapOp op, PatternRewriter &rewriter) {
  SmallVector<Value> inputs = op.getInputs();
  for (Value &input : inputs)
    if (auto broadcast = input.getDefiningOp<nn::BroadcastOp>())
      input = broadcast.getInput();
  if (llvm::equal(inputs, op.getInputs()))
    return failure();
  nn::Builder builder(rewriter, op.getLoc());
  Value small = builder.kernel<nn::MapOp>(
      inputs, builder.attribute("program", op.getProgram().getValue()), typeOf(op));
  rewriter.replaceOp(op, builder.broadcast(small, shapeOf(op)));
  return success();
}

/// Every view of one repeated element is that element repeated.
static LogicalResult viewOfSplat(nn::BroadcastOp op, PatternRewriter &rewriter) {
  auto view = llvm::find_if(op->getUsers(), llvm::IsaPred<nn::ViewOp>);
  if (view == op->user_end() || elementCount(shapeOf(op.getInput())) != 1)
    return failure();
  nn::Builder builder(rewriter, view->getLoc());
  rewriter.replaceOp(
      *view, builder.broadcast(builder.reshape(op.getInput(), {}), shapeOf(view->getResult(0))));
  return success();
}

static LogicalResult dropNeutralOperand(nn::MapOp op, PatternRewriter &rewriter) {
  Value x;
  auto one = [](Value value) { return nn::getScalar(value) == 1.0f; };
  if (!either(add(any(x), scalar(0)), map(Sub, any(x), scalar(0)), mul(any(x), one),
              map(Div, any(x), one), map(Pow, any(x), one))(op))
    return failure();
  return replaceIfSameType(op, x, rewriter, [&](nn::Builder &) { return x; });
}

static LogicalResult cheapenPower(nn::MapOp op, PatternRewriter &rewriter) {
  Value x;
  float exponent = 0;
  if (!map(Pow, any(x), anyScalar(exponent))(op) ||
      (exponent != 2 && exponent != 3 && exponent != 0.5))
    return failure();
  return replaceIfSameType(op, x, rewriter, [&](nn::Builder &builder) {
    if (exponent == 0.5)
      return builder.map(Sqrt, x);
    Value square = builder.mul(x, x);
    return exponent == 2 ? square : builder.mul(square, x);
  });
}

static LogicalResult recognizeClamp(nn::MapOp op, PatternRewriter &rewriter) {
  Value x;
  if (map(Max, any(x), scalar(0))(op))
    return replaceIfSameType(op, x, rewriter,
                             [&](nn::Builder &builder) { return builder.map(Relu, x); });

  float low = 0, high = 0;
  auto relu = [&](Value value) { return low = 0, map(Relu, any(x))(value); };
  if (!map(Min, either(map(Max, any(x), anyScalar(low)), relu), anyScalar(high))(op) &&
      !(map(Max, map(Min, any(x), anyScalar(high)), anyScalar(low))(op) && low <= high))
    return failure();
  return replaceIfSameType(op, x, rewriter,
                           [&](nn::Builder &builder) { return builder.map(Clip, {x, low, high}); });
}

namespace {
struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  void runOnOperation() override {
    mlir::RewritePatternSet patterns(&getContext());
    patterns.add(broadcastAfterMap).add(viewOfSplat);
    patterns.add(dropNeutralOperand).add(cheapenPower).add(recognizeClamp);
    applyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

} // namespace nncc
