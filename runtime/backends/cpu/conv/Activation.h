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

} // namespace nncc::cpu::conv
