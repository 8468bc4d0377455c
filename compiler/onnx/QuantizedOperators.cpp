// Each operator on integers is imported as its float form between conversions.

#include "compiler/import/Quantization.h"
#include "compiler/import/Tensors.h"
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
      Data arguments = std::exchange(node.arguments, real(node, b, 0));
      Value result = OperatorTable::get().operators.at(name).convert(node, b)[0].tensor;
      node.arguments = arguments;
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

static Datum quantizeLinear(Node &node, Builder &b) {
  node.ignore({"precision"});
  const bool saturates = node.flag("saturate", true);
  const int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  StoredType type =
      node.flag("output_dtype") ? storedTypeOf(node.integer("output_dtype")) : StoredType::of(U8);
  if (node.optionalInput(2))
    type = node.arguments[2].floatType.value_or(type);
  if (!type.isFloat8())
    return rounded(node, b, node.input(), 1, type.computedAs(), axis, block);
  // The zero point of a float type must be 0.
  Value scaled =
      b.div(b.cast(node.input(), F32), spread(b, node.input(1), node.input(), axis, block));
  return Datum::storedAs(type, castAs(b, scaled, type, saturates));
}

static Value dequantizeLinear(Node &node, Builder &b) {
  require(!node.flag("output_dtype") || node.type("output_dtype") == F32,
          "output_dtype must be a float type");
  const int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  if (typeOf(node.input()) == F32)
    return b.mul(node.input(), spread(b, node.input(1), node.input(), axis, block));
  return real(node, b, 0, axis, block);
}

void addQuantizedOperators(OperatorTable &table) {
  for (const char *domain : {"", "com.microsoft."}) {
    constexpr const char *types = "No type of fewer than 8 bits";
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
}

} // namespace nncc::onnx
