// Each operator on integers is imported as its float form between conversions.

#include "compiler/import/Quantization.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/BlockWeights.h"
#include "compiler/onnx/LayerOperators.h"
#include "compiler/onnx/Tensor.h"
#include "dialects/nn/Quantization.h"

namespace nncc::onnx {

using enum ElementType;

/// Shapes a scale or a zero point to broadcast against `tensor`.
static Value spread(Builder &b, Value parameter, Value tensor, int64_t axis, int64_t block = 0) {
  if (block > 0)
    return b.slice(compose::repeat(b, parameter, axis, block), axis, 0,
                   nn::extentAlong(tensor, axis));
  if (sizesOf(parameter).product() == 1)
    return b.reshape(parameter, {});
  return rankOf(parameter) == 1 ? b.alongAxis(parameter, axis, rankOf(tensor)) : parameter;
}

static Value zeroPoint(Node &node, Builder &b, size_t index, ElementType fallback) {
  return node.optionalInput(index) ? node.input(index) : b.scalar(0, fallback);
}

/// Input `first` as floats, by the scale and the zero point that follow it.
static Value real(Node &node, Builder &b, size_t first, int64_t axis = 1, int64_t block = 0) {
  Value integers = node.input(first), zero = zeroPoint(node, b, first + 2, typeOf(integers));
  return compose::dequantize(b, integers, spread(b, node.input(first + 1), integers, axis, block),
                             spread(b, zero, integers, axis, rankOf(zero) > 0 ? block : 0));
}

/// `value` as integers, by the scale at input `first` and the zero point after it.
static Value rounded(Node &node, Builder &b, Value value, size_t first, ElementType type,
                     int64_t axis = 1, int64_t block = 0) {
  Value zero = zeroPoint(node, b, first + 1, type);
  return compose::quantize(b, value, spread(b, node.input(first), value, axis, block),
                           spread(b, zero, value, axis, rankOf(zero) > 0 ? block : 0),
                           /*saturates=*/true);
}

/// An input of ConvInteger or MatMulInteger less its zero point, which comes two inputs later.
static Value centred(Node &node, Builder &b, size_t index, int64_t axis) {
  Value integers = node.input(index);
  return compose::dequantize(
      b, integers, b.scalar(1),
      spread(b, zeroPoint(node, b, index + 2, typeOf(integers)), integers, axis));
}

static Value convolve(Node &node, Builder &b, Value input, Value weight, Value bias) {
  return compose::convolution(b, input, weight, bias,
                              readSliding(node, input, readKernel(node, weight)),
                              node.integer("group", 1));
}

/// An int32 bias counts in the product of the two scales.
static Value realBias(Node &node, Builder &b, size_t index) {
  Value bias = node.optionalInput(index);
  return bias ? b.mul(b.cast(bias, F32),
                      b.mul(compose::ravel(b, node.input(1)), compose::ravel(b, node.input(4))))
              : bias;
}

/// Models cast these straight back to floats, and then the integers need never be stored.
static Value asIntegerSums(Builder &b, Value sums) {
  Value integers = b.cast(sums, I32);
  integers.getDefiningOp()->setAttr(nn::exactAttribute, b.ops.getUnitAttr());
  return integers;
}

static Value matmulInteger(Node &node, Builder &b) {
  Value rhs = centred(node, b, 1, -1), zero = node.optionalInput(2);
  if (!zero || nn::dependsOnlyOnConstants(zero) || sizesOf(zero).product() != 1 || rankOf(rhs) != 2)
    return asIntegerSums(b, compose::matmul(b, centred(node, b, 0, -2), rhs));
  // A zero point that is measured at run time comes off afterwards, so that the product is in int8.
  Value lhs = compose::dequantize(b, node.input(0), b.scalar(1), b.scalar(0, typeOf(zero)));
  Value columnSums = compose::ravel(b, b.reduce(Function::Add, rhs, {0}));
  return asIntegerSums(b,
                       b.sub(compose::matmul(b, lhs, rhs), b.mul(columnSums, b.cast(zero, F32))));
}

/// Inputs as MatMulIntegerToFloat has them.
static Value scaledProduct(Node &node, Builder &b) {
  const Data integers = {node.input(0), node.input(1), node.optionalInput(4),
                         node.optionalInput(5)};
  Value sums = b.cast(node.convertAs("MatMulInteger", integers)[0].tensor, F32);
  Value product = b.mul(sums, b.mul(node.input(2), node.input(3)));
  return node.optionalInput(6) ? b.add(product, node.input(6)) : product;
}

static Data dynamicQuantizeMatmul(Node &node, Builder &b) {
  using enum Function;
  auto extreme = [&](Function which) {
    Value all = b.reduce(which, node.input(), rowMajorOrder(rankOf(node.input())));
    return b.map(which, {b.reshape(all, {}), 0});
  };
  Value lowest = extreme(Min), span = b.sub(extreme(Max), lowest);
  Value scale = b.select(span, b.div(span, 255), 1);
  Value zero = b.cast(b.map(RoundEven, b.div(b.map(Neg, lowest), scale)), U8);
  return node.convertAs("com.microsoft.MatMulIntegerToFloat",
                        {compose::quantize(b, node.input(), scale, zero, /*saturates=*/true),
                         node.input(1), scale, node.input(2), zero, node.optionalInput(3),
                         node.optionalInput(4)});
}

static Data dynamicQuantizeLstm(Node &node, Builder &b) {
  // Each weight is directions x inputs x gates, with a scale for each direction or each gate too.
  auto weight = [&](size_t index, size_t scale) {
    auto spreadOut = [&](Value grid) {
      return b.reshape(b.cast(grid, F32),
                       {nn::sizeAlong(grid, 0), 1, rankOf(grid) > 1 ? nn::sizeAlong(grid, 1) : 1});
    };
    Value centred = b.sub(b.cast(node.input(index), F32), spreadOut(node.input(scale + 1)));
    return b.transpose(b.mul(centred, spreadOut(node.input(scale))), {0, 2, 1});
  };
  Data inputs = {node.input(), weight(1, 8), weight(2, 10)};
  inputs.insert(inputs.end(), node.arguments.begin() + 3, node.arguments.begin() + 8);
  return node.convertAs("LSTM", inputs);
}

static Data quantizedAttention(Node &node, Builder &b) {
  auto floats = [&](size_t index, size_t scale, size_t zero) {
    Value integers = node.input(index);
    return compose::dequantize(b, integers, spread(b, node.input(scale), integers, -1),
                               spread(b, zeroPoint(node, b, zero, typeOf(integers)), integers, -1));
  };
  return node.convertAs("com.microsoft.Attention", {floats(0, 3, 6), floats(1, 4, 7), node.input(2),
                                                    node.optionalInput(5), node.optionalInput(8)});
}

static Data quantizedEmbedding(Node &node, Builder &b) {
  // Each of the three tables and the norm's two vectors has a scale and a zero point.
  constexpr size_t first = 2, mask = 7, toScale = 6, toZero = 11;
  Data inputs = node.arguments;
  inputs.resize(mask + 1);
  for (size_t index = first; index < mask; ++index) {
    Value integers = node.optionalInput(index);
    if (!integers)
      continue;
    Value scale = b.reshape(node.input(index + toScale), {}),
          zero = b.reshape(node.input(index + toZero), {}), table;
    // As blocks of whole rows, a table stays in bytes.
    if (rankOf(integers) == 2)
      table = dequantizeMatrix(b, integers, b.broadcast(scale, {nn::sizeAlong(integers, 0), 1}),
                               zero, 1, nn::sizeAlong(integers, 1));
    inputs[index] = table ? table : compose::dequantize(b, integers, scale, zero);
  }
  return node.convertAs("com.microsoft.EmbedLayerNormalization", inputs);
}

/// What ONNX Runtime's quantizer writes when it does not write QDQ.
static void addContributedOperators(OperatorTable &table) {
  for (auto [name, function] : {std::pair("com.microsoft.QLinearAdd", Function::Add),
                                {"com.microsoft.QLinearMul", Function::Mul}})
    table.add(name, [function](Node &node, Builder &b) {
      return rounded(node, b, b.map(function, {real(node, b, 0), real(node, b, 3)}), 6,
                     typeOf(node.input()));
    });
  for (const char *name : {"Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool", "Softmax"})
    table.add(text("com.microsoft.QLinear{}", name).c_str(), [name](Node &node, Builder &b) {
      require(!node.flag("channels_last"), "channels_last is not supported");
      node.opset = node.integer("opset", node.opset);
      Value result = node.convertAs(name, real(node, b, 0))[0].tensor;
      return rounded(node, b, result, 3, typeOf(node.input()));
    });
  table.add("com.microsoft.QLinearConcat", [](Node &node, Builder &b) {
    SmallVector<Value> pieces;
    for (size_t first = 2; first < node.arguments.size(); first += 3)
      pieces.push_back(real(node, b, first));
    return rounded(node, b, b.concat(pieces, node.integer("axis")), 0, typeOf(node.input(2)));
  });
  table.add("com.microsoft.QGemm", [](Node &node, Builder &b) {
    bool flipsB = node.flag("transB");
    Value result =
        compose::matmul(b, compose::swapAxes(b, real(node, b, 0), 0, node.flag("transA")),
                        compose::swapAxes(b, real(node, b, 3, flipsB ? 0 : 1), 0, flipsB));
    if (Value bias = realBias(node, b, 6))
      result = b.add(result, bias);
    result = b.mul(result, node.real("alpha", 1));
    return node.optionalInput(7) ? rounded(node, b, result, 7, typeOf(node.input())) : result;
  });
}

static Datum quantize(Node &node, Builder &b) {
  node.ignore({"precision"});
  const bool saturates = node.flag("saturate", true);
  const int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  StoredType type =
      node.flag("output_dtype") ? storedTypeOf(node.integer("output_dtype")) : StoredType::of(U8);
  if (node.optionalInput(2))
    type = node.arguments[2].declaredType.value_or(type);
  if (type.isInt4()) {
    const double lowest = type.kind == StoredType::Signed4 ? -8 : 0;
    Value bytes = rounded(node, b, node.input(), 1, type.computedAs(), axis, block);
    return Datum::storedAs(type, b.map(Function::Clip, {bytes, lowest, lowest + 15}));
  }
  if (!type.isFloat8())
    return rounded(node, b, node.input(), 1, type.computedAs(), axis, block);
  // The zero point of a float type must be 0.
  Value scaled =
      b.div(b.cast(node.input(), F32), spread(b, node.input(1), node.input(), axis, block));
  return Datum::storedAs(type, castAs(b, scaled, type, saturates));
}

/// As in PyTorch's fake quantization, the gradient passes wherever the range has not clipped.
static Datum quantizeLinear(Node &node, Builder &b) {
  Datum result = quantize(node, b);
  if (!node.mode.trains || typeOf(node.input()) != F32 || typeOf(result.tensor) == F32)
    return result;
  const int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  const Value input = node.input(), zero = b.cast(zeroPoint(node, b, 2, F32), F32);
  Value unclipped =
      b.map(Function::RoundEven, b.div(input, spread(b, node.input(1), input, axis, block)));
  unclipped = b.add(unclipped, spread(b, zero, input, axis, rankOf(zero) > 0 ? block : 0));
  result.surrogate =
      b.select(b.map(Function::Equal, {unclipped, b.cast(result.tensor, F32)}), input, 0.0);
  return result;
}

static Value dequantizeLinear(Node &node, Builder &b) {
  require(!node.flag("output_dtype") || node.type("output_dtype") == F32,
          "output_dtype must be a float type");
  const int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  if (typeOf(node.input()) == F32)
    return b.mul(node.input(), spread(b, node.input(1), node.input(), axis, block));
  // In floats, so that no layer after it is taken for one on integers.
  if (Value surrogate = node.arguments[0].surrogate) {
    const Value zero = b.cast(zeroPoint(node, b, 2, F32), F32);
    const Value centred = b.sub(b.cast(node.input(), F32),
                                spread(b, zero, surrogate, axis, rankOf(zero) > 0 ? block : 0));
    return b.straightThrough(b.mul(centred, spread(b, node.input(1), surrogate, axis, block)),
                             surrogate);
  }
  // Scales that may train cannot be written into a coding.
  Value matrix = node.mode.hasVariables ? Value()
                                        : dequantizeMatrix(b, node.input(), node.input(1),
                                                           node.optionalInput(2), axis, block);
  return matrix ? matrix : real(node, b, 0, axis, block);
}

void addQuantizedOperators(OperatorTable &table) {
  for (const char *domain : {"", "com.microsoft."}) {
    constexpr const char *types = "No floats of fewer than 8 bits, and no integers of fewer than 4";
    table.add(text("{}QuantizeLinear", domain).c_str(), quantizeLinear, types);
    table.add(text("{}DequantizeLinear", domain).c_str(), dequantizeLinear, types);
  }
  table.add("QLinearConv", [](Node &node, Builder &b) {
    return rounded(node, b,
                   convolve(node, b, real(node, b, 0), real(node, b, 3, 0), realBias(node, b, 8)),
                   6, U8);
  });
  table.add("QLinearMatMul", [](Node &node, Builder &b) {
    return rounded(node, b, compose::matmul(b, real(node, b, 0, -2), real(node, b, 3, -1)), 6, U8);
  });
  constexpr const char *rounding = "A sum beyond 2^24 is rounded as a float32";
  table.add(
      "ConvInteger",
      [](Node &node, Builder &b) {
        return asIntegerSums(
            b, convolve(node, b, centred(node, b, 0, 1), centred(node, b, 1, 0), nullptr));
      },
      rounding);
  table.add("MatMulInteger", matmulInteger, rounding);
  addContributedOperators(table);
  table.add("com.microsoft.MatMulIntegerToFloat", scaledProduct);
  table.add("com.microsoft.DynamicQuantizeMatMul", dynamicQuantizeMatmul);
  table.add("com.microsoft.DynamicQuantizeLSTM", dynamicQuantizeLstm,
            "Computed in float, with no rounding of its inputs");
  table.add("com.microsoft.QAttention", quantizedAttention);
  table.add("com.microsoft.QEmbedLayerNormalization", quantizedEmbedding);
}

} // namespace nncc::onnx
