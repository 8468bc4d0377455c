// Batch norm becomes a scale and a shift, which a neighbouring layer then absorbs. These patterns
// only write out the arithmetic on the weights; constant folding does it.

#include "dialects/nn/Builder.h"
#include "dialects/nn/Quantization.h"
#include "passes/Passes.h"

namespace nncc {

#define GEN_PASS_DEF_EXPANDBATCHNORMPASS
#define GEN_PASS_DEF_FOLDAFFINEPASS
#include "passes/Passes.h.inc"

using enum Function;

static LogicalResult expandBatchNorm(nn::BatchNormOp op, PatternRewriter &rewriter) {
  nn::Builder builder(rewriter, op.getLoc());
  Value deviation =
      builder.map(Sqrt, builder.add(op.getVariance(), op.getEpsilon().convertToFloat()));
  Value scale = builder.div(op.getScale(), deviation);
  Value shift = builder.sub(op.getBias(), builder.mul(op.getMean(), scale));
  Value scaled = builder.mul(op.getInput(), builder.alongAxis(scale, op.getAxis(), rankOf(op)));
  rewriter.replaceOp(op, builder.add(scaled, builder.alongAxis(shift, op.getAxis(), rankOf(op))));
  return success();
}

namespace {

/// `function(input, constant)`, where the function is add, sub, mul or div.
struct Affine {
  Function function;
  Value input, constant;

  static std::optional<Affine> match(Value value) {
    auto op = value.getDefiningOp<nn::MapOp>();
    std::optional<Function> function = op ? op.getFunction() : std::nullopt;
    if (!function || !llvm::is_contained({Add, Sub, Mul, Div}, *function))
      return std::nullopt;
    Affine affine{*function, op.getInputs()[0], op.getInputs()[1]};
    if ((function == Add || function == Mul) && !nn::dependsOnlyOnConstants(affine.constant))
      std::swap(affine.input, affine.constant);
    if (affine.input.getType() != value.getType() || !nn::dependsOnlyOnConstants(affine.constant))
      return std::nullopt;
    return affine;
  }

  bool isScale() const { return function == Mul || function == Div; }

  bool variesOnlyAlong(int64_t axis) const {
    int64_t count = elementCount(shapeOf(constant)),
            own = axis - (rankOf(input) - rankOf(constant));
    return count == 1 || (own >= 0 && shapeOf(constant)[own] == count);
  }

  /// An infinity among a layer's weights would turn its sums into NaN.
  bool isFinite() const {
    return llvm::all_of(nn::evaluate(constant).values<float>(),
                        [&](float x) { return std::isfinite(function == Div ? 1 / x : x); });
  }

