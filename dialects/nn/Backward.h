#pragma once

#include "dialects/nn/Builder.h"

namespace nncc::nn {

/// Builds a backward pass, and keeps the sum of what has reached each value of the forward one.
class Backward : public Builder {
public:
  /// `active` holds the values that depend on something whose gradient is wanted.
  Backward(mlir::OpBuilder &ops, llvm::DenseSet<Value> active)
      : Builder(ops, ops.getUnknownLoc()), active(std::move(active)) {}

  bool wants(Value value) const { return active.contains(value); }
  bool hasGradient(Value value) const { return sums.contains(value) || parts.contains(value); }

  /// Removes and returns the sum so far, or null if nothing has reached `value`.
  Value take(Value value);

  /// Adds to the gradient of `value`, if that is wanted. Where `gradient` is larger, the value was
  /// broadcast, and it is summed.
  void give(Value value, Value gradient);
  /// The same, but builds the gradient only if it is wanted.
  template <std::invocable Build>
  void give(Value value, Build build) {
    if (wants(value))
      give(value, build());
  }
  /// Adds to the positions along `axis` from `start`.
  void givePart(Value value, int64_t axis, int64_t start, Value gradient);

  /// Wants the gradient of `part`, which is new, if it wants that of `whole`.
  void follow(Value part, Value whole) {
    if (wants(whole))
      active.insert(part);
  }
  /// Computes some of the forward pass again with `build`, and passes `gradient` back through it.
  void retrace(llvm::function_ref<Value()> build, Value gradient);

  /// `gradient`, with zeros around it along `axis` to make up `size`.
  Value surround(Value gradient, int64_t axis, int64_t start, int64_t size);

private:
  struct Part {
    int64_t axis, start;
    Value gradient;
  };
  /// Joins parts that lie in order along one axis, with zeros in the gaps.
  Value join(ArrayRef<Part> row, int64_t size);

  llvm::DenseSet<Value> active;
  llvm::DenseMap<Value, Value> sums;
  /// They wait, so that the gradients of a split become one concatenation.
  llvm::DenseMap<Value, std::vector<Part>> parts;
};

} // namespace nncc::nn
