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

/// A view of a broadcast would be folded to a constant with all the repeats. Returns the same view
/// of the source, with size 1 wherever it is to be repeated, or null if there is none.
static Value viewBeforeBroadcast(nn::Builder &b, nn::ViewOp view, nn::BroadcastOp op) {
  const Layout repeated = rowMajorLayout(op.getInput()).broadcastTo(shapeOf(op));
  auto withoutRepeats = [](const Layout &layout) {
    Shape shape = layout.shape;
    for (auto [size, stride] : llvm::zip(shape, layout.strides))
      size = stride == 0 ? 1 : size;
    return shape;
  };
  if (isa<nn::ReshapeOp>(view)) {
    const std::optional<Layout> layout = repeated.reshaped(shapeOf(view->getResult(0)));
    return layout ? b.reshape(op.getInput(), withoutRepeats(*layout)) : nullptr;
  }
  auto slice = dyn_cast<nn::SliceOp>(view.getOperation());
  if (!slice)
    return nullptr;
  Value part = b.reshape(op.getInput(), withoutRepeats(repeated));
  for (int64_t axis = 0; axis < rankOf(part); ++axis)
    if (nn::sizeAlong(part, axis) > 1)
      part = b.slice(part, axis, slice.getStarts()[axis], nn::sizeAlong(slice, axis),
                     slice.getSteps()[axis]);
  return part;
}

static LogicalResult broadcastAfterView(nn::BroadcastOp op, PatternRewriter &rewriter) {
  if (nn::hasVaryingSizes(op) || !nn::dependsOnlyOnConstants(op) || plannedElementsOf(op) == 0)
    return failure();
  for (Operation *user : op->getUsers()) {
    auto view = dyn_cast<nn::ViewOp>(user);
    if (!view || nn::hasVaryingSizes(user))
      continue;
    rewriter.setInsertionPoint(user);
    nn::Builder b(rewriter, user->getLoc());
    if (const Value part = viewBeforeBroadcast(b, view, op)) {
      rewriter.replaceOp(user, b.broadcast(part, sizesOf(user->getResult(0))));
      return success();
    }
  }
  return failure();
}

/// Every choice among one repeated element is that element repeated.
static LogicalResult gatherFromSplat(nn::GatherOp op, PatternRewriter &rewriter) {
  const std::optional<double> element = repeatedElementOf(op.getInput());
  // Among floats, a bad index is more likely the caller's, who should hear of it.
  if (!element || typeOf(op) != ElementType::Bool)
    return failure();
  rewriter.replaceOp(op,
                     nn::Builder(rewriter, op.getLoc()).full(sizesOf(op), *element, typeOf(op)));
  return success();
}

static LogicalResult dropNeutralOperand(nn::MapOp op, PatternRewriter &rewriter) {
  const std::optional<Function> function = op.getFunction();
  const bool isLogical = typeOf(op) == ElementType::Bool && (function == Min || function == Max);
  if (!isLogical && !llvm::is_contained({Add, Sub, Mul, Div, Pow}, function))
    return failure();
  const double neutral = function == Add || function == Sub || function == Max ? 0 : 1;
  const bool commutes = isLogical || function == Add || function == Mul;
  Value x = op.getInputs()[0], other = op.getInputs()[1];
  if (commutes && repeatedElementOf(x) == neutral)
    std::swap(x, other);
  if (repeatedElementOf(other) != neutral)
    return failure();
  return replaceIfSameType(op, x, rewriter, [&](nn::Builder &) { return x; });
}

/// A rotary embedding negates half of each head, and multiplies the whole by a small table. With
/// the signs in the table, one map does it all.
static LogicalResult negateSmallerFactor(nn::MapOp op, PatternRewriter &rewriter) {
  Value joined, table, positive;
  auto halves = [&](Value value) {
    auto concat = (joined = value).getDefiningOp<nn::ConcatOp>();
    return concat && value.hasOneUse() && concat.getInputs().size() == 2 &&
           map(Neg, any(positive))(concat.getInputs()[0]);
  };
  if (!mul(halves, any(table))(op) || plannedElementsOf(table) >= plannedElementsOf(joined))
    return failure();
  auto concat = joined.getDefiningOp<nn::ConcatOp>();
  const int64_t axis = concat.getAxis();
  const Size first = nn::extentAlong(positive, axis), whole = nn::extentAlong(joined, axis);
  if (!first.isFixed() || !whole.isFixed())
    return failure();

  nn::Builder b(rewriter, op.getLoc());
  // Every layer makes these ops, so that they merge.
  Value signs = b.select(b.map(Less, {b.iota(whole), first}), -1, 1);
  table = b.mul(table, b.alongAxis(signs, axis, rankOf(joined)));
  rewriter.replaceOp(op, b.mul(b.concat({positive, concat.getInputs()[1]}, axis), table));
  return success();
}

/// That is how a rotary embedding gets its angles. As a map, they lie as their readers want them.
static LogicalResult transposeOuterProduct(nn::TransposeOp op, PatternRewriter &rewriter) {
  auto product = op.getInput().getDefiningOp<nn::MatmulOp>();
  if (!product || typeOf(product.getLhs()) != ElementType::F32 ||
      nn::extentAlong(product.getLhs(), -1) != 1)
    return failure();
  nn::Builder b(rewriter, product.getLoc());
  rewriter.replaceOp(op, b.mul(b.transpose(product.getLhs(), op.getPermutation()),
                               b.transpose(product.getRhs(), op.getPermutation())));
  return success();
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
    patterns.add(broadcastAfterMap).add(viewOfSplat).add(broadcastAfterView).add(gatherFromSplat);
    patterns.add(negateSmallerFactor).add(transposeOuterProduct);
    patterns.add(dropNeutralOperand).add(cheapenPower);
    patterns.add(absorbPadding).add(reshapeBeforeDense);
    addRecognitionPatterns(patterns);
    applyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

} // namespace nncc
