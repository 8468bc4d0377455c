// Each random number is a hash of the seed and its position. Only training has a new seed in each
// run.

#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

#include "llvm/Support/xxhash.h"

#include <numbers>

namespace nncc::onnx {

using enum Function;

/// SplitMix64's finalizer.
static Value randomBits(Node &node, Builder &b, const Sizes &shape) {
  auto word = [&](uint64_t bits) { return b.valueOf(static_cast<int64_t>(bits)); };
  auto fold = [&](Value x, int shift) {
    return b.map(BitXor, {x, b.map(BitAnd, {b.map(ShiftRight, {x, 1.0 * shift}),
                                            word(~uint64_t{0} >> shift)})});
  };
  const std::string seed = node.has("seed") ? text("{}", node.real("seed")) : nodeLabel(b.location);
  Value x = b.add(b.mul(b.iota(shape.product()), word(0x9E3779B97F4A7C15)),
                  word(llvm::xxh3_64bits(seed)));
  if (node.mode.trains)
    x = b.add(x, b.mul(training::seed(b), word(0xD1342543DE82EF95)));
  x = b.mul(fold(x, 30), word(0xBF58476D1CE4E5B9));
  x = b.mul(fold(x, 27), word(0x94D049BB133111EB));
  return b.reshape(fold(x, 31), shape);
}

/// From 0 up to 1, which is left out.
static Value fractionIn(Builder &b, Value bits, int first) {
  Value field = b.map(BitAnd, {b.map(ShiftRight, {bits, 1.0 * first}), 0x1p24 - 1});
  return b.mul(b.cast(field, ElementType::F32), 0x1p-24);
}

static Value uniform(Node &node, Builder &b, const Sizes &shape) {
  const float low = node.real("low", 0), high = node.real("high", 1);
  return b.add(b.mul(fractionIn(b, randomBits(node, b, shape), 0), high - low), low);
}

/// By Box and Muller's transform.
static Value normal(Node &node, Builder &b, const Sizes &shape) {
  Value bits = randomBits(node, b, shape);
  Value radius = b.map(Sqrt, b.mul(b.map(Log, b.sub(1, fractionIn(b, bits, 0))), -2));
  Value standard = b.mul(radius, b.map(Cos, b.mul(fractionIn(b, bits, 32), 2 * std::numbers::pi)));
  return b.add(b.mul(standard, node.real("scale", 1)), node.real("mean", 0));
}

static Value multinomial(Node &node, Builder &b) {
  Value chances = compose::scan(b, Add, b.softmax(node.input(), {1}), 1);
  // The last class takes whatever rounding leaves.
  Value edges = compose::unsqueeze(b, compose::slice(b, chances, 1, 0, -1), {1});
  Value draws = fractionIn(
      b, randomBits(node, b, {nn::extentAlong(chances, 0), node.integer("sample_size", 1), 1}), 0);
  Value passed = b.cast(b.map(LessEqual, {edges, draws}), node.type("dtype", ElementType::I32));
  return compose::squeeze(b, b.reduce(Add, passed, {2}), {2});
}

void addRandomOperators(OperatorTable &table) {
  constexpr const char *repeats = "Without --train, every run gives the same numbers";
  for (auto [name, draw] : {std::pair("RandomUniform", &uniform), {"RandomNormal", &normal}}) {
    table.add(
        name,
        [draw](Node &node, Builder &b) {
          return b.cast(draw(node, b, node.integers("shape")),
                        node.type("dtype", ElementType::F32));
        },
        repeats);
    table.add(
        text("{}Like", name).c_str(),
        [draw](Node &node, Builder &b) {
          return b.cast(draw(node, b, sizesOf(node.input())),
                        node.type("dtype", typeOf(node.input())));
        },
        repeats);
  }
  // The standard's own function gives 1 with the opposite chance.
  table.add(
      "Bernoulli",
      [](Node &node, Builder &b) {
        Value draws = fractionIn(b, randomBits(node, b, sizesOf(node.input())), 0);
        return b.cast(b.map(Less, {draws, node.input()}), node.type("dtype", typeOf(node.input())));
      },
      repeats);
  table.add("Multinomial", multinomial, repeats);
}

} // namespace nncc::onnx
