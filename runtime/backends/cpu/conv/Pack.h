#pragma once

#include "runtime/backends/cpu/conv/Sweep.h"
#include "runtime/core/Copy.h"

namespace nncc::cpu::conv {

/// Whether a layer's weight is packed, or can be packed ahead.
inline bool isPackable(const Call &call) {
  const Layout &weight = call.inputs[LinearLayer::Weight];
  return weight.packing || (call.constantWeight && weight.isRowMajor());
}

/// `wanted`, unless the layer's weight is stored so already.
inline std::optional<Packing> repackingTo(const Packing &wanted, const Call &call) {
  const std::optional<Packing> &stored = call.inputs[LinearLayer::Weight].packing;
  return stored && arrangeAlike(*stored, wanted) ? std::nullopt : std::optional(wanted);
}

/// How many filters make a block. A weight that was packed for an older machine keeps its width, if
/// that makes tiles here too.
int64_t blockWidthOf(const Layout &weight, int64_t filters);

/// Some filters of a weight in any strides.
struct Filters {
  const float *first;
  int64_t count, filterStep, channels, channelStep;
  /// Where each tap lies.
  Dims taps;
};

/// Where each tap of a weight that is not packed lies, from the first.
Shape tapOffsetsOf(const Layout &weight);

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
