#pragma once

#include "passes/Passes.h"

namespace nncc {

/// The samples of a function's batch, which is the first axis of its first argument.
class Batch {
public:
  /// Null unless there are several, and no call mixes them or treats them differently.
  static std::unique_ptr<Batch> of(FuncOp function);
  virtual ~Batch() = default;

  /// As it would be for `count` samples.
  virtual Call callFor(plan::CallOp op, int64_t count) const = 0;
  /// Retypes the function for `count` samples. This object is then spent.
  void shrinkTo(int64_t count);

  FuncOp function;
  /// The most that a run has.
  int64_t size = 1;

protected:
  explicit Batch(FuncOp function) : function(function) {}
  ValueRange results() const { return FuncOp(function).front().getTerminator()->getOperands(); }

private:
  /// Follows them through the function's buffers.
  virtual bool areIndependent() = 0;
  virtual bool hasSamples(Value buffer) const = 0;
  virtual void retype(int64_t count) = 0;
};

/// Where no size varies, samples are found by their strides.
std::unique_ptr<Batch> fixedBatchOf(FuncOp function);
/// Otherwise their number must be a symbol.
std::unique_ptr<Batch> symbolicBatchOf(FuncOp function);

} // namespace nncc
