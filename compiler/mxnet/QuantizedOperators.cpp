// The operators that MXNet's quantization pass writes one by one.

#include "compiler/mxnet/Quantized.h"

namespace nncc::mxnet {

using enum Function;

static QuantizedRange measure(Builder &b, Value real, bool isUnsigned) {
  Shape axes = rowMajorOrder(rankOf(real));
  return {b.reshape(b.reduce(Min, real, axes), {}), b.reshape(b.reduce(Max, real, axes), {}),
          isUnsigned};
}

static QuantizedRange symmetric(Builder &b, const QuantizedRange &range) {
  Value magnitude = range.magnitude(b);
  return {b.map(Neg, magnitude), magnitude, range.isUnsigned};
}

/// The calibrated range or else the measured one, with the type that `out_type` asks for.
static QuantizedRange chooseRange(Node &node, Builder &b, Value real) {
  std::string type = node.choice("out_type", {"int8", "uint8", "auto"});
  bool isUnsigned = type == "uint8" || (type == "auto" && node.has("max_calib_range") &&
                                        node.real("min_calib_range", -1) >= 0);
  std::optional<QuantizedRange> calibrated = QuantizedRange::calibrated(node, b, isUnsigned);
  return calibrated ? *calibrated : measure(b, real, isUnsigned);
}

/// The older kernels round with one step fewer than those that read their results.
static float wholeSteps(const QuantizedRange &range) { return range.isUnsigned ? 255 : 127; }

static Results quantizeV1(Node &node, Builder &b) {
  QuantizedRange range{b.reshape(node.input(1), {}), b.reshape(node.input(2), {}),
                       node.choice("out_type", {"uint8", "int8"}) == "uint8"};
  return roundTo(b, node.input(), range.isUnsigned ? range : symmetric(b, range),
                 wholeSteps(range));
}

static Results quantizeV2(Node &node, Builder &b) {
  Value input = node.input();
  QuantizedRange range = chooseRange(node, b, b.cast(input, ElementType::F32));
  if (typeOf(input) != ElementType::F32) {
    // Integers pass through, and only gain a range.
    range.isUnsigned = typeOf(input) == ElementType::U8;
    if (!node.has("max_calib_range"))
      std::tie(range.low, range.high) =
          std::pair(b.scalar(range.isUnsigned ? 0 : -signedSteps),
                    b.scalar(range.isUnsigned ? unsignedSteps : signedSteps));
    return roundTo(b, b.mul(b.cast(input, ElementType::F32), range.step(b)), range);
  }
  return roundTo(b, input, range.isUnsigned ? range : symmetric(b, range));
}

static Results requantize(Node &node, Builder &b) {
  Value real = FloatView(node, b, node.source, 1).input();
  QuantizedRange range = symmetric(b, chooseRange(node, b, real));
  return roundTo(b, real, range, wholeSteps(range));
}

static Value weighted(Node &node, Builder &b, const char *op) {
  FloatView view(node, b, node.source, node.inputCount() / 3);
  return asInt32(b, roundLayerWeight(b, view.convertAs(op), /*perChannel=*/false), view.input());
}

/// Pooling, flattening and ReLU keep their input's range.
static Results keepingRange(Node &node, Builder &b, const char *op) {
  FloatView view(node, b, node.source, 1);
  return roundTo(b, view.convertAs(op), QuantizedRange::ofInput(node, b, view.input(), 1));
}

static Results concat(Node &node, Builder &b) {
  node.ignore({"num_args"});
  size_t count = node.inputCount() / 3;
  FloatView view(node, b, node.source, count);
  QuantizedRange whole{b.scalar(0), b.scalar(0), true};
  SmallVector<Value> pieces;
  for (size_t i = 0; i < count; ++i) {
    QuantizedRange range =
        QuantizedRange::ofInput(node, b, pieces.emplace_back(view.input(i)), count + 2 * i);
    whole = {b.map(Min, {whole.low, range.low}), b.map(Max, {whole.high, range.high}),
             whole.isUnsigned && range.isUnsigned};
  }
  return roundTo(b, b.concat(pieces, node.integer("dim", 1)), whole);
}

static Results add(Node &node, Builder &b) {
  FloatView view(node, b, node.source, 2);
  Value x = view.input(0), y = view.input(1), sum = b.add(x, y);
  bool isUnsigned = QuantizedRange::ofInput(node, b, x, 2).isUnsigned &&
                    QuantizedRange::ofInput(node, b, y, 4).isUnsigned;
  std::optional<QuantizedRange> range = QuantizedRange::calibrated(node, b, isUnsigned);
  return range ? roundTo(b, sum, *range) : Results(sum);
}

static Results quantizedBatchNorm(Node &node, Builder &b) {
  constexpr size_t operands = 5;
  std::optional<QuantizedRange> range = QuantizedRange::calibrated(node, b, false);
  require(range.has_value(), "it needs min_calib_range and max_calib_range");
  // The kernel uses gamma whatever fix_gamma says.
  SymbolNode source = node.source;
  source.attributes["fix_gamma"] = "False";
  FloatView inner(node, b, source, operands);
  Value result = inner.convertAs("BatchNorm");
  node.adoptReads(inner);
  return roundTo(b, result, *range);
}

void addQuantizedOperators(OperatorTable &table) {
  table.add("_contrib_quantize _npx_contrib_quantize", quantizeV1);
  table.add("_contrib_quantize_v2 _npx_contrib_quantize_v2", quantizeV2);
  table.add("_contrib_requantize _npx_requantize", requantize);
  table.add("_contrib_dequantize", [](Node &node, Builder &b) {
    node.choice("out_type", {"float32"});
    return FloatView(node, b, node.source, 1).input();
  });

  auto addNamed = [&](StringRef names, auto converter) {
    table.add(names, converter).outputNames = {"output", "min_output", "max_output"};
  };
  addNamed("_contrib_quantized_conv _npx_quantized_conv",
           [](Node &node, Builder &b) { return weighted(node, b, "Convolution"); });
  addNamed("_contrib_quantized_fully_connected _npx_quantized_fully_connected",
           [](Node &node, Builder &b) { return weighted(node, b, "FullyConnected"); });
  addNamed("_contrib_quantized_pooling _npx_quantized_pooling",
           [](Node &node, Builder &b) { return keepingRange(node, b, "Pooling"); });
  addNamed("_contrib_quantized_flatten _npx_quantized_flatten",
           [](Node &node, Builder &b) { return keepingRange(node, b, "Flatten"); });
  addNamed("_contrib_quantized_act _npx_quantized_act",
           [](Node &node, Builder &b) { return keepingRange(node, b, "Activation"); });
  addNamed("_npx_quantized_reshape",
           [](Node &node, Builder &b) { return keepingRange(node, b, "_npx_reshape"); });
  addNamed("_contrib_quantized_reshape",
           [](Node &node, Builder &b) { return keepingRange(node, b, "Reshape"); });
  addNamed("_contrib_quantized_transpose _npx_quantized_transpose",
           [](Node &node, Builder &b) { return keepingRange(node, b, "transpose"); });
  addNamed("_contrib_quantized_concat", concat);
  addNamed("_contrib_quantized_elemwise_add _npx_quantized_elemwise_add", add);
  addNamed("_contrib_quantized_batch_norm", quantizedBatchNorm);
}

} // namespace nncc::mxnet
