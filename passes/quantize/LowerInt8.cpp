// Turns float ops between dequantize and quantize ops into ops on the integers.

#include "passes/quantize/Selection.h"
#include "passes/simplify/Match.h"
#include "runtime/kernels/Linear.h"

#include "mlir/Dialect/Quant/IR/Quant.h"

namespace nncc {

#define GEN_PASS_DEF_LOWERINT8PASS
#include "passes/Passes.h.inc"

using enum ElementType;
using nn::withElementsOf;

/// A copy of `op` on other operands, whose result has the elements of `like`.
static Value cloneOn(Operation *op, ValueRange operands, Value like, PatternRewriter &rewriter) {
  Operation *copy = rewriter.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(withElementsOf(op->getResult(0), like));
  return copy->getResult(0);
}

/// The integers that `value` is a view of the floats for, if they have one grid.
static Value findIntegers(Value value) {
  nn::DequantizeOp op = nn::findDequantize(value);
  return op && !nn::gridsOf(op.getInput()).axis ? op.getInput() : Value();
}

/// Repeats on those integers the views that lead to `value`.
static Value viewIntegers(Value value, PatternRewriter &rewriter) {
  Operation *op = value.getDefiningOp();
  if (isa<nn::DequantizeOp>(op))
    return op->getOperand(0);
  Value inner = viewIntegers(op->getOperand(0), rewriter);
  return cloneOn(op, inner, inner, rewriter);
}

/// The same values on a uint8 grid.
static mlir::RankedTensorType unsignedType(Value quantized) {
  nn::Grid grid = nn::gridOf(quantized);
  return nn::quantizedLike(quantized, U8,
                           {{{grid.scale, grid.zero + (typeOf(quantized) == I8 ? 128 : 0)}}});
}

static Value viewAsUnsigned(Value value, PatternRewriter &rewriter) {
  Value integers = viewIntegers(value, rewriter);
  return typeOf(integers) == U8
             ? integers
             : rewriter.create<nn::QuantizeOp>(value.getLoc(), unsignedType(integers), value);
}

static LogicalResult preferUnsigned(nn::QuantizeOp op, PatternRewriter &rewriter) {
  if (typeOf(op) != I8 || !llvm::all_of(op->getUsers(), llvm::IsaPred<nn::DequantizeOp>))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.getResult().setType(unsignedType(op)); });
  return success();
}

/// The layer's weight as int8 with a grid for each output channel, or null if it has no such form.
static Value findIntegerWeight(nn::LinearOp layer, PatternRewriter &rewriter) {
  nn::DequantizeOp source = nn::findDequantize(layer.getWeight());
  Shape shape = shapeOf(layer.getWeight());
  int64_t length = elementCount(Dims(shape).subspan(1));
  if (!source || !nn::dependsOnlyOnConstants(source) || elementCount(shape) == 0 ||
      length > LinearLayer::longestIntegerSum)
    return nullptr;
  nn::Grids given = nn::gridsOf(source.getInput()), grids{{}, 0};
  if (source.getResult() == layer.getWeight() && given.axis == 0 &&
      typeOf(source.getInput()) == I8 &&
      llvm::all_of(given.each, [](nn::Grid grid) { return grid.zero == 0; }))
    return source.getInput();

  // Whatever views lie between, it is enough that the values fall on these grids.
  Array weight = nn::evaluate(layer.getWeight());
  for (int64_t row = 0; row < shape[0]; ++row) {
    float scale = grids.each.emplace_back(given.each[row % given.each.size()].scale, 0).scale;
    for (float value : std::span(static_cast<const float *>(weight.data) + row * length, length))
      if (convert<int8_t>(std::nearbyint(value / scale)) * scale != value)
        return nullptr;
  }
  return int8::quantizeWeight(rewriter, layer.getLoc(), weight, grids);
}

/// Whether `value` is dequantized integers times one factor.
static bool matchMeasured(Value value, Value &floats, Value &factor) {
  auto scaled = [&](Value x) {
    return floats = x, findIntegers(x) && x.getType() == value.getType();
  };
  auto single = [&](Value x) { return factor = x, elementCount(shapeOf(x)) == 1; };
  return match::mul(scaled, single)(value);
}

