// Turns float ops between dequantize and quantize ops into ops on the integers.

#include "passes/quantize/Selection.h"
#include "passes/simplify/Match.h"
#include "runtime/kernels/Linear.h"

#include "mlir/Dialect/Quant/IR/Quant.h"

namespace nncc {

#define GEN_PASS_DEF_LOWERINT8PASS
#include "passes/Passes.h.inc"

using enum ElementType;
using nn::IntegerRole, nn::withElementsOf;

static Value cloneOn(Operation *op, ValueRange operands, Value like, PatternRewriter &rewriter) {
  nn::Builder builder(rewriter, op->getLoc());
  if (auto integerOp = dyn_cast<nn::IntegerOp>(op))
    return integerOp.buildOnIntegers(builder, operands, like);
  return nn::cloneOn(op, builder, operands, like);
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
    floats = x;
    return findIntegers(x) && x.getType() == value.getType();
  };
  auto single = [&](Value x) {
    factor = x;
    return sizesOf(x).product() == 1;
  };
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
  rewriter.replaceOp(op, b.mul(b.reshape(floats, sizesOf(op)), b.reshape(factor, {})));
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
  if (zero != 0 && !cast<nn::IntegerOp>(*layer).takesZeroPoint())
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

/// Of two activations.
static LogicalResult lowerProduct(Operation *op, PatternRewriter &rewriter) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1), integers = findIntegers(rhs);
  if (!findIntegers(lhs) || !integers || typeOf(integers) != I8 || nn::gridOf(integers).zero != 0 ||
      sizesOf(lhs).most().back() > LinearLayer::longestIntegerSum)
    return failure();
  Value operands[] = {viewAsUnsigned(lhs, rewriter), viewIntegers(rhs, rewriter)};
  rewriter.replaceOp(op, cloneOn(op, operands, op->getResult(0), rewriter));
  return success();
}

static bool takesIntegers(Operation *op) {
  auto layer = dyn_cast<nn::LinearOp>(op);
  return isa<nn::QuantizeOp>(op) ||
         (layer && (nn::isQuantized(layer.getWeight()) || nn::findDequantize(layer.getWeight())));
}

/// Rounding keeps order, so the largest integer stands for the largest value.
static LogicalResult lowerSelection(Operation *op, PatternRewriter &rewriter) {
  if (!findIntegers(op->getOperand(0)) || !int8::reaches(op, takesIntegers))
    return failure();
  Value integers = viewAsUnsigned(op->getOperand(0), rewriter);
  rewriter.replaceOpWithNewOp<nn::DequantizeOp>(op, op->getResult(0).getType(),
                                                cloneOn(op, integers, integers, rewriter));
  return success();
}

static Value quantizeInLayer(nn::LinearOp layer, nn::QuantizeOp op, PatternRewriter &rewriter) {
  Value residual = layer.getResidual();
  if (typeOf(op) != U8 || !nn::isQuantized(layer.getInput()) ||
      (residual && !nn::isQuantized(residual)))
    return nullptr;
  Value result = cloneOn(layer, layer->getOperands(), op, rewriter);
  if (op.getSaturates())
    result.getDefiningOp()->setAttr(nn::NNDialect::saturatesAttribute, rewriter.getUnitAttr());
  return result;
}

static Value quantizeOperands(Operation *producer, nn::QuantizeOp op, PatternRewriter &rewriter) {
  auto quantize = [&](Value x) -> Value {
    return rewriter.createOrFold<nn::QuantizeOp>(op.getLoc(), withElementsOf(x, op), x,
                                                 op.getSaturates());
  };
  return cloneOn(producer, llvm::map_to_vector(producer->getOperands(), quantize), op, rewriter);
}

/// What `producer` gives once it has taken over the quantize `op` after it. Null if it cannot.
static Value absorb(Operation *producer, nn::QuantizeOp op, PatternRewriter &rewriter) {
  if (auto layer = dyn_cast<nn::LinearOp>(producer))
    return quantizeInLayer(layer, op, rewriter);
  switch (nn::integerRoleOf(producer)) {
  case IntegerRole::Rearranges:
    return quantizeOperands(producer, op, rewriter);
  case IntegerRole::Joins:
    if (llvm::none_of(producer->getOperands(), findIntegers))
      return nullptr;
    return quantizeOperands(producer, op, rewriter);
  case IntegerRole::Averages:
    if (typeOf(op) != U8 || !findIntegers(producer->getOperand(0)))
      return nullptr;
    return cloneOn(producer, viewAsUnsigned(producer->getOperand(0), rewriter), op, rewriter);
  default:
    return nullptr;
  }
}

/// Moves a quantize into, or above, the op that only it reads.
static LogicalResult absorbQuantize(nn::QuantizeOp op, PatternRewriter &rewriter) {
  Operation *producer = op.getInput().getDefiningOp();
  Value result = producer && producer->hasOneUse() ? absorb(producer, op, rewriter) : nullptr;
  if (!result)
    return failure();
  rewriter.replaceOp(op, result);
  rewriter.eraseOp(producer);
  return success();
}

namespace {

struct LowerToIntegers : mlir::OpInterfaceRewritePattern<nn::IntegerOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(nn::IntegerOp op, PatternRewriter &rewriter) const override {
    if (auto layer = dyn_cast<nn::LinearOp>(*op))
      return lowerLayer(layer, rewriter);
    switch (op.getIntegerRole()) {
    case IntegerRole::Multiplies:
      return lowerProduct(op, rewriter);
    case IntegerRole::Selects:
      return lowerSelection(op, rewriter);
    default:
      return failure();
    }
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
    patterns.add<LowerToIntegers>(&getContext()).add(absorbQuantize).add(reshapeBeforeFactor);
    applyPatterns(function, std::move(patterns));
    function.walk([](Operation *op) { op->removeAttr(nn::NNDialect::rangeAttribute); });
    for (unsigned argument = 0; argument < function.getNumArguments(); ++argument)
      function.removeArgAttr(argument, nn::NNDialect::rangeAttribute);
  }
};

} // namespace
} // namespace nncc
