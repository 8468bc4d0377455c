#include "passes/simplify/Match.h"
#include "passes/simplify/Patterns.h"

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
  rewriter.replaceOp(op, builder.broadcast(small, sizesOf(op)));
  return success();
}

/// Every view of one repeated element is that element repeated.
static LogicalResult viewOfSplat(nn::BroadcastOp op, PatternRewriter &rewriter) {
  auto view = llvm::find_if(op->getUsers(), llvm::IsaPred<nn::ViewOp>);
  if (view == op->user_end() || sizesOf(op.getInput()).product() != 1)
    return failure();
  nn::Builder builder(rewriter, view->getLoc());
  rewriter.replaceOp(
      *view, builder.broadcast(builder.reshape(op.getInput(), {}), sizesOf(view->getResult(0))));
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

static bool isZeros(Value value) {
  auto broadcast = value.getDefiningOp<nn::BroadcastOp>();
  return nn::getScalar(broadcast ? broadcast.getInput() : value) == 0.0f;
}

/// Zeros joined to the edges of a convolution's input are its own padding.
static LogicalResult absorbPadding(nn::ConvOp op, PatternRewriter &rewriter) {
  auto concat = op.getInput().getDefiningOp<nn::ConcatOp>();
  if (!concat || concat.getAxis() < 2)
    return failure();
  auto pieces = concat.getInputs();
  auto image = llvm::find_if_not(pieces, isZeros);
  if (image == pieces.end() || !std::all_of(std::next(image), pieces.end(), isZeros))
    return failure();
  auto sizeOf = [&](Value piece) { return nn::extentAlong(piece, concat.getAxis()); };
  Sizes pads = op.getPads();
  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece)
    if (piece != image)
      pads[concat.getAxis() - 2 + (piece < image ? 0 : pads.size() / 2)] += sizeOf(*piece);
  rewriter.modifyOpInPlace(op, [&] {
    op.getInputMutable().assign(*image);
    op.setPadsAttr(toAttribute(op.getContext(), pads));
  });
  return success();
}

/// A dense layer takes any leading axes, and without a reshape after it can absorb what follows.
static LogicalResult reshapeBeforeDense(nn::ReshapeOp op, PatternRewriter &rewriter) {
  auto dense = op.getInput().getDefiningOp<nn::DenseOp>();
  Sizes shape = sizesOf(op);
  if (!dense || !dense->hasOneUse() || typeOf(dense.getInput()) != ElementType::F32 ||
      dense.getResidual() || dense.getActivation() || shape.empty() ||
      shape.back() != sizesOf(dense).back() || shape.product() != sizesOf(dense).product())
    return failure();
  shape.back() = sizesOf(dense.getInput()).back();
  nn::Builder builder(rewriter, dense.getLoc());
  rewriter.replaceOp(op, builder.dense(builder.reshape(dense.getInput(), shape), dense.getWeight(),
                                       dense.getBias()));
  return success();
}

namespace {
struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  void runOnOperation() override {
    mlir::RewritePatternSet patterns(&getContext());
    patterns.add(broadcastAfterMap).add(viewOfSplat);
    patterns.add(dropNeutralOperand).add(cheapenPower);
    patterns.add(absorbPadding).add(reshapeBeforeDense);
    addRecognitionPatterns(patterns);
    applyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

} // namespace nncc