/// With a scale that is measured at run time, the layer only sums, and a map does the rest.
static void applyEpilogueAfter(nn::LinearOp layer, Value input, Value weight, Value factor,
                               PatternRewriter &rewriter) {
  nn::Builder b(rewriter, layer.getLoc());
  Value zeros = b.full(shapeOf(layer.getBias()), 0);
  Value sums = cloneOn(layer, {input, weight, zeros}, layer.getResult(), rewriter);
  sums.getDefiningOp<nn::LinearOp>().setActivationAttr(nullptr);
  Value result = b.add(b.mul(sums, b.reshape(factor, {})),
                       b.alongAxis(layer.getBias(), layer.getChannelAxis(), rankOf(sums)));
  if (layer.getResidual())
    result = b.add(result, layer.getResidual());
  if (nn::ProgramAttr activation = layer.getActivationAttr())
    result = b.kernel<nn::MapOp>(result, b.attribute("program", activation.getValue()));
  rewriter.replaceOp(layer, result);
}

/// Moves a reshape above a scale that is measured at run time, so that the next layer finds both.
static LogicalResult reshapeBeforeFactor(nn::ReshapeOp op, PatternRewriter &rewriter) {
  Value floats, factor;
  if (!matchMeasured(op.getInput(), floats, factor))
    return failure();
  nn::Builder b(rewriter, op.getLoc());
  rewriter.replaceOp(op, b.mul(b.reshape(floats, shapeOf(op)), b.reshape(factor, {})));
  return success();
}

/// The input's zero point is taken off the sums in float32. Whether its share of them, where it
/// stands for `offset`, could be so many of the result's steps that this loses one.
static bool zeroPointWouldBlur(nn::LinearOp layer, double offset) {
  nn::DequantizeOp weight = nn::findDequantize(layer.getWeight());
  if (!weight)
    return false;
  double largest =
      128.0 * std::ranges::max(nn::gridsOf(weight.getInput()).each, {}, &nn::Grid::scale).scale;
  double share = offset * largest * elementCount(Dims(shapeOf(layer.getWeight())).subspan(1));
  return llvm::any_of(layer->getUsers(), [&](Operation *user) {
    return isa<nn::QuantizeOp>(user) && share > 0x1p22 * nn::gridOf(user->getResult(0)).scale;
  });
}

static LogicalResult lowerLayer(nn::LinearOp layer, PatternRewriter &rewriter) {
  Value input = layer.getInput(), factor;
  if (!findIntegers(input) && !matchMeasured(input, input, factor))
    return failure();
  nn::Grid grid = nn::gridOf(findIntegers(input));
  int64_t zero = grid.zero + (typeOf(findIntegers(input)) == I8 ? 128 : 0);
  if (isa<nn::ConvTransposeOp>(layer) && zero != 0)
    return failure();
  Value weight =
      zeroPointWouldBlur(layer, grid.scale * zero) ? nullptr : findIntegerWeight(layer, rewriter);
  if (!weight)
    return failure();

  input = viewAsUnsigned(input, rewriter);
  if (factor) {
    applyEpilogueAfter(layer, input, weight, factor, rewriter);
    return success();
  }
  SmallVector<Value> operands = {input, weight, layer.getBias()};
  if (Value residual = layer.getResidual())
    operands.push_back(findIntegers(residual) ? viewAsUnsigned(residual, rewriter) : residual);
  rewriter.modifyOpInPlace(layer, [&] { layer->setOperands(operands); });
  return success();
}

static LogicalResult lowerMatmul(nn::MatmulOp op, PatternRewriter &rewriter) {
  Value lhs = findIntegers(op.getLhs()), rhs = findIntegers(op.getRhs());
  if (!lhs || !rhs || typeOf(rhs) != I8 || nn::gridOf(rhs).zero != 0 ||
      shapeOf(op.getLhs()).back() > LinearLayer::longestIntegerSum)
    return failure();
  lhs = viewAsUnsigned(op.getLhs(), rewriter);
  rewriter.replaceOp(op, cloneOn(op, {lhs, viewIntegers(op.getRhs(), rewriter)}, op, rewriter));
  return success();
}

static bool takesIntegers(Operation *op) {
  auto layer = dyn_cast<nn::LinearOp>(op);
  return isa<nn::QuantizeOp>(op) ||
         (layer && (nn::isQuantized(layer.getWeight()) || nn::findDequantize(layer.getWeight())));
}

/// Rounding keeps order, so the largest integer stands for the largest value.
static LogicalResult lowerMaxPool(nn::MaxPoolOp op, PatternRewriter &rewriter) {
  if (!findIntegers(op.getInput()) || !int8::reaches(op, takesIntegers))
    return failure();
  Value integers = viewAsUnsigned(op.getInput(), rewriter);
  rewriter.replaceOpWithNewOp<nn::DequantizeOp>(op, op.getType(),
                                                cloneOn(op, integers, integers, rewriter));
  return success();
}

