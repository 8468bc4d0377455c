// The derivatives of the scalar functions.

#include "dialects/nn/Backward.h"

#include <numbers>

namespace nncc::nn {

using enum Function;

/// The operand of a map that has the result's size, if there is just one.
static Value onlyLargeOperand(MapOp op) {
  auto large = llvm::filter_to_vector(op.getInputs(), [&](Value input) {
    return elementCount(shapeOf(input)) == elementCount(shapeOf(op));
  });
  return large.size() == 1 ? large[0] : nullptr;
}

/// Whether `value` follows by maps from the input of a normalization, which the backward pass
/// reads anyway.
static bool isFreeToRecompute(Value value) {
  while (value && value.getDefiningOp<MapOp>())
    value = onlyLargeOperand(value.getDefiningOp<MapOp>());
  return value && value.getDefiningOp<AffineOp>();
}

/// The axis that will most likely be innermost in memory.
static int64_t likelyInnermostAxis(Value value) {
  int64_t rank = rankOf(value);
  for (Operation *op = value.getDefiningOp(); op && rankOf(value) == rank;
       op = value.getDefiningOp()) {
    if (auto layer = dyn_cast<LinearOp>(op))
      return layer.getChannelAxis();
    if (!isa<KernelOp, AffineOp>(op))
      break;
    value = op->getOperand(0);
  }
  return rank > 3 ? 1 : rank - 1;
}

/// Whether `value` is a sum or a mean, perhaps scaled, as what lies under the root of a norm or a
/// standard deviation is.
static bool isScaledSum(Value value) {
  for (Operation *op; (op = value.getDefiningOp()); value = op->getOperand(0)) {
    auto map = dyn_cast<MapOp>(op);
    if (map && map.getFunction() == Mul && dependsOnlyOnConstants(op->getOperand(0)))
      return isScaledSum(op->getOperand(1));
    bool scales = map && (map.getFunction() == Mul || map.getFunction() == Div) &&
                  dependsOnlyOnConstants(op->getOperand(1));
    if (!scales && !isa<ViewOp>(op))
      return isa<ReduceOp, MomentsOp, AvgPoolOp>(op);
  }
  return false;
}

namespace {

/// One map of one function, and the gradient of its result.
class Rule {
public:
  Rule(MapOp op, Backward &b) : op(op), b(b), x(op.getInputs()[0]), y(op), dy(b.take(op)) {}

  void apply(Function function) {
    if (passesThroughMask(function))
      return;
    // A root's slope at 0 is infinite. PyTorch's norms and deviations take the subgradient 0 there.
    if (llvm::is_contained({Sqrt, Cbrt, Pow}, function) && b.wants(x) && isScaledSum(x)) {
      b.give(x, b.select(x, gradientOf(function, 0), 0.0));
      if (function == Pow)
        b.give(argument(1), [&] { return gradientOf(Pow, 1); });
      return;
    }
    for (auto [index, input] : llvm::enumerate(op.getInputs()))
      if (Value gradient = b.wants(input) ? gradientOf(function, index) : nullptr)
        b.give(input, gradient);
  }

private:
  Value argument(size_t index) { return op.getInputs()[index]; }
  Value square(Value value) { return b.mul(value, value); }
  Value ifLess(const Builder::Operand &low, const Builder::Operand &high,
               const Builder::Operand &then, const Builder::Operand &otherwise = 0.0) {
    return b.select(b.map(Less, {low, high}), then, otherwise);
  }

  /// A piecewise linear activation need only keep one bit of each result.
  bool passesThroughMask(Function function) {
    auto literal = [&](size_t index) { return getScalar(argument(index)).value_or(NAN); };
    float low = function == Clip ? literal(1) : 0, high = function == Clip ? literal(2) : INFINITY;
    float slope = function == LeakyRelu ? literal(1) : 0;
    bool isRising = low < high && slope >= 0;
    if (!llvm::is_contained({Relu, LeakyRelu, Clip}, function) || !isRising || rankOf(y) == 0 ||
        isFreeToRecompute(x))
      return false;
    mlir::NamedAttribute axis = b.attribute("axis", likelyInnermostAxis(y));
    mlir::OpBuilder forward(op->getNextNode());
    Value mask =
        Builder(forward, b.location)
            .kernel<PackMaskOp>(y, {axis, b.attribute("low", low), b.attribute("high", high)});
    b.give(x, b.kernel<ApplyMaskOp>({dy, mask}, {axis, b.attribute("slope", slope)}).getResult());
    return true;
  }

