// Layers that ONNX Runtime's optimizer has merged. They are taken apart, and fused again later.

#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

using enum Function;

/// `x`, plus input `index` if the node has it.
static Value plusInput(Node &node, Builder &b, Value x, size_t index) {
  return node.optionalInput(index) ? b.add(x, node.input(index)) : x;
}

/// Over the last axis, with the scale and the shift from input `scale` on.
static Value layerNorm(Node &node, Builder &b, Value x, size_t scale) {
  Value normalized = b.normalize(x, {-1}, node.real("epsilon", 1e-12));
  return plusInput(node, b, b.mul(normalized, node.input(scale)), scale + 1);
}

static Value rootMeanSquareNorm(Builder &b, Value x, Value scale, int64_t axis, float epsilon) {
  const Shape axes = nn::axesFrom(nn::resolveAxis(axis, rankOf(x)), rankOf(x));
  return b.mul(b.normalize(x, axes, epsilon, /*centres=*/false), scale);
}

static Data embedLayerNorm(Node &node, Builder &b) {
  enum Input : uint8_t {
    Words,
    Segments,
    WordTable,
    PositionTable,
    SegmentTable,
    Scale,
    Mask = 7,
    Positions
  };
  node.ignore({"mask_index_type"});
  const Value words = node.input(Words);
  Value positions = node.optionalInput(Positions);
  Value sum = b.add(compose::gather(b, node.input(WordTable), words, 0),
                    compose::gather(b, node.input(PositionTable),
                                    positions ? positions : b.iota(nn::extentAlong(words, 1)), 0));
  if (Value segments = node.optionalInput(Segments))
    sum = b.add(sum, compose::gather(b, node.input(SegmentTable), segments, 0));
  Value mask = node.optionalInput(Mask) ? node.input(Mask) : b.full(sizesOf(words), 0);
  Value lengths = b.reduce(Add, b.cast(b.map(Equal, {mask, 1}), ElementType::I32), {1});
  return {layerNorm(node, b, sum, Scale), compose::ravel(b, lengths), sum};
}

static void addNorms(OperatorTable &table) {
  constexpr const char *noStatistics = "The statistics are not output";
  table.add(
      "SimplifiedLayerNormalization",
      [](Node &node, Builder &b) {
        node.ignore({"stash_type"});
        return rootMeanSquareNorm(b, node.input(), node.input(1), node.integer("axis", -1),
                                  node.real("epsilon", 1e-5));
      },
      noStatistics);
  table.add(
      "com.microsoft.SkipLayerNormalization",
      [](Node &node, Builder &b) {
        Value sum = b.add(plusInput(node, b, node.input(), 4), node.input(1));
        return Data{layerNorm(node, b, sum, 2), Value(), Value(), sum};
      },
      noStatistics);
  table.add(
      "com.microsoft.SkipSimplifiedLayerNormalization",
      [](Node &node, Builder &b) {
        Value sum = b.add(plusInput(node, b, node.input(), 3), node.input(1));
        return Data{rootMeanSquareNorm(b, sum, node.input(2), -1, node.real("epsilon", 1e-12)),
                    Value(), Value(), sum};
      },
      noStatistics);
  table.add("com.microsoft.EmbedLayerNormalization", embedLayerNorm);
}

/// Applies the operator that the attribute `activation` names, with these numbers as its own.
static Value activate(Node &node, Value x, const std::vector<float> &numbers) {
  const std::string name =
      node.choice("activation", {"Relu", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu",
                                 "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"});
  const std::array roles = name == "Clip"   ? std::array{"min", "max"}
                           : name == "Selu" ? std::array{"alpha", "gamma"}
                                            : std::array{"alpha", "beta"};
  Node activation = node;
  activation.attributes.clear();
  for (auto [role, number] : llvm::zip(roles, numbers))
    activation.attributes[role].floats = {number};
  return activation.convertAs(name, x)[0].tensor;
}

static Value fusedMatmul(Node &node, Builder &b) {
  auto factor = [&](size_t index, const char *batchFlag, const char *flag) {
    Value x = node.input(index);
    if (node.flag(batchFlag))
      x = compose::moveAxis(b, x, 0, -2);
    return node.flag(flag) && rankOf(x) > 1 ? compose::swapAxes(b, x, -2, -1) : x;
  };
  return b.mul(
      compose::matmul(b, factor(0, "transBatchA", "transA"), factor(1, "transBatchB", "transB")),
      node.real("alpha", 1));
}

void addFusedOperators(OperatorTable &table) {
  addNorms(table);
  for (auto [name, function] : {std::pair("com.microsoft.Gelu", Gelu),
                                {"com.microsoft.BiasGelu", Gelu},
                                {"com.microsoft.FastGelu", GeluTanh}})
    table.add(name, [function](Node &node, Builder &b) {
      return b.map(function, plusInput(node, b, node.input(), 1));
    });
  table.add("com.microsoft.QuickGelu", [](Node &node, Builder &b) {
    return b.mul(node.input(), b.map(Sigmoid, b.mul(node.input(), node.real("alpha", 1.702))));
  });
  table.add("com.microsoft.FusedMatMul", fusedMatmul);
  table.add("com.microsoft.FusedConv", [](Node &node, Builder &b) {
    Value sum = plusInput(node, b, node.convertAs("Conv", node.arguments)[0].tensor, 3);
    return node.has("activation") ? activate(node, sum, node.reals("activation_params")) : sum;
  });
  table.add("com.microsoft.FusedGemm", [](Node &node, Builder &) {
    std::vector<float> numbers;
    for (const char *name : {"activation_alpha", "activation_beta", "activation_gamma"})
      llvm::append_range(numbers, node.reals(name));
    return activate(node, node.convertAs("Gemm", node.arguments)[0].tensor, numbers);
  });
}

} // namespace nncc::onnx
