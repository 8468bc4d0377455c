#include "runtime/backends/cpu/attention/RunningSoftmax.h"

#include "runtime/backends/cpu/Dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/attention/RunningSoftmax.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

/// Rounded, as the largest is. Fused with the subtraction, a huge score could come out above it.
HWY_INLINE Floats scaled(Floats scores, float factor) {
  return hn::MulAdd(scores, splat(factor), splat(0));
}

HWY_FLATTEN void weighColumn(const RunningSoftmax &softmax, float *scores, int64_t keys,
                             float factor) {
  const Floats before = splat(*softmax.largest);
  Floats largest = splat(-INFINITY), total = splat(0);
  forEachVector(keys,
                [&](auto at) HWY_ATTR { largest = hn::Max(at.load(scores, -INFINITY), largest); });
  largest = hn::Max(hn::MaxOfLanes(d, largest) * splat(factor), before);
  forEachVector(keys, [&](auto at) HWY_ATTR {
    const Floats weight = exponential(scaled(at.load(scores, -INFINITY), factor) - largest);
    total = total + weight;
    at.store(weight, scores);
  });
  const Floats fading = exponential(before - largest);
  *softmax.largest = hn::GetLane(largest);
  *softmax.totals = *softmax.totals * hn::GetLane(fading) + hn::ReduceSum(d, total);
  forEachVector(softmax.width,
                [&](auto at) HWY_ATTR { at.store(at.load(softmax.sums) * fading, softmax.sums); });
}

HWY_FLATTEN void weighColumns(const RunningSoftmax &softmax, float *scores, int64_t keys,
                              float factor) {
  const int64_t columns = softmax.columns;
  const float *scoresEnd = scores + keys * columns,
              *sumsEnd = softmax.sums + softmax.width * columns;
  for (Whole at{0}; at.at < columns; at.at += lanes) {
    const Floats before = at.load(softmax.largest);
    Floats largest = splat(-INFINITY), total = splat(0);
    for (const float *row = scores; row != scoresEnd; row += columns)
      largest = hn::Max(at.load(row), largest);
    largest = hn::Max(largest * splat(factor), before);
    for (float *row = scores; row != scoresEnd; row += columns) {
      const Floats weight = exponential(scaled(at.load(row), factor) - largest);
      total = total + weight;
      at.store(weight, row);
    }
    const Floats fading = exponential(before - largest);
    at.store(largest, softmax.largest);
    at.store(hn::MulAdd(at.load(softmax.totals), fading, total), softmax.totals);
    if (!hn::AllTrue(d, largest == before))
      for (float *row = softmax.sums; row != sumsEnd; row += columns)
        at.store(at.load(row) * fading, row);
  }
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu {

void RunningSoftmax::start() const {
  // Not minus infinity, whose difference from a hidden key's score would be NaN.
  std::fill_n(largest, columns, std::numeric_limits<float>::lowest());
  std::fill_n(totals, columns, 0);
  std::fill_n(sums, width * columns, 0);
}

void RunningSoftmax::weigh(float *scores, int64_t keys, float factor) const {
  using namespace simd;
  if (columns == 1)
    DISPATCH(weighColumn, *this, scores, keys, factor);
  DISPATCH(weighColumns, *this, scores, keys, factor);
}

} // namespace nncc::cpu
#endif
