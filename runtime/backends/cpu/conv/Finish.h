#pragma once

#include "runtime/backends/cpu/conv/Activation.h"
#include "runtime/kernels/Linear.h"

#include <cmath>

namespace nncc::cpu::conv {

/// What becomes of a layer's sums, in float or in int8, while they are still in registers:
/// output = clamp((sum * multiplier + shift) * scale + zero + residual * residualScale).
struct Finish {
  /// Plain float sums, added to `shifts` and `residual` unless those are null.
  static Finish ofSums(float *output, const float *residual = nullptr) {
    return {.output = output, .residual = residual};
  }
  /// A layer's constants. Its activation is left out unless it clamps.
  static Finish of(const Call &call, const LinearLayer &layer);
  /// Whether the bias, any residual and any int8 activation are as the kernels need them.
  static bool suits(const Call &call, const LinearLayer &layer);

  Finish boundTo(const Buffers &buffers) const {
    Finish bound = *this;
    bound.output = buffers.outputs[0];
    if (buffers.inputs.size() > LinearLayer::Residual)
      bound.residual = buffers.inputs[LinearLayer::Residual];
    bound.multipliers = shiftsAt > 0 ? buffers.input(LinearLayer::Bias) : nullptr;
    bound.shifts = buffers.input(LinearLayer::Bias) + shiftsAt;
    return bound;
  }

  /// For one of several parts of a float sum, whose total so far waits in `output`.
  Finish ofPart(bool isFirst, bool isLast) const {
    Finish part = *this;
    if (!isFirst) {
      part.shifts = nullptr;
      part.residual = output;
    }
    if (!isLast) {
      part.low = -INFINITY;
      part.high = INFINITY;
    }
    return part;
  }

  void *output = nullptr;
  /// It is arranged like `output`, and may be the same.
  const void *residual = nullptr;
  /// One for each filter. Float layers have no multipliers.
  const float *multipliers = nullptr, *shifts = nullptr;
  int64_t shiftsAt = 0;
  bool writesBytes = false, addsBytes = false;
  float scale = 1, zero = 0, residualScale = 1, low = -INFINITY, high = INFINITY;
};

} // namespace nncc::cpu::conv
