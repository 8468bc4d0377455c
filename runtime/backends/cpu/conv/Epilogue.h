#pragma once

#include "runtime/core/Program.h"
#include "runtime/core/Range.h"

namespace nncc::cpu::conv {

/// A layer's activation, either as bounds that kernels apply in registers or as a second pass.
class Activation {
public:
  Activation() = default;
  explicit Activation(const Program &program);

  bool clamps() const { return function == Function::Clip; }
  float low() const { return literals[0]; }
  float high() const { return literals[1]; }

  bool needsPass() const { return function != Function::Identity && !clamps(); }
  void applyTo(float *values, int64_t count) const;
  /// To some columns of rows that are `width` long.
  void applyToRows(float *values, int64_t rows, int64_t width, Range columns) const;

private:
  Function function = Function::Identity;
  std::array<float, 2> literals{};
};

/// Where sums go: output = activation(sum + bias + addend). `addend` is arranged like `output`, and
/// may be the same. Any but `output` may be null.
struct Epilogue {
  float *output;
  const float *bias = nullptr, *addend = nullptr;
  const Activation *activation = nullptr;

  /// The same, from a later filter on.
  Epilogue from(int64_t filter) const {
    return {output + filter, bias ? bias + filter : nullptr, addend ? addend + filter : nullptr,
            activation};
  }
  /// For one of several parts of a sum, whose total so far waits in `output`.
  Epilogue ofPart(bool isFirst, bool isLast) const {
    return {output, isFirst ? bias : nullptr, isFirst ? addend : output,
            isLast ? activation : nullptr};
  }
  bool clamps() const { return activation && activation->clamps(); }
  bool needsPass() const { return activation && activation->needsPass(); }
};

} // namespace nncc::cpu::conv
