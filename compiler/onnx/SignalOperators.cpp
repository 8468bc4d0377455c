// Fourier transforms, as products with a table of sines and cosines.

#include "compiler/import/Layers.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

#include <numbers>

namespace nncc::onnx {

using enum Function;
using nn::extentAlong;

/// Outputs x 2 x inputs x `parts`: what the real and any imaginary part of each input add to those
/// of each output, in a transform of that length.
static Value fourierTable(Builder &b, const Size &length, const Size &outputs, const Size &inputs,
                          int64_t parts, bool isInverse) {
  constexpr int64_t longest = 8192;
  require(length.most() > 0 && length.most() <= longest, "its length must be from 1 to {}, got {}",
          longest, length.most());
  require(parts == 1 || parts == 2, "the last axis must have size 1 or 2, got {}", parts);
  // Whole turns come off while the numbers are still exact.
  Value steps = b.map(
      Mod, {b.mul(b.alongAxis(b.iota(outputs), 0, 4), b.alongAxis(b.iota(inputs), 2, 4)), length});
  Value turns = b.div(b.cast(steps, ElementType::F32), length);
  Value angles =
      b.mul(b.sub(turns, b.map(RoundEven, turns)), (isInverse ? 2 : -2) * std::numbers::pi);
  // The sine of half a turn is exactly 0, or the phase of a real bin would be left to chance.
  Value cosines = b.map(Cos, angles),
        sines = b.select(b.map(Equal, {turns, 0.5}), 0, b.map(Sin, angles));
  Value fromReal = b.concat({cosines, sines}, 1);
  return parts == 1 ? fromReal : b.concat({fromReal, b.concat({b.map(Neg, sines), cosines}, 1)}, 3);
}

static Size binsOf(const Size &length) { return floorDiv(length, 2) + 1; }

static Value transform(Node &node, Builder &b) {
  const int64_t given = node.opset < 20         ? node.integer("axis", 1)
                        : node.optionalInput(2) ? node.constantScalar<int64_t>(2)
                                                : -2;
  const int64_t axis = nn::resolveAxis(given, rankOf(node.input())),
                parts = nn::sizeAlong(node.input(), -1);
  require(axis < rankOf(node.input()) - 1, "the last axis holds the parts of complex numbers");
  const bool isInverse = node.flag("inverse"), isOneSided = node.flag("onesided"),
             givesReals = isInverse && isOneSided;
  Value signal = compose::moveAxis(b, node.input(), axis, -2);
  const Size size = extentAlong(signal, -2);
  const Size length =
      node.sizesFrom(1).value_or(Sizes{givesReals ? 2 * (size - 1) : size}).product();
  const Size inputs = min(size, givesReals ? binsOf(length) : length),
             outputs = isOneSided && !isInverse ? binsOf(length) : length;

  Value table = fourierTable(b, length, outputs, inputs, parts, isInverse);
  if (givesReals) {
    // Most bins stand for their mirror images too.
    Value bins = b.alongAxis(b.iota(inputs), 2, 4);
    Value isAlone = b.map(Equal, {b.map(Mod, {b.mul(bins, 2), length}), 0});
    table = b.mul(b.slice(table, 1, 0, 1), b.select(isAlone, 1, 2));
  }
  if (isInverse)
    table = b.div(table, length);
  Sizes shape = sizesOf(signal);
  Value rows = compose::flatten(b, b.slice(signal, -2, 0, inputs), shape.size() - 2);
  shape.end()[-2] = outputs;
  shape.back() = extentAlong(table, 1);
  Value result = compose::matmul(b, rows, b.transpose(compose::flatten(b, table, 2), {1, 0}));
  return compose::moveAxis(b, b.reshape(result, shape), -2, axis);
}

static Value transformFrames(Node &node, Builder &b) {
  Value signal =
      rankOf(node.input()) == 2 ? compose::unsqueeze(b, node.input(), {2}) : node.input();
  Value window = node.optionalInput(2);
  require(rankOf(signal) == 3 && (window || node.optionalInput(3)),
          "expected a batch of signals, and a window or a frame length");
  const int64_t length = window ? nn::sizeAlong(window, 0) : node.constantScalar<int64_t>(3);
  const Size bins = node.flag("onesided", true) ? binsOf(length) : length;
  Value table =
      fourierTable(b, length, bins, length, nn::sizeAlong(signal, 2), /*isInverse=*/false);
  if (window)
    table = b.mul(table, b.alongAxis(window, 2, 4));
  Value filters =
      b.reshape(b.transpose(table, {0, 1, 3, 2}), {2 * bins, extentAlong(signal, 2), length});
  Value frames = compose::convolution(b, b.transpose(signal, {0, 2, 1}), filters, nullptr,
                                      {{node.constantScalar<int64_t>(1)}, {1}, {0, 0}}, 1);
  return b.reshape(b.transpose(frames, {0, 2, 1}),
                   {extentAlong(frames, 0), extentAlong(frames, 2), bins, 2});
}

void addSignalOperators(OperatorTable &table) {
  constexpr const char *limit = "A length of at most 8,192; time and weights grow with its square";
  table.add("DFT", transform, limit);
  table.add("STFT", transformFrames, limit);
}

} // namespace nncc::onnx
