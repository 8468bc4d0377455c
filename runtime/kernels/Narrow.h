// Without VNNI, x86 multiplies bytes fastest where it may add the products in 16 bits. A layer's
// `narrow_weight` promises that two can be, and `narrow_weight = 4` that four can: those of
// channels c, c + 1, c + 4 and c + 5 of one tap, where c is 0 or 2 past a multiple of 8.

#pragma once

#include "runtime/kernels/Linear.h"

namespace nncc {

inline constexpr int64_t channelsOfTwoFours = 8;
/// What the weights of one sign among such a four may add up to.
inline constexpr int largestSumOfFour = 2 * LinearLayer::largestNarrowWeight;

/// 1, 2 or 4.
inline int narrowTermsOf(const Call &call) {
  if (!call.has("narrow_weight"))
    return 1;
  bool hasFours = call.inputs[LinearLayer::Weight].shape[1] % channelsOfTwoFours == 0;
  return hasFours && call.integers("narrow_weight") == Shape{4} ? 4 : 2;
}

/// The largest such sum, by magnitude, in some filters of channels x `taps`. Their channels must be
/// a multiple of 8.
template <typename T>
float largestFourIn(std::span<const T> filters, int64_t taps) {
  float largest = 0;
  for (; !filters.empty(); filters = filters.subspan(channelsOfTwoFours * taps))
    for (int64_t first : {0, 2})
      for (int64_t tap = 0; tap < taps; ++tap) {
        float sum = 0, size = 0;
        for (int64_t channel : {first, first + 1, first + 4, first + 5}) {
          sum += filters[channel * taps + tap];
          size += std::abs(filters[channel * taps + tap]);
        }
        largest = std::max(largest, (size + std::abs(sum)) / 2);
      }
  return largest;
}

} // namespace nncc