  /// The constant, with one element for each position along `axis`.
  Value asVector(nn::Builder &builder, int64_t axis) const {
    return builder.broadcast(builder.reshape(constant, {elementCount(shapeOf(constant))}),
                             {rowMajorLayout(input).shape[axis]});
  }
};

} // namespace

/// Whether the bias may change, and the weight too if `touchesWeight`.
static bool isFoldable(nn::LinearOp layer, bool touchesWeight) {
  return !(touchesWeight && nn::findDequantize(layer.getWeight())) &&
         typeOf(layer.getWeight()) == ElementType::F32 &&
         elementCount(shapeOf(layer.getWeight())) > 0 &&
         nn::dependsOnlyOnConstants(layer.getWeight()) &&
         nn::dependsOnlyOnConstants(layer.getBias());
}

static LogicalResult foldIntoProducer(nn::MapOp op, PatternRewriter &rewriter) {
  std::optional<Affine> affine = Affine::match(op);
  auto layer = affine ? affine->input.getDefiningOp<nn::LinearOp>() : nullptr;
  if (!layer || !layer->hasOneUse() || layer.getActivationAttr() || layer.getResidual() ||
      !isFoldable(layer, affine->isScale()) || !affine->variesOnlyAlong(layer.getChannelAxis()) ||
      !affine->isFinite())
    return failure();

  nn::Builder builder(rewriter, op.getLoc());
  Value channels = affine->asVector(builder, layer.getChannelAxis()), weight = layer.getWeight();
  if (affine->isScale())
    weight =
        builder.map(affine->function, {weight, builder.alongAxis(channels, 0, rankOf(weight))});
  Value bias = builder.map(affine->function, {layer.getBias(), channels});
  rewriter.moveOpBefore(layer, op);
  rewriter.modifyOpInPlace(layer, [&] {
    layer.getWeightMutable().assign(weight);
    layer.getBiasMutable().assign(bias);
    layer->setLoc(rewriter.getFusedLoc({layer.getLoc(), op.getLoc()}));
  });
  rewriter.replaceOp(op, layer);
  return success();
}

/// Attention scales its queries after splitting them into heads. Before the views, the scale folds.
static LogicalResult hoistScaleAboveViews(nn::MapOp op, PatternRewriter &rewriter) {
  std::optional<Affine> affine = Affine::match(op);
  if (!affine || !affine->isScale())
    return failure();
  Operation *firstView = nullptr;
  Value source = affine->input;
  while (source.hasOneUse() &&
         llvm::isa_and_present<nn::ReshapeOp, nn::TransposeOp>(source.getDefiningOp())) {
    firstView = source.getDefiningOp();
    source = firstView->getOperand(0);
  }
  std::optional<float> factor = nn::getScalar(affine->constant);
  if (!firstView || !factor || !source.hasOneUse() || !source.getDefiningOp<nn::LinearOp>())
    return failure();
  rewriter.setInsertionPoint(firstView);
  Value scaled = nn::Builder(rewriter, op.getLoc()).map(affine->function, {source, *factor});
  rewriter.modifyOpInPlace(firstView, [&] { firstView->setOperand(0, scaled); });
  rewriter.replaceOp(op, affine->input);
  return success();
}

static LogicalResult foldIntoConsumer(nn::MapOp op, PatternRewriter &rewriter) {
  auto layer = op->hasOneUse() ? dyn_cast<nn::LinearOp>(*op->user_begin()) : nullptr;
  std::optional<Affine> affine = layer ? Affine::match(op) : std::nullopt;
  if (!affine || layer.getInput() != op || !isFoldable(layer, /*touchesWeight=*/true) ||
      !affine->variesOnlyAlong(layer.getChannelAxis()) ||
      !(affine->isScale() || layer.appliesWholeWeight()) || !affine->isFinite())
    return failure();

  rewriter.setInsertionPoint(layer);
  nn::Builder builder(rewriter, op.getLoc());
  Shape shape = shapeOf(layer.getWeight());
  int64_t groups = rowMajorLayout(op).shape[layer.getChannelAxis()] / shape[1];
  Value grouped = builder.reshape(layer.getWeight(), {groups, shape[0] / groups, shape[1],
                                                      elementCount(Dims(shape).subspan(2))});
  Value channels =
      builder.reshape(affine->asVector(builder, layer.getChannelAxis()), {groups, 1, shape[1], 1});
  Value weight = layer.getWeight(), bias = layer.getBias();
  if (affine->isScale()) {
    weight = builder.reshape(builder.map(affine->function, {grouped, channels}), shape);
  } else {
    Value response = builder.reduce(Add, builder.mul(grouped, channels), {2, 3});
    bias = builder.map(affine->function, {bias, builder.reshape(response, {shape[0]})});
  }
  rewriter.modifyOpInPlace(layer, [&] {
    layer.getWeightMutable().assign(weight);
    layer.getBiasMutable().assign(bias);
    layer->setLoc(rewriter.getFusedLoc({op.getLoc(), layer.getLoc()}));
  });
  rewriter.replaceOp(op, affine->input);
  return success();
}

namespace {

struct ExpandBatchNormPass : impl::ExpandBatchNormPassBase<ExpandBatchNormPass> {
  void runOnOperation() override { rewrite(getOperation(), expandBatchNorm); }
};

struct FoldAffinePass : impl::FoldAffinePassBase<FoldAffinePass> {
  void runOnOperation() override {
    rewrite(getOperation(), foldIntoProducer, hoistScaleAboveViews);
    rewrite(getOperation(), foldIntoConsumer);
  }
};

} // namespace
} // namespace nncc
