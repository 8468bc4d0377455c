#pragma once

#include "dialects/nn/Builder.h"
#include "passes/Passes.h"

/// Small combinators for matching trees of single-function maps. A matcher is a callable from
/// `Value` to `bool`.
namespace nncc::match {

/// Matches anything, and remembers it.
inline auto any(Value &slot) {
  return [&slot](Value value) { return slot = value, true; };
}

/// Matches what `slot` holds by then.
inline auto same(const Value &slot) {
  return [&slot](Value value) { return value == slot; };
}

inline auto anyScalar(float &slot) {
  return [&slot](Value value) {
    std::optional<float> scalar = nn::getScalar(value);
    slot = scalar.value_or(0);
    return scalar.has_value();
  };
}

/// Up to the rounding of a constant written with six or seven digits.
inline bool isClose(float actual, float expected) {
  return std::abs(actual - expected) <= 1e-6f * std::abs(expected);
}

inline auto number(float expected) {
  return [expected](Value value) {
    std::optional<float> scalar = nn::getScalar(value);
    return scalar && isClose(*scalar, expected);
  };
}

template <typename... Matchers>
auto either(Matchers... matchers) {
  return [=](Value value) { return (matchers(value) || ...); };
}

/// Matches `function` of the operands, trying both orders if it commutes.
template <typename... Matchers>
auto map(Function function, Matchers... operands) {
  return [=](Value value) {
    auto op = value.getDefiningOp<nn::MapOp>();
    if (!op || op.getFunction() != function || typeOf(value) != ElementType::F32)
      return false;
    auto matchAll = [&](auto input) { return (operands(*input++) && ...); };
    bool commutes =
        llvm::is_contained({Function::Add, Function::Mul, Function::Min, Function::Max}, function);
    return matchAll(op.getInputs().begin()) ||
           (commutes && matchAll(llvm::reverse(op.getInputs()).begin()));
  };
}

inline auto add(auto a, auto b) { return map(Function::Add, a, b); }
inline auto mul(auto a, auto b) { return map(Function::Mul, a, b); }

/// Matches a reduction of what `input` matches, and remembers or compares its axes.
auto reduction(Function combiner, bool isAverage, std::optional<Shape> &axes, auto input) {
  return [=, &axes](Value value) {
    auto op = value.getDefiningOp<nn::ReduceOp>();
    if (!op || op.getCombiner() != combiner || op.getAverage() != isAverage ||
        !input(op.getInput()))
      return false;
    if (!axes)
      axes = op.getAxes();
    return op.getAxes() == ArrayRef(*axes);
  };
}

/// The element of a constant of any type whose elements are all the same, or of its broadcast.
inline std::optional<double> repeatedElementOf(Value value) {
  auto broadcast = value.getDefiningOp<nn::BroadcastOp>();
  auto constant = (broadcast ? broadcast.getInput() : value).getDefiningOp<nn::ConstantOp>();
  auto splat = constant ? dyn_cast<mlir::SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!splat || splat.empty())
    return std::nullopt;
  const Array one = nn::toArray(splat.resizeSplat(splat.getType().clone(ArrayRef<int64_t>())));
  return load<double>(one.type, one.data, 0);
}

inline bool isZeros(Value value) { return repeatedElementOf(value) == 0.0; }

/// Replaces `op`, unless the replacement has another shape, as it has if a constant that it leaves
/// out had broadcast the result.
inline LogicalResult replaceIfSameType(Operation *op, Value like, PatternRewriter &rewriter,
                                       llvm::function_ref<Value(nn::Builder &)> build) {
  if (like.getType() != op->getResult(0).getType())
    return failure();
  nn::Builder builder(rewriter, op->getLoc());
  rewriter.replaceOp(op, build(builder));
  return success();
}

} // namespace nncc::match
