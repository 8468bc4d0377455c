#pragma once

#include "runtime/core/ElementType.h"

#include <cstddef>

namespace nncc::cpu {

/// Keys or values, as one query goes through them.
struct TokenRows {
  /// Writes each row's product with `query`.
  void dot(const std::byte *first, int64_t count, const float *query, float *out) const;
  /// Adds each row, times its weight, to `sums`.
  void addWeighted(const std::byte *first, int64_t count, const float *weights, float *sums) const;

  /// float32 or float16.
  ElementType type;
  /// In elements.
  int64_t step, width;
};

} // namespace nncc::cpu
