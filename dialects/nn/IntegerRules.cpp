// How each op works on quantized tensors: the methods of `IntegerOp`.

#include "dialects/nn/Builder.h"
#include "dialects/nn/Quantization.h"

#include <numeric>

namespace nncc::nn {

using enum Function;

Value cloneOn(Operation *op, Builder &builder, ValueRange operands, Value like) {
  Operation *copy = builder.ops.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(withElementsOf(op->getResult(0), like));
  return copy->getResult(0);
}

static Value floats(Builder &b, const std::vector<float> &values) {
  return b.constant(Array::of(ElementType::F32, {std::ssize(values)}, values));
}

static void setReal(Operation *op, StringRef name, double value) {
  op->setAttr(name, mlir::Builder(op).getF32FloatAttr(value));
}

IntegerRole ReshapeOp::getIntegerRole() { return IntegerRole::Rearranges; }
IntegerRole TransposeOp::getIntegerRole() { return IntegerRole::Rearranges; }
IntegerRole ConcatOp::getIntegerRole() { return IntegerRole::Joins; }
IntegerRole MaxPoolOp::getIntegerRole() { return IntegerRole::Selects; }

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

IntegerRole QuantizeOp::getIntegerRole() { return IntegerRole::Converts; }

Value QuantizeOp::expandQuantization(Builder &b) {
  Grid grid = gridOf(*this);
  Program program;
  Program::Argument value =
      program.append(RoundEven, {program.append(Div, {{}, program.addLiteral(grid.scale)})});
  if (grid.zero != 0)
    program.append(Add, {value, program.addLiteral(grid.zero)});
  Value result = b.kernel<MapOp>(getInput(), b.attribute("program", program), typeOf(*this));
  // Its readers have yet to be expanded.
  result.setType(getType());
  return result;
}

static Value dequantizeByGrid(Builder &b, Value integers) {
  Grid grid = gridOf(integers);
  Program program;
  Program::Argument value;
  if (grid.zero != 0)
    value = program.append(Sub, {value, program.addLiteral(grid.zero)});
  program.append(Mul, {value, program.addLiteral(grid.scale)});
  return b.kernel<MapOp>(integers, b.attribute("program", program));
}

static Value dequantizeAlongAxis(Builder &b, Value integers) {
  Grids grids = gridsOf(integers);
  std::vector<float> scales, zeros;
  for (Grid grid : grids.each) {
    scales.push_back(grid.scale);
    zeros.push_back(grid.zero);
  }
  auto along = [&](const std::vector<float> &values) {
    return b.alongAxis(floats(b, values), *grids.axis, rankOf(integers));
  };
  Value cast = b.cast(integers, ElementType::F32);
  Value centred = b.sub(cast, along(zeros));
  return b.mul(centred, along(scales));
}

IntegerRole DequantizeOp::getIntegerRole() { return IntegerRole::Converts; }

Value DequantizeOp::expandQuantization(Builder &b) {
  auto dequantize = gridsOf(getInput()).axis ? dequantizeAlongAxis : dequantizeByGrid;
  // Each map gets a copy to fuse with, and so reads the bytes itself.
  for (mlir::OpOperand &use : llvm::make_early_inc_range(getResult().getUses()))
    if (isa<MapOp, QuantizeOp>(use.getOwner()) && !getResult().hasOneUse())
      use.assign(dequantize(b, getInput()));
  return dequantize(b, getInput());
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// Floats stand for themselves.
static Grid gridOrIdentity(Value tensor) {
  return tensor && isQuantized(tensor) ? gridOf(tensor) : Grid{1, 0};
}

/// Whether rounding to the result's type would undo whatever the activation does.
static bool isImpliedBySaturation(const Program &activation, Value result) {
  auto [low, high] = limitsOf(result);
  float halfStep = gridOf(result).scale / 2;
  const auto &[function, arguments] = activation.instructions[0];
  auto literal = [&](size_t index) { return activation.literals[arguments[index].index]; };
  if (function == Relu)
    return low == 0;
  return function == Clip && literal(1) < low + halfStep && literal(2) > high - halfStep;
}

/// Gives the layer its result's grid if an activation comes before that. Returns the grid that is
/// left to fold into the multipliers and shifts.
static Grid placeOutputGrid(LinearOp layer) {
  Grid output = gridOrIdentity(layer.getResult());
  ProgramAttr activation = layer.getActivationAttr();
  if (!activation || !isQuantized(layer.getResult()))
    return output;
  if (isImpliedBySaturation(activation.getValue(), layer.getResult())) {
    layer.setActivationAttr(nullptr);
    return output;
  }
  setReal(layer, "output_scale", 1.0 / output.scale);
  setReal(layer, "output_zero", output.zero);
  return {1, 0};
}

/// Makes the bias a row of multipliers and a row of shifts, with all zero points folded in.
static void expandLayer(LinearOp layer, Builder &b) {
  Value weight = layer.getWeight(), residual = layer.getResidual();
  require(isQuantized(weight) && dependsOnlyOnConstants(weight) &&
              gridsOf(weight).axis.value_or(0) == 0,
          "an int8 layer needs a constant weight, quantized as a whole or by output channel");
  const Grid input = gridOf(layer.getInput()), added = gridOrIdentity(residual),
             output = placeOutputGrid(layer);

  const Array integers = evaluate(weight);
  const Grids grids = gridsOf(weight);
  const std::span all(static_cast<const int8_t *>(integers.data), integers.elements());
  const int64_t filters = integers.shape[0], length = std::ssize(all) / filters;
  std::vector<float> multipliers, shifts;
  for (int64_t filter = 0; filter < filters; ++filter) {
    Grid grid = grids.each[grids.axis ? filter : 0];
    require(grid.zero == 0, "an int8 weight cannot have a zero point");
    std::span own = all.subspan(filter * length, length);
    int64_t sum = std::accumulate(own.begin(), own.end(), int64_t{0});
    double multiplier = multipliers.emplace_back(double{input.scale} * grid.scale / output.scale);
    shifts.push_back(output.zero - multiplier * input.zero * sum -
                     double{added.scale} * added.zero / output.scale);
  }
  Value shifted = b.add(b.div(layer.getBias(), output.scale), floats(b, shifts));
  layer.getBiasMutable().assign(
      b.reshape(b.concat({floats(b, multipliers), shifted}, 0), {2, filters}));

  if (residual)
    setReal(layer, "residual_scale", double{added.scale} / output.scale);
  if (llvm::all_of(
          all, [](int8_t value) { return std::abs(value) <= LinearLayer::largestNarrowWeight; }))
    layer->setAttr("narrow_weight", b.ops.getUnitAttr());
  layer->removeAttr(NNDialect::saturatesAttribute);
}

IntegerRole DenseOp::getIntegerRole() { return IntegerRole::Multiplies; }

Value DenseOp::expandQuantization(Builder &b) {
  expandLayer(*this, b);
  return nullptr;
}

IntegerRole ConvOp::getIntegerRole() { return IntegerRole::Multiplies; }

Value ConvOp::expandQuantization(Builder &b) {
  expandLayer(*this, b);
  if (int64_t zero = gridOf(getInput()).zero)
    setReal(*this, "pad_value", zero);
  return nullptr;
}

IntegerRole ConvTransposeOp::getIntegerRole() { return IntegerRole::Multiplies; }

/// Its outputs see different parts of its weight, so no shift for each channel could make up for
/// one.
bool ConvTransposeOp::takesZeroPoint() { return false; }

Value ConvTransposeOp::expandQuantization(Builder &b) {
  require(gridOf(getInput()).zero == 0,
          "a transposed convolution's input cannot have a zero point");
  expandLayer(*this, b);
  return nullptr;
}

IntegerRole MatmulOp::getIntegerRole() { return IntegerRole::Multiplies; }

Value MatmulOp::expandQuantization(Builder &) {
  if (isQuantized(getRhs())) {
    setReal(*this, "input_zero", gridOf(getLhs()).zero);
    setReal(*this, "output_scale", double{gridOf(getLhs()).scale} * gridOf(getRhs()).scale);
  }
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Means
//===----------------------------------------------------------------------===//

IntegerRole AvgPoolOp::getIntegerRole() { return IntegerRole::Averages; }

Value AvgPoolOp::expandQuantization(Builder &) {
  if (isQuantized(getResult())) {
    const Grid input = gridOf(getInput()), output = gridOf(getResult());
    setReal(*this, "input_zero", input.zero);
    setReal(*this, "output_scale", double{input.scale} / output.scale);
    setReal(*this, "output_zero", output.zero);
  }
  return nullptr;
}

IntegerRole ReduceOp::getIntegerRole() {
  const int64_t rank = rankOf(getInput());
  bool isOverImage = rank >= 3 && rank <= 5 && getAxes() == ArrayRef(axesFrom(2, rank));
  bool isImageMean = getAverage() && isOverImage && sizesOf(getInput()).from(2).isFixed() &&
                     plannedElementsOf(getInput()) > 0;
  return isImageMean ? IntegerRole::Averages : IntegerRole::None;
}

/// An average pool with the whole image for its window.
Value ReduceOp::buildOnIntegers(Builder &b, ValueRange operands, Value like) {
  Shape shape = rowMajorLayout(getInput()).shape, ones(shape.size() - 2, 1), zeros(2 * ones.size());
  Value pooled = b.kernel<AvgPoolOp>(
      operands, {b.attribute("kernel", Shape(shape.begin() + 2, shape.end())),
                 b.attribute("strides", ones), b.attribute("dilations", ones),
                 b.attribute("pads", zeros), b.attribute("counted_pads", zeros)});
  pooled.setType(withElementsOf(pooled, like));
  return pooled;
}

} // namespace nncc::nn
