#include "dialects/nn/Builder.h"
#include "dialects/nn/Quantization.h"
#include "passes/Passes.h"
#include "runtime/kernels/Linear.h"

namespace nncc {

#define GEN_PASS_DEF_EXPANDQUANTIZATIONPASS
#include "passes/Passes.h.inc"

using enum Function;

static Value floats(nn::Builder &b, const std::vector<float> &values) {
  return b.constant(Array::of(ElementType::F32, {std::ssize(values)}, values));
}

static Value expand(nn::QuantizeOp op, nn::Builder &b) {
  nn::Grid grid = nn::gridOf(op);
  Program program;
  Program::Argument value =
      program.append(RoundEven, {program.append(Div, {{}, program.addLiteral(grid.scale)})});
  if (grid.zero != 0)
    program.append(Add, {value, program.addLiteral(grid.zero)});
  Value result = b.kernel<nn::MapOp>(op.getInput(), b.attribute("program", program), typeOf(op));
  // Its readers have yet to be expanded.
  result.setType(op.getType());
  return result;
}

static Value expand(nn::DequantizeOp op, nn::Builder &b) {
  nn::Grids grids = nn::gridsOf(op.getInput());
  if (!grids.axis) {
    Program program;
    Program::Argument value;
    if (grids.each[0].zero != 0)
      value = program.append(Sub, {value, program.addLiteral(grids.each[0].zero)});
    program.append(Mul, {value, program.addLiteral(grids.each[0].scale)});
    return b.kernel<nn::MapOp>(op.getInput(), b.attribute("program", program));
  }
  std::vector<float> scales, zeros;
  for (nn::Grid grid : grids.each) {
    scales.push_back(grid.scale);
    zeros.push_back(grid.zero);
  }
  Value centred = b.sub(b.cast(op.getInput(), ElementType::F32),
                        b.alongAxis(floats(b, zeros), *grids.axis, rankOf(op)));
  return b.mul(centred, b.alongAxis(floats(b, scales), *grids.axis, rankOf(op)));
}

/// Whether rounding to the result's type would undo whatever the activation does.
static bool isImpliedBySaturation(const Program &activation, Value result) {
  auto [low, high] = nn::limitsOf(result);
  float halfStep = nn::gridOf(result).scale / 2;
  const auto &[function, arguments] = activation.instructions[0];
  auto literal = [&](size_t index) { return activation.literals[arguments[index].index]; };
  return function == Relu
             ? low == 0
             : function == Clip && literal(1) < low + halfStep && literal(2) > high - halfStep;
}

static void setReal(Operation *op, StringRef name, double value) {
  op->setAttr(name, mlir::Builder(op).getF32FloatAttr(value));
}

static void expand(nn::LinearOp layer, nn::Builder &b) {
  Value weight = layer.getWeight(), residual = layer.getResidual();
  require(nn::isQuantized(weight) && nn::dependsOnlyOnConstants(weight) &&
              nn::gridsOf(weight).axis.value_or(0) == 0,
          "an int8 layer needs a constant weight, quantized as a whole or by output channel");
  nn::Grid input = nn::gridOf(layer.getInput());
  nn::Grid added = residual && nn::isQuantized(residual) ? nn::gridOf(residual) : nn::Grid{1, 0};
  nn::Grid output =
      nn::isQuantized(layer.getResult()) ? nn::gridOf(layer.getResult()) : nn::Grid{1, 0};
  if (nn::ProgramAttr activation = layer.getActivationAttr();
      activation && nn::isQuantized(layer.getResult()) &&
      isImpliedBySaturation(activation.getValue(), layer.getResult()))
    layer.setActivationAttr(nullptr);
  // With no activation in between, the output's grid folds into the multipliers and shifts.
  if (layer.getActivationAttr() && nn::isQuantized(layer.getResult())) {
    setReal(layer, "output_scale", 1.0 / output.scale);
    setReal(layer, "output_zero", output.zero);
    output = {1, 0};
  }

  Array integers = nn::evaluate(weight);
  nn::Grids grids = nn::gridsOf(weight);
  std::span rest(static_cast<const int8_t *>(integers.data), integers.elements());
  std::vector<float> multipliers, shifts;
  int largest = 0;
  for (int64_t row = 0, length = rest.size() / integers.shape[0]; row < integers.shape[0]; ++row) {
    int64_t sum = 0;
    for (int8_t value : rest.subspan(row * length, length)) {
      sum += value;
      largest = std::max(largest, std::abs(value));
    }
    nn::Grid grid = grids.each[grids.axis ? row : 0];
    require(grid.zero == 0, "an int8 weight cannot have a zero point");
    double multiplier = multipliers.emplace_back(double{input.scale} * grid.scale / output.scale);
    shifts.push_back(output.zero - multiplier * input.zero * sum -
                     double{added.scale} * added.zero / output.scale);
  }
  Value shifted = b.add(b.div(layer.getBias(), output.scale), floats(b, shifts));
  layer.getBiasMutable().assign(
      b.reshape(b.concat({floats(b, multipliers), shifted}, 0), {2, integers.shape[0]}));

  if (residual)
    setReal(layer, "residual_scale", double{added.scale} / output.scale);
  if (isa<nn::ConvOp>(layer) && input.zero != 0)
    setReal(layer, "pad_value", input.zero);
  require(!isa<nn::ConvTransposeOp>(layer) || input.zero == 0,
          "a transposed convolution's input cannot have a zero point");
  if (largest <= LinearLayer::largestNarrowWeight)
    layer->setAttr("narrow_weight", b.ops.getUnitAttr());
  layer->removeAttr(nn::NNDialect::saturatesAttribute);
}

static void expandOp(Operation *op, mlir::IRRewriter &rewriter) {
  rewriter.setInsertionPoint(op);
  nn::Builder b(rewriter, op->getLoc());
  if (auto quantize = dyn_cast<nn::QuantizeOp>(op))
    return rewriter.replaceOp(op, expand(quantize, b));
  if (op->getNumOperands() == 0 || !nn::isQuantized(op->getOperand(0)))
    return;
  nn::Grid input = nn::gridOf(op->getOperand(0));
  if (auto dequantize = dyn_cast<nn::DequantizeOp>(op)) {
    // Each map gets a copy to fuse with, and so reads the bytes itself.
    for (mlir::OpOperand &use : llvm::make_early_inc_range(op->getUses()))
      if (isa<nn::MapOp, nn::QuantizeOp>(use.getOwner()) && !op->hasOneUse())
        use.assign(expand(dequantize, b));
    rewriter.replaceOp(op, expand(dequantize, b));
  } else if (auto layer = dyn_cast<nn::LinearOp>(op)) {
    expand(layer, b);
  } else if (isa<nn::MatmulOp>(op) && nn::isQuantized(op->getOperand(1))) {
    setReal(op, "input_zero", input.zero);
    setReal(op, "output_scale", double{input.scale} * nn::gridOf(op->getOperand(1)).scale);
  } else if (isa<nn::AvgPoolOp>(op) && nn::isQuantized(op->getResult(0))) {
    nn::Grid output = nn::gridOf(op->getResult(0));
    setReal(op, "input_zero", input.zero);
    setReal(op, "output_scale", double{input.scale} / output.scale);
    setReal(op, "output_zero", output.zero);
  }
}

namespace {
struct ExpandQuantizationPass : impl::ExpandQuantizationPassBase<ExpandQuantizationPass> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    mlir::IRRewriter rewriter(&getContext());
    for (Operation &op : llvm::make_early_inc_range(function.getOps()))
      if (failed(diagnoseErrors(op.getLoc(), [&] { expandOp(&op, rewriter); })))
        return signalPassFailure();

    auto keepStorage = [&](ValueRange values) {
      for (Value value : values)
        if (nn::isQuantized(value))
          value.setType(tensorType(&getContext(), typeOf(value), shapeOf(value)));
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