  /// Null where it is zero.
  Value gradientOf(Function function, size_t index) {
    bool isFirst = index == 0;
    switch (function) {
      // clang-format off
    case Identity: case Add: case RoundToHalf: case RoundToBfloat: return dy;
    case Neg:      return b.map(Neg, dy);
    case Sub:      return isFirst ? dy : b.map(Neg, dy);
    case Mul:      return b.mul(dy, argument(1 - index));
    case Div:      return b.div(isFirst ? dy : b.map(Neg, b.mul(dy, y)), argument(1));
    case Relu:     return ifLess(0.0, x, dy);
    case Max:      return isFirst ? ifLess(x, argument(1), 0.0, dy) : ifLess(x, argument(1), dy);
    case Min:      return isFirst ? ifLess(argument(1), x, 0.0, dy) : ifLess(argument(1), x, dy);
    case Rem:      return isFirst ? dy : b.mul(dy, b.map(Neg, b.map(Trunc, b.div(x, argument(1)))));
    case Mod:      return isFirst ? dy : b.mul(dy, b.map(Neg, b.map(Floor, b.div(x, argument(1)))));
    case Select:   return isFirst ? nullptr : index == 1 ? b.select(x, dy, 0.0) : b.select(x, 0.0, dy);
      // clang-format on
    case LeakyRelu:
      return isFirst ? ifLess(0.0, x, dy, b.mul(dy, argument(1))) : ifLess(x, 0.0, b.mul(dy, x));
    case Elu:
      return isFirst ? ifLess(0.0, x, dy, b.mul(dy, b.add(y, argument(1))))
                     : ifLess(x, 0.0, b.mul(dy, b.map(Expm1, x)));
    case Pow:
      return b.mul(dy, isFirst ? powerByBase() : b.select(x, b.mul(y, b.map(Log, x)), 0.0));
    case Clip:
      return clipGradient(index);
    case HardSigmoid:
      return ifLess(0.0, y, ifLess(y, 1, index == 2 ? dy : b.mul(dy, argument(1 - index))));
    default:
      Value slope = slopeOf(function);
      return slope ? b.mul(dy, slope) : nullptr;
    }
  }

  Value powerByBase() {
    Value exponent = argument(1);
    return b.select(exponent, b.mul(exponent, b.map(Pow, {x, b.sub(exponent, 1)})), 0.0);
  }

  Value clipGradient(size_t index) {
    Value low = argument(1), high = argument(2);
    if (index == 0)
      return ifLess(low, x, ifLess(x, high, dy));
    return index == 1 ? ifLess(low, x, 0.0, ifLess(low, high, dy))
                      : ifLess(b.map(Max, {x, low}), high, 0.0, dy);
  }

  /// The derivative of a function of one argument.
  Value slopeOf(Function function) {
    using namespace std::numbers;
    switch (function) {
      // clang-format off
    case Abs:       return b.map(Sign, x);
    case Sqrt:      return b.div(0.5, y);
    case Cbrt:      return b.div(1.0 / 3, square(y));
    case Exp:       return y;
    case Expm1:     return b.add(y, 1);
    case Log:       return b.div(1, x);
    case Log1p:     return b.div(1, b.add(x, 1));
    case Erf:       return b.mul(b.map(Exp, b.map(Neg, square(x))), 2 * inv_sqrtpi);
    case Sin:       return b.map(Cos, x);
    case Cos:       return b.map(Neg, b.map(Sin, x));
    case Tan:       return b.add(square(y), 1);
    case Asin:      return b.div(1, b.map(Sqrt, b.sub(1, square(x))));
    case Acos:      return b.div(-1, b.map(Sqrt, b.sub(1, square(x))));
    case Atan:      return b.div(1, b.add(square(x), 1));
    case Sinh:      return b.map(Cosh, x);
    case Cosh:      return b.map(Sinh, x);
    case Tanh:      return b.sub(1, square(y));
    case Asinh:     return b.div(1, b.map(Sqrt, b.add(square(x), 1)));
    case Acosh:     return b.div(1, b.map(Sqrt, b.sub(square(x), 1)));
    case Atanh:     return b.div(1, b.sub(1, square(x)));
    case Sigmoid:   return b.mul(y, b.sub(1, y));
    case Softplus:  return b.map(Sigmoid, x);
    case HardSwish: return ifLess(-3, x, ifLess(x, 3, b.add(b.mul(x, 1.0 / 3), 0.5), 1));
      // clang-format on
    case Silu:
      return gatedSlope(x, b.scalar(1));
    case GeluTanh: {
      constexpr double linear = 2 * sqrt2 * inv_sqrtpi, cubic = 0.044715 * linear;
      return gatedSlope(b.mul(x, b.add(b.mul(square(x), cubic), linear)),
                        b.add(b.mul(square(x), 3 * cubic), linear));
    }
    case Gelu: {
      Value density = b.mul(b.map(Exp, b.mul(square(x), -0.5)), inv_sqrtpi / sqrt2);
      return b.add(b.add(b.mul(b.map(Erf, b.mul(x, 1 / sqrt2)), 0.5), 0.5), b.mul(x, density));
    }
    default: // Roundings, signs and comparisons are flat.
      return nullptr;
    }
  }

  /// The derivative of x * sigmoid(inner).
  Value gatedSlope(Value inner, Value innerSlope) {
    Value gate = b.map(Sigmoid, inner);
    return b.mul(gate, b.add(b.mul(b.mul(x, innerSlope), b.sub(1, gate)), 1));
  }

  MapOp op;
  Backward &b;
  Value x, y, dy;
};

} // namespace

void MapOp::differentiate(Backward &b) {
  require(getFunction().has_value(), "only a map of one function has a gradient");
  Rule(*this, b).apply(*getFunction());
}

} // namespace nncc::nn
