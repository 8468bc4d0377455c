#include "runtime/backends/cpu/attention/ScoreBounds.h"

namespace nncc::cpu {

using enum Function;

static ScoreBounds number(float value) { return {0, value, value}; }
static ScoreBounds negated(ScoreBounds x) { return {-x.slope, -x.high, -x.low}; }
static ScoreBounds sum(ScoreBounds a, ScoreBounds b) {
  return {a.slope + b.slope, a.low + b.low, a.high + b.high};
}
static ScoreBounds truth(bool isSure, bool isPossible) {
  return {0, isSure ? 1.0f : 0, isPossible ? 1.0f : 0};
}

/// `function` multiplies or divides.
static ScoreBounds scaled(Function function, ScoreBounds x, ScoreBounds factor) {
  if (!factor.isNumber() || !std::isnormal(factor.low))
    return {};
  auto scale = [&](float value) { return apply(function, value, factor.low, 0.0f); };
  return {scale(x.slope), scale(factor.low > 0 ? x.low : x.high),
          scale(factor.low > 0 ? x.high : x.low)};
}

static ScoreBounds selected(ScoreBounds condition, ScoreBounds a, ScoreBounds b) {
  if (condition.slope == 0 && (condition.low > 0 || condition.high < 0))
    return a;
  if (condition.isNumber())
    return b;
  const bool areAlike = a.isKnown() && b.isKnown() && a.slope == b.slope;
  return areAlike ? ScoreBounds{a.slope, std::min(a.low, b.low), std::max(a.high, b.high)}
                  : ScoreBounds();
}

/// For operands that do not follow the product.
static ScoreBounds compared(Function function, ScoreBounds a, ScoreBounds b) {
  const bool areApart = a.high < b.low || b.high < a.low;
  switch (function) {
  case Less:
    return truth(a.high < b.low, a.low < b.high);
  case LessEqual:
    return truth(a.high <= b.low, a.low <= b.high);
  case Equal:
    return truth(false, !areApart);
  case NotEqual:
    return truth(areApart, true);
  case Min:
    return {0, std::min(a.low, b.low), std::min(a.high, b.high)};
  case Max:
    return {0, std::max(a.low, b.low), std::max(a.high, b.high)};
  default:
    return {};
  }
}

static ScoreBounds applied(Function function, ScoreBounds a, ScoreBounds b, ScoreBounds c) {
  if (a.isNumber() && b.isNumber() && c.isNumber())
    return number(apply(function, a.low, b.low, c.low));
  if (function == Select)
    return selected(a, b, c);
  if (!a.isKnown() || !b.isKnown())
    return {};
  switch (function) {
  case Identity:
    return a;
  case Neg:
    return negated(a);
  case Add:
    return sum(a, b);
  case Sub:
    return sum(a, negated(b));
  case Mul:
    return a.isNumber() ? scaled(Mul, b, a) : scaled(Mul, a, b);
  case Div:
    return scaled(Div, a, b);
  case Tanh:
    return {0, -1, 1};
  default:
    return a.slope == 0 && b.slope == 0 ? compared(function, a, b) : ScoreBounds();
  }
}

ScoreBounds ScoreBounds::of(const Program &program, std::span<const ScoreBounds> inputs) {
  std::array<ScoreBounds, Program::maxValues> results;
  ScoreBounds value = inputs[0];
  for (size_t i = 0; const auto &[function, arguments] : program.instructions) {
    std::array operands = {number(0), number(0), number(0)};
    std::ranges::transform(arguments, operands.begin(), [&](Program::Argument argument) {
      return argument.kind == Program::Argument::Input ? inputs[argument.index]
             : argument.kind == Program::Argument::Result
                 ? results[argument.index]
                 : number(program.literals[argument.index]);
    });
    results[i++] = value = applied(function, operands[0], operands[1], operands[2]);
  }
  return value;
}

} // namespace nncc::cpu
