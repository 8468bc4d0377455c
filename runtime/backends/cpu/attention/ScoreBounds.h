#pragma once

#include "runtime/core/Program.h"

#include <cmath>

namespace nncc::cpu {

/// What is known of one of the values of attention's program throughout a tile: it is `slope`
/// times the product, plus something from `low` to `high`.
struct ScoreBounds {
  static ScoreBounds of(const Program &program, std::span<const ScoreBounds> inputs);

  /// Otherwise it may be anything, even NaN.
  bool isKnown() const { return low <= high; }
  bool isNumber() const { return slope == 0 && low == high; }

  float slope = 0, low = NAN, high = NAN;
};

} // namespace nncc::cpu