/// An average pool with the whole image for its window.
static Value meanAsPool(nn::ReduceOp op, Value input, Value like, PatternRewriter &rewriter) {
  Shape shape = shapeOf(input), ones(shape.size() - 2, 1), zeros(2 * ones.size());
  nn::Builder b(rewriter, op.getLoc());
  Value pooled = b.kernel<nn::AvgPoolOp>(
      input, {b.attribute("kernel", Shape(shape.begin() + 2, shape.end())),
              b.attribute("strides", ones), b.attribute("dilations", ones),
              b.attribute("pads", zeros), b.attribute("counted_pads", zeros)});
  pooled.setType(withElementsOf(pooled, like));
  return pooled;
}

static bool isImageMean(Operation *op) {
  auto mean = dyn_cast<nn::ReduceOp>(op);
  return mean && mean.getAverage() && rankOf(mean) >= 3 && rankOf(mean) <= 5 &&
         mean.getAxes() == ArrayRef(nn::axesFrom(2, rankOf(mean))) &&
         elementCount(shapeOf(mean.getInput())) > 0;
}

/// Moves a quantize into, or above, the op that only it reads.
static LogicalResult absorbQuantize(nn::QuantizeOp op, PatternRewriter &rewriter) {
  Operation *producer = op.getInput().getDefiningOp();
  if (!producer || !producer->hasOneUse())
    return failure();
  auto quantize = [&](Value x) -> Value {
    return rewriter.createOrFold<nn::QuantizeOp>(op.getLoc(), withElementsOf(x, op), x,
                                                 op.getSaturates());
  };
  auto layer = dyn_cast<nn::LinearOp>(producer);
  bool isUnsigned = typeOf(op) == U8;
  Value result;
  if (layer && isUnsigned &&
      llvm::all_of(llvm::ArrayRef<Value>({layer.getInput(), layer.getResidual()}),
                   [](Value x) { return !x || nn::isQuantized(x); })) {
    result = cloneOn(layer, layer->getOperands(), op, rewriter);
    if (op.getSaturates())
      result.getDefiningOp()->setAttr(nn::NNDialect::saturatesAttribute, rewriter.getUnitAttr());
  } else if (isa<nn::ReshapeOp, nn::TransposeOp>(producer) ||
             (isa<nn::ConcatOp>(producer) && llvm::any_of(producer->getOperands(), findIntegers))) {
    result =
        cloneOn(producer, llvm::map_to_vector(producer->getOperands(), quantize), op, rewriter);
  } else if ((isa<nn::AvgPoolOp>(producer) || isImageMean(producer)) && isUnsigned &&
             findIntegers(producer->getOperand(0))) {
    Value input = viewAsUnsigned(producer->getOperand(0), rewriter);
    auto mean = dyn_cast<nn::ReduceOp>(producer);
    result = mean ? meanAsPool(mean, input, op, rewriter) : cloneOn(producer, input, op, rewriter);
  } else {
    return failure();
  }
  rewriter.replaceOp(op, result);
  rewriter.eraseOp(producer);
  return success();
}

namespace {

struct LowerLayerPattern : mlir::OpInterfaceRewritePattern<nn::LinearOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;
  LogicalResult matchAndRewrite(nn::LinearOp layer, PatternRewriter &rewriter) const override {
    return lowerLayer(layer, rewriter);
  }
};

struct LowerInt8Pass : impl::LowerInt8PassBase<LowerInt8Pass> {
  using LowerInt8PassBase::LowerInt8PassBase;

  void runOnOperation() override {
    FuncOp function = getOperation();
    rewrite(function, preferUnsigned);
    LowerInt8PassOptions options{force, llvm::to_vector(keepFloat),
                                 std::clamp<int>(weightLimit, 1, 127)};
    if (failed(diagnoseErrors(function.getLoc(),
                              [&] { int8::insertQuantization(function, options); })))
      return signalPassFailure();

    mlir::RewritePatternSet patterns(&getContext());
    patterns.add<LowerLayerPattern>(&getContext())
        .add(lowerMatmul)
        .add(lowerMaxPool)
        .add(absorbQuantize)
        .add(reshapeBeforeFactor);
    applyPatterns(function, std::move(patterns));
    function.walk([](Operation *op) { op->removeAttr(nn::NNDialect::rangeAttribute); });
    for (unsigned argument = 0; argument < function.getNumArguments(); ++argument)
      function.removeArgAttr(argument, nn::NNDialect::rangeAttribute);
  }
};

} // namespace
} // namespace nncc
