#include "runtime/backends/cpu/attention/RunningSoftmax.h"

#include "runtime/backends/cpu/Dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/attention/RunningSoftmax.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

/// exp(x) for x up to 0, in half the work of the general one. It gives no subnormal result.
HWY_INLINE Floats decay(Floats x) {
  // Adding this leaves a rounded number, with the exponent's bias, in the lowest bits.
  const Floats rounder = splat(0x1.8p23f + 127);
  const Floats rounded = hn::MulAdd(x, splat(1.44269504f), rounder), twos = rounded - rounder;
  const Floats rest =
      hn::NegMulAdd(twos, splat(-2.12194440e-4f), hn::NegMulAdd(twos, splat(0.693359375f), x));
  Floats series = splat(1.0f / 720);
  for (float coefficient : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f})
    series = hn::MulAdd(series, rest, splat(coefficient));
  const Floats power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(integers, rounded)));
  return hn::IfThenZeroElse(x < splat(-80), series * power);
}

HWY_FLATTEN void weighColumn(const RunningSoftmax &softmax, float *scores, int64_t keys) {
  const Floats before = splat(*softmax.largest);
  Floats largest = before, total = splat(0);
  forEachVector(keys,
                [&](auto at) HWY_ATTR { largest = hn::Max(at.load(scores, -INFINITY), largest); });
  largest = hn::MaxOfLanes(d, largest);
  forEachVector(keys, [&](auto at) HWY_ATTR {
    const Floats weight = decay(at.load(scores, -INFINITY) - largest);
    total = total + weight;
    at.store(weight, scores);
  });
  const Floats factor = decay(before - largest);
  *softmax.largest = hn::GetLane(largest);
  *softmax.totals = *softmax.totals * hn::GetLane(factor) + hn::ReduceSum(d, total);
  forEachVector(softmax.width,
                [&](auto at) HWY_ATTR { at.store(at.load(softmax.sums) * factor, softmax.sums); });
}

HWY_FLATTEN void weighColumns(const RunningSoftmax &softmax, float *scores, int64_t keys) {
  const int64_t columns = softmax.columns;
  const float *scoresEnd = scores + keys * columns,
              *sumsEnd = softmax.sums + softmax.width * columns;
  for (Whole at{0}; at.at < columns; at.at += lanes) {
    const Floats before = at.load(softmax.largest);
    Floats largest = before, total = splat(0);
    for (const float *row = scores; row != scoresEnd; row += columns)
      largest = hn::Max(at.load(row), largest);
    for (float *row = scores; row != scoresEnd; row += columns) {
      const Floats weight = decay(at.load(row) - largest);
      total = total + weight;
      at.store(weight, row);
    }
    const Floats factor = decay(before - largest);
    at.store(largest, softmax.largest);
    at.store(hn::MulAdd(at.load(softmax.totals), factor, total), softmax.totals);
    for (float *row = softmax.sums; row != sumsEnd; row += columns)
      at.store(at.load(row) * factor, row);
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

void RunningSoftmax::weigh(float *scores, int64_t keys) const {
  using namespace simd;
  if (columns == 1)
    DISPATCH(weighColumn, *this, scores, keys);
  DISPATCH(weighColumns, *this, scores, keys);
}

} // namespace nncc::cpu
#endif
