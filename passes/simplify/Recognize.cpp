#include "passes/simplify/Match.h"
#include "passes/simplify/Patterns.h"

namespace nncc {

using namespace match;
using enum Function;

namespace {

/// A tree of multiplications, however it is bracketed.
struct Product {
  explicit Product(Value root) { collect(root, /*isRoot=*/true); }

  /// Whether it is `coefficient` times one factor for each matcher, in any order.
  template <typename... Matchers>
  bool is(float expected, Matchers... matchers) const {
    if (factors.size() != sizeof...(matchers) || !isClose(coefficient, expected))
      return false;
    Shape order = rowMajorOrder(factors.size());
    do {
      if (auto next = order.begin(); (matchers(factors[*next++]) && ...))
        return true;
    } while (std::ranges::next_permutation(order).found);
    return false;
  }

  float coefficient = 1;
  SmallVector<Value> factors;

private:
  void collect(Value value, bool isRoot = false) {
    Value a, b;
    float divisor = 0;
    if (std::optional<float> scalar = nn::getScalar(value)) {
      coefficient *= *scalar;
    } else if ((isRoot || value.hasOneUse()) && mul(any(a), any(b))(value)) {
      collect(a);
      collect(b);
    } else if ((isRoot || value.hasOneUse()) && map(Div, any(a), anyScalar(divisor))(value)) {
      coefficient /= divisor;
      collect(a);
    } else {
      factors.push_back(value);
    }
  }
};

template <typename... Matchers>
auto product(float coefficient, Matchers... matchers) {
  return [=](Value value) { return Product(value).is(coefficient, matchers...); };
}

} // namespace

/// The activations of the form x * gate(x).
static LogicalResult recognizeGatedActivation(nn::MapOp op, PatternRewriter &rewriter) {
  Value x;
  auto cubic = add(same(x), product(0.044715f, same(x), same(x), same(x)));
  auto cubicByHorner = add(number(1), product(0.044715f, same(x), same(x)));
  auto tanhArgument =
      either(product(0.79788456f, cubic), product(0.79788456f, same(x), cubicByHorner));

  Product whole(op);
  std::optional<Function> function;
  if (whole.is(0.5, any(x), add(number(1), map(Erf, product(0.70710678f, same(x))))))
    function = Gelu;
  else if (whole.is(0.5, any(x), add(number(1), map(Tanh, tanhArgument))))
    function = GeluTanh;
  else if (whole.is(1, any(x), map(Sigmoid, same(x))))
    function = Silu;
  else if (whole.is(1, any(x), map(HardSigmoid, same(x), number(1.0f / 6), number(0.5))) ||
           whole.is(1.0f / 6, any(x), map(Clip, add(same(x), number(3)), number(0), number(6))))
    function = HardSwish;
  else
    return failure();
  return replaceIfSameType(op, x, rewriter,
                           [&](nn::Builder &builder) { return builder.map(*function, x); });
}

static LogicalResult recognizeNormalization(nn::MapOp op, PatternRewriter &rewriter) {
  Value x;
  std::optional<Shape> axes;
  float epsilon = 0;
  auto centred = [&](auto input) { return map(Sub, input, reduction(Add, true, axes, same(x))); };
  auto variance = reduction(Add, true, axes, mul(centred(same(x)), centred(same(x))));
  auto deviation = map(Sqrt, add(variance, anyScalar(epsilon)));
  if (!either(map(Div, centred(any(x)), deviation),
              mul(centred(any(x)), map(Div, number(1), deviation)))(op) ||
      !(epsilon >= 0))
    return failure();
  return replaceIfSameType(
      op, x, rewriter, [&](nn::Builder &builder) { return builder.normalize(x, *axes, epsilon); });
}

static LogicalResult recognizeRootMeanSquare(nn::MapOp op, PatternRewriter &rewriter) {
  Value x;
  std::optional<Shape> axes;
  float epsilon = 0;
  auto squares = add(reduction(Add, true, axes, mul(same(x), same(x))), anyScalar(epsilon));
  auto inverse = either(map(Div, number(1), map(Sqrt, squares)), map(Pow, squares, number(-0.5)));
  if (!either(map(Div, any(x), map(Sqrt, squares)), mul(any(x), inverse))(op) || !(epsilon >= 0))
    return failure();
  return replaceIfSameType(op, x, rewriter, [&](nn::Builder &builder) {
    return builder.normalize(x, *axes, epsilon, /*centres=*/false);
  });
}

static LogicalResult recognizeSoftmax(nn::MapOp op, PatternRewriter &rewriter) {
  Value exponent, x;
  std::optional<Shape> axes;
  auto sum = reduction(Add, false, axes, map(Exp, same(exponent)));
  bool isLog = map(Sub, any(exponent), map(Log, sum))(op);
  if (!isLog && !map(Div, map(Exp, any(exponent)), sum)(op))
    return failure();
  // The kernel subtracts the largest element itself.
  if (!map(Sub, any(x), reduction(Max, false, axes, same(x)))(exponent))
    x = exponent;
  return replaceIfSameType(op, x, rewriter,
                           [&](nn::Builder &builder) { return builder.softmax(x, *axes, isLog); });
}

static LogicalResult recognizeClamp(nn::MapOp op, PatternRewriter &rewriter) {
  Value x;
  if (map(Max, any(x), number(0))(op))
    return replaceIfSameType(op, x, rewriter,
                             [&](nn::Builder &builder) { return builder.map(Relu, x); });

  float low = 0, high = 0;
  auto relu = [&](Value value) { return low = 0, map(Relu, any(x))(value); };
  bool isClamp = map(Min, either(map(Max, any(x), anyScalar(low)), relu), anyScalar(high))(op) ||
                 (map(Max, map(Min, any(x), anyScalar(high)), anyScalar(low))(op) && low <= high);
  if (!isClamp)
    return failure();
  return replaceIfSameType(op, x, rewriter,
                           [&](nn::Builder &builder) { return builder.map(Clip, {x, low, high}); });
}

void addRecognitionPatterns(mlir::RewritePatternSet &patterns) {
  patterns.add(recognizeClamp)
      .add(recognizeGatedActivation)
      .add(recognizeNormalization, /*benefit=*/2)
      .add(recognizeRootMeanSquare)
      .add(recognizeSoftmax);
}

} // namespace nncc
