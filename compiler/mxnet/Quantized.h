#pragma once

#include "compiler/mxnet/Operators.h"

#include <variant>

/// MXNet passes a quantized tensor as three edges: integers, a minimum and a maximum. Here the
/// first holds the floats that the integers stand for, already rounded to their grid.
namespace nncc::mxnet {

/// How many steps MXNet's oneDNN kernels divide a range's largest magnitude into.
inline constexpr float signedSteps = 127.5f, unsignedSteps = 255.5f;

struct QuantizedRange {
  /// Scalars, which may be measured at run time.
  Value low, high;
  bool isUnsigned;

  /// The node's `min_calib_range` and `max_calib_range`, if it has them.
  static std::optional<QuantizedRange> calibrated(Node &node, Builder &b, bool isUnsigned);
  /// The range at inputs `first` and `first + 1`, of `tensor`.
  static QuantizedRange ofInput(Node &node, Builder &b, Value tensor, size_t first);

  Value magnitude(Builder &b) const;
  /// What one unit stands for, if the magnitude is `steps` units, or by default as many as usual.
  Value step(Builder &b, std::optional<float> steps = {}) const;
};

/// A quantized operator's three outputs. Some round with fewer `steps` than their readers assume.
Results roundTo(Builder &b, Value real, const QuantizedRange &range,
                std::optional<float> steps = {});

/// What readers take an int32 result for, given the layer's `input`. It is as good as exact, and
/// needs no range. Its stated step assumes whole numbers of steps, and so is a little too large.
Value asInt32(Builder &b, Value result, Value input);

/// The layer that gives `result` again, with its weight rounded as MXNet does on first use, unless
/// that is quantized already.
Value roundLayerWeight(Builder &b, Value result, bool perChannel);

/// Runs a float operator's converter on some of `outer`'s inputs. One that holds integers is made
/// real by its range: the pair of inputs that is as far after `rangesStart` as it is after 0.
class FloatView final : public Node {
public:
  FloatView(Node &outer, Builder &b, const SymbolNode &source, size_t rangesStart)
      : Node(outer.symbol, source, outer.network), outer(outer), b(b), rangesStart(rangesStart) {}

  Value input(size_t index = 0) override;
  Value anyWeight(size_t index, const Shape &usualShape, WeightRole role) override;
  std::string inputName(size_t index) const override;
  Value convertAs(const std::string &op);

  /// For each of the operator's inputs, a value or one of `outer`'s inputs. If empty, they are
  /// alike.
  std::vector<std::variant<Value, size_t>> bindings;

private:
  Value resolve(size_t index, llvm::function_ref<Value(size_t)> fetch);

  Node &outer;
  Builder &b;
  size_t rangesStart;
};

} // namespace nncc::mxnet
