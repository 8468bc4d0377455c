#include "compiler/import/Quantity.h"

#include <cmath>

namespace nncc {

using enum Function;

static constexpr Interval everything{-INFINITY, INFINITY};

static bool liesWithin(Interval inner, Interval outer) {
  return inner.least >= outer.least && inner.most <= outer.most;
}

/// Whether a float holds each whole number in it.
static bool fitsFloat(Interval range) { return liesWithin(range, {-0x1p24, 0x1p24}); }

Quantity Quantity::anyOf(ElementType type) {
  if (type == ElementType::Bool)
    return {{0, 1}};
  const double values = std::exp2(8 * sizeOf(type));
  if (type == ElementType::I8 || type == ElementType::I16)
    return {{-values / 2, values / 2 - 1}};
  if (type == ElementType::U8 || type == ElementType::U16)
    return {{0, values - 1}};
  // Four bytes hold more than any size should be planned for.
  return {{type == ElementType::U32 ? 0 : -INFINITY, INFINITY}};
}

Quantity Quantity::of(double value) {
  if (std::isnan(value))
    return {everything};
  for (int64_t divisor = 1; divisor <= 1024 && std::abs(value) < 0x1p40; divisor *= 2)
    if (const double scaled = value * divisor; scaled == std::trunc(scaled))
      return {{value, value}, static_cast<int64_t>(scaled), divisor};
  return {{value, value}};
}

Quantity Quantity::as(ElementType type) const {
  if (type == ElementType::F32) {
    const Interval rounded{static_cast<float>(range.least), static_cast<float>(range.most)};
    return exact && fitsFloat(exact->bounds()) && fitsFloat(divisor.bounds()) ? *this
                                                                              : Quantity{rounded};
  }
  const Quantity whole = follow(Trunc, {this, 1}, /*onFloats=*/true);
  return liesWithin(whole.range, anyOf(type).range) ? whole : anyOf(type);
}

Quantity either(const Quantity &a, const Quantity &b) {
  if (a.exact && a.exact == b.exact && a.divisor == b.divisor)
    return a;
  return {{std::min(a.range.least, b.range.least), std::max(a.range.most, b.range.most)}};
}

/// For a function that is monotonic in each operand.
static Interval atCorners(Interval a, Interval b, auto function) {
  Interval range{INFINITY, -INFINITY};
  for (double x : {a.least, a.most})
    for (double y : {b.least, b.most}) {
      const double value = function(x, y);
      if (std::isnan(value))
        return everything;
      range = {std::min(range.least, value), std::max(range.most, value)};
    }
  return range;
}

static Interval rangeOf(Function function, Interval a, Interval b, bool onFloats) {
  switch (function) {
  case Identity:
    return a;
  case Neg:
    return {-a.most, -a.least};
  case Abs:
    return {std::max({a.least, -a.most, 0.0}), std::max(-a.least, a.most)};
  case Floor:
    return {std::floor(a.least), std::floor(a.most)};
  case Ceil:
    return {std::ceil(a.least), std::ceil(a.most)};
  case Trunc:
    return {std::trunc(a.least), std::trunc(a.most)};
  case RoundEven:
  case RoundAway:
    return {std::floor(a.least), std::ceil(a.most)};
  case Relu:
    return {std::max(a.least, 0.0), std::max(a.most, 0.0)};
  case Exp:
  case Softplus:
    return {0, INFINITY};
  case Sigmoid:
  case Equal:
  case NotEqual:
  case Less:
  case LessEqual:
    return {0, 1};
  case Add:
    return atCorners(a, b, std::plus());
  case Sub:
    return atCorners(a, b, std::minus());
  case Mul:
    return atCorners(a, b, [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; });
  case Div:
    if (b.least <= 0 && b.most >= 0)
      return everything;
    return atCorners(a, b,
                     [&](double x, double y) { return onFloats ? x / y : std::trunc(x / y); });
  case Min:
    return {std::min(a.least, b.least), std::min(a.most, b.most)};
  case Max:
    return {std::max(a.least, b.least), std::max(a.most, b.most)};
  case Mod:
    return b.least > 0 ? Interval{0, b.most - !onFloats} : everything;
  default:
    return everything;
  }
}

static Size truncatedQuotient(const Size &a, const Size &b) {
  return floorDiv(max(a, 0), b) - floorDiv(max(-a, 0), b);
}

/// `b` is positive wherever the model works.
static std::optional<Size> divide(Function function, const Size &a, const Size &b) {
  if (b == 0 || !isAtMost(0, b))
    return std::nullopt;
  if (function == Mod)
    return a - floorDiv(a, b) * b;
  const Size quotient = a.exactQuotient(b).value_or(truncatedQuotient(a, b));
  return function == Rem ? a - quotient * b : quotient;
}

static std::optional<Size> followWhole(Function function, const Size &a, const Size &b) {
  switch (function) {
  case Neg:
    return -a;
  case Abs:
    return max(a, -a);
  case Relu:
    return max(a, 0);
  case Add:
    return a + b;
  case Sub:
    return a - b;
  case Mul:
    return a * b;
  case Div:
  case Mod:
  case Rem:
    return divide(function, a, b);
  case Min:
    return min(a, b);
  case Max:
    return max(a, b);
  case Less:
    return indicateLess(a, b);
  case LessEqual:
    return indicateLess(a, b + 1);
  case NotEqual:
    return indicateLess(a, b) + indicateLess(b, a);
  case Equal:
    return 1 - indicateLess(a, b) - indicateLess(b, a);
  default:
    return std::nullopt;
  }
}

/// Whether a float holds it with no rounding.
static bool isDyadic(const Quantity &x) {
  return x.divisor.isFixed() && std::has_single_bit(static_cast<uint64_t>(x.divisor.fixed()));
}

static Quantity fraction(Interval range, const Size &dividend, const Size &divisor) {
  const std::optional<Size> whole = dividend.exactQuotient(divisor);
  return whole ? Quantity::of(*whole) : Quantity{range, dividend, divisor};
}

/// One rounding of a quotient never carries it past a whole number, but two might.
static Quantity followExactly(Function function, const Quantity &a, const Quantity &b,
                              bool onFloats, Interval range) {
  if (function == Identity)
    return a;
  if (function == Floor)
    return Quantity::of(floorDiv(*a.exact, a.divisor));
  if (function == Ceil)
    return Quantity::of(ceilDiv(*a.exact, a.divisor));
  if (function == Trunc)
    return a.isWhole() ? a : Quantity::of(truncatedQuotient(*a.exact, a.divisor));
  if (onFloats && isDyadic(a) && isDyadic(b)) {
    const Size left = *a.exact * b.divisor, right = *b.exact * a.divisor;
    if (function == Div)
      return isAtMost(1, right) ? fraction(range, left, right) : Quantity{range};
    if (function == Mul)
      return fraction(range, *a.exact * *b.exact, a.divisor * b.divisor);
    if (function == Add || function == Sub)
      return fraction(range, *followWhole(function, left, right), a.divisor * b.divisor);
  }
  const std::optional<Size> whole =
      a.isWhole() && b.isWhole() ? followWhole(function, *a.exact, *b.exact) : std::nullopt;
  return whole ? Quantity::of(*whole) : Quantity{range};
}

static Quantity choose(const Quantity &condition, const Quantity &a, const Quantity &b) {
  if (condition.isWhole() && condition.exact->isFixed())
    return *condition.exact != 0 ? a : b;
  Quantity result = either(a, b);
  if (condition.isWhole() && liesWithin(condition.range, {0, 1}) && a.isWhole() && b.isWhole())
    result.exact = *b.exact + *condition.exact * (*a.exact - *b.exact);
  return result;
}

Quantity follow(Function function, std::span<const Quantity> operands, bool onFloats) {
  const Quantity &a = operands.front(), &b = operands.back();
  if (function == Clip)
    return follow(Min, std::array{follow(Max, operands.first(2), onFloats), b}, onFloats);
  const Interval range = rangeOf(function, a.range, b.range, onFloats);
  try {
    if (function == Select)
      return choose(a, operands[1], b);
    return a.exact && b.exact ? followExactly(function, a, b, onFloats, range) : Quantity{range};
  } catch (const Error &) {
    // The formula has overflowed or grown too large. A run can still compute the value.
    return {range};
  }
}

} // namespace nncc
