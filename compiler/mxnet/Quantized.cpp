#include "compiler/mxnet/Quantized.h"

#include "compiler/import/Quantization.h"
#include "dialects/nn/Quantization.h"

namespace nncc::mxnet {

using enum Function;
using enum ElementType;

std::optional<QuantizedRange> QuantizedRange::calibrated(Node &node, Builder &b, bool isUnsigned) {
  bool hasLow = node.has("min_calib_range"), hasHigh = node.has("max_calib_range");
  if (!hasLow || !hasHigh)
    return std::nullopt;
  return QuantizedRange{b.scalar(node.real("min_calib_range")),
                        b.scalar(node.real("max_calib_range")), isUnsigned};
}

/// Whether the integers behind `tensor` are MXNet's uint8, looking past a measured scale.
static bool holdsUnsigned(Value tensor) {
  if (auto scaled = tensor.getDefiningOp<nn::MapOp>(); scaled && scaled.getFunction() == Mul)
    tensor = scaled.getInputs()[0];
  nn::DequantizeOp op = nn::findDequantize(tensor);
  require(op, "expected an 8-bit quantized input");
  return typeOf(op.getInput()) == U8 && nn::gridOf(op.getInput()).zero == 0;
}

Value asInt32(Builder &b, Value result, Value input) {
  return b.mul(result, signedSteps / 127.0 *
                           (holdsUnsigned(input) ? unsignedSteps / 255.0 : signedSteps / 127.0));
}

QuantizedRange QuantizedRange::ofInput(Node &node, Builder &b, Value tensor, size_t first) {
  return {b.reshape(node.input(first), {}), b.reshape(node.input(first + 1), {}),
          holdsUnsigned(tensor)};
}

Value QuantizedRange::magnitude(Builder &b) const {
  return b.map(Max, {b.map(Abs, low), b.map(Abs, high)});
}

Value QuantizedRange::step(Builder &b, std::optional<float> steps) const {
  constexpr double stepOfEmptyRange = 0x1p-31;
  Value size = magnitude(b);
  return b.select(b.map(Equal, {size, 0}), stepOfEmptyRange,
                  b.div(size, steps.value_or(isUnsigned ? unsignedSteps : signedSteps)));
}

Results roundTo(Builder &b, Value real, const QuantizedRange &range, std::optional<float> steps) {
  // An int8 is kept as a uint8 around 128, which is what the kernels read.
  Value zero = b.scalar(range.isUnsigned ? 0 : 128, U8);
  Value step = range.step(b, steps);
  // A constant factor, as `asInt32` gives, moves into the step so that the layer itself can round.
  if (auto scaled = real.getDefiningOp<nn::MapOp>();
      scaled && scaled.getFunction() == Mul &&
      scaled.getInputs()[0].getDefiningOp<nn::LinearOp>() &&
      nn::getScalar(scaled.getInputs()[1]) > 0.0f && rankOf(scaled.getInputs()[1]) == 0)
    std::tie(real, step) = std::pair(scaled.getInputs()[0], b.div(step, scaled.getInputs()[1]));
  // A uint8 for values that are known to go below zero acts as a ReLU.
  bool saturates = range.isUnsigned && nn::dependsOnlyOnConstants(range.low) &&
                   nn::evaluate(range.low).values<float>()[0] < 0;
  Value integers = compose::quantize(b, real, step, zero, saturates);
  return {compose::dequantize(b, integers, range.step(b), zero), b.reshape(range.low, {1}),
          b.reshape(range.high, {1})};
}

static Value roundWeight(Builder &b, Value weight, bool perChannel) {
  Value largest =
      b.reduce(Max, b.map(Abs, weight), nn::axesFrom(perChannel ? 1 : 0, rankOf(weight)));
  // MXNet multiplies, and the largest weight lies on a tie that a division might break otherwise.
  Value factor = b.select(b.map(Equal, {largest, 0}), 1, b.div(signedSteps, largest));
  if (nn::dependsOnlyOnConstants(factor))
    factor = b.constant(nn::evaluate(factor));
  return compose::dequantize(b, b.cast(b.map(RoundEven, b.mul(weight, factor)), I8),
                             b.div(1, factor), b.scalar(0, I8));
}

Value roundLayerWeight(Builder &b, Value result, bool perChannel) {
  auto layer = result.getDefiningOp<nn::LinearOp>();
  require(layer, "only a channels-first convolution or a fully connected layer can be quantized");
  if (nn::findDequantize(layer.getWeight()))
    return result;
  Value weight = roundWeight(b, layer.getWeight(), perChannel);
  Operation *rounded = b.ops.clone(*layer);
  rounded->setOperand(1, weight);
  return rounded->getResult(0);
}

Value FloatView::resolve(size_t index, llvm::function_ref<Value(size_t)> fetch) {
  require(bindings.empty() || index < bindings.size(), "expected at least {} inputs", index + 1);
  if (!bindings.empty() && std::holds_alternative<Value>(bindings[index]))
    return std::get<Value>(bindings[index]);
  size_t position = bindings.empty() ? index : std::get<size_t>(bindings[index]);
  Value value = fetch(position);
  if (typeOf(value) == F32)
    return value;
  auto bound = [&](size_t side) {
    return b.reshape(outer.weight(rangesStart + 2 * position + side, {1}, WeightRole::State), {});
  };
  QuantizedRange range{bound(0), bound(1), typeOf(value) == U8};
  std::optional<float> steps = typeOf(value) == I32 ? std::optional(0x1p31f) : std::nullopt;
  return compose::dequantize(b, value, range.step(b, steps), b.scalar(0, typeOf(value)));
}

Value FloatView::input(size_t index) {
  return resolve(index, [&](size_t position) { return outer.input(position); });
}

Value FloatView::anyWeight(size_t index, const Shape &usualShape, WeightRole role) {
  return resolve(index,
                 [&](size_t position) { return outer.anyWeight(position, usualShape, role); });
}

std::string FloatView::inputName(size_t index) const {
  const size_t *position = bindings.empty() ? &index : std::get_if<size_t>(&bindings[index]);
  return position ? outer.inputName(*position) : outer.source.name;
}

Value FloatView::convertAs(const std::string &op) {
  const Operator *converter = OperatorTable::get().find(op);
  require(converter, "it holds a {}, which is not supported", op);
  Value result = converter->convert(*this, b)[0];
  if (&source == &outer.source)
    outer.adoptReads(*this);
  else
    requireAllRead();
  return result;
}

} // namespace nncc::mxnet
