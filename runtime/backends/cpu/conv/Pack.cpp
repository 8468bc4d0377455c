#include "runtime/backends/cpu/conv/Pack.h"

#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/backends/cpu/conv/Product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Pack.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

HWY_INLINE void transpose(Floats (&square)[lanes]) {
  UNROLLED for (int round = 1; round < lanes; round *= 2) {
    Floats next[lanes];
    UNROLLED for (int i = 0; i < lanes / 2; ++i) {
      next[2 * i] = hn::InterleaveWholeLower(d, square[i], square[i + lanes / 2]);
      next[2 * i + 1] = hn::InterleaveWholeUpper(d, square[i], square[i + lanes / 2]);
    }
    UNROLLED for (int i = 0; i < lanes; ++i) square[i] = next[i];
  }
}

/// Packs a vector's worth of filters from `filter` on, in squares of elements that lie together.
void transposeFilters(const Filters &filters, int64_t filter, float *packed, int64_t width) {
  const int64_t count = filters.count - filter, taps = std::ssize(filters.taps);
  const float *first = filters.first + filter * filters.filterStep;
  // The processor does not foresee reads that are this scattered.
  const int64_t ahead = 4 * std::max<int64_t>(filters.channelStep, lanes);
  for (int64_t channel = 0, tap = 0; channel < filters.channels;) {
    auto offset = [&] { return channel * filters.channelStep + filters.taps[tap]; };
    int64_t start = offset(), length = 0, places[lanes];
    do {
      places[length++] = (tap * filters.channels + channel) * width + filter;
      if (++tap == taps) {
        tap = 0;
        ++channel;
      }
    } while (length < lanes && channel < filters.channels && offset() == start + length);

    UNROLLED for (int i = 0; i < lanes; ++i)
        __builtin_prefetch(first + start + i * filters.filterStep + ahead, 0, 2);
    Floats square[lanes];
    UNROLLED for (int i = 0; i < lanes; ++i) square[i] =
        i < count ? loadUpTo(first + start + i * filters.filterStep, length) : hn::Zero(d);
    transpose(square);
    UNROLLED for (int i = 0; i < lanes; ++i) if (i < length)
        hn::StoreU(square[i], d, packed + places[i]);
  }
}

void packFilters(const Filters &filters, float *packed, int64_t width) {
  if (filters.filterStep != 1) {
    for (int64_t filter = 0; filter < filters.count; filter += lanes)
      transposeFilters(filters, filter, packed, width);
    return;
  }
  const int64_t count = filters.count;
  for (int64_t tap : filters.taps)
    for (int64_t channel = 0; channel < filters.channels; ++channel, packed += width) {
      const float *from = filters.first + tap + channel * filters.channelStep;
      for (int64_t filter = 0; filter < count; filter += lanes)
        hn::StoreU(loadUpTo(from + filter, count - filter), d, packed + filter);
    }
}

void copyRows(Rows<const float> from, int64_t spacing, Rows<float> to, int64_t count,
              int64_t width) {
  if (from.first && spacing != 1) {
    for (int64_t i = 0; i < width; ++i)
      for (int64_t row = 0; row < count; ++row)
        to.first[row * to.step + i] = from.first[row * from.step + i * spacing];
    return;
  }
  static constexpr float zeros[lanes] = {};
  const int64_t step = from.first ? from.step : 0;
  for (int64_t i = 0; i < width; i += lanes) {
    const float *source = from.first ? from.first + i : zeros;
    float *target = to.first + i;
    if (width - i >= lanes)
      for (int64_t row = 0; row < count; ++row)
        hn::StoreU(hn::LoadU(d, source + row * step), d, target + row * to.step);
    else
      for (int64_t row = 0; row < count; ++row)
        hn::StoreN(hn::LoadN(d, source + row * step, width - i), d, target + row * to.step,
                   width - i);
  }
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

int64_t blockWidthOf(const Layout &weight, int64_t filters) {
  if (weight.packing && !weight.packing->blockSizes.empty())
    if (int64_t width = weight.packing->blockSizes[0]; suitsTarget(width))
      return width;
  return blockWidthFor(filters);
}

Shape tapOffsetsOf(const Layout &weight) {
  const Layout kernel{.shape = {weight.shape.begin() + 2, weight.shape.end()},
                      .strides = {weight.strides.begin() + 2, weight.strides.end()},
                      .packing = {}};
  Shape offsets;
  forEachIndex(kernel.shape, [&](Dims tap) { offsets.push_back(kernel.offsetOf(tap)); });
  return offsets;
}

void packFilters(const Filters &filters, float *packed, int64_t width) {
  DISPATCH(packFilters, filters, packed, width);
}
void copyRows(Rows<const float> from, int64_t spacing, Rows<float> to, int64_t count,
              int64_t width) {
  DISPATCH(copyRows, from, spacing, to, count, width);
}

} // namespace nncc::cpu::conv
#endif
