#pragma once

#include "runtime/backends/cpu/conv/Sweep.h"

namespace nncc::cpu::conv {

/// Some filters of a weight in any strides.
struct Filters {
  const float *first;
  int64_t count, filterStep, channels, channelStep;
  /// Where each tap lies.
  Dims taps;
};

/// Writes `filters` as taps x channels x `width`. Zeros complete the last vector of filters, and
/// `width` must leave room for them.
void packFilters(const Filters &filters, float *packed, int64_t width);

/// Rows that lie `step` apart.
template <typename T>
struct Rows {
  T *first;
  int64_t step;
};

/// Copies `count` rows of `width` floats, which lie `spacing` apart in `from`. If that is null, it
/// writes zeros.
void copyRows(Rows<const float> from, int64_t spacing, Rows<float> to, int64_t count,
              int64_t width);

} // namespace nncc::cpu::conv
