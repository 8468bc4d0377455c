#include "runtime/backends/cpu/Vector.h"

#include "runtime/backends/cpu/Dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/Vector.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

void fill(float *out, float value, int64_t count) {
  forEachVector(count, [=](auto at) HWY_ATTR { at.store(splat(value), out); });
}

void gather(float *out, const float *source, int64_t stride, int64_t count) {
  if (stride == 0)
    return fill(out, *source, count);
  if (stride == 1)
    return forEachVector(count, [=](auto at) HWY_ATTR { at.store(at.load(source), out); });
  for (int64_t i = 0; i < count; ++i)
    out[i] = source[i * stride];
}

void transpose(float *out, int64_t outStride, const float *in, int64_t inStride, int64_t rows,
               int64_t columns) {
  constexpr hn::FixedTag<float, 4> quad;
  // Squares of 4 by 4. The last ones overlap those before them.
  for (int64_t nextColumn = 0; nextColumn < columns; nextColumn += 4) {
    for (int64_t nextRow = 0; nextRow < rows; nextRow += 4) {
      int64_t row = std::min(nextRow, rows - 4), column = std::min(nextColumn, columns - 4);
      auto load = [&](int64_t i)
                      HWY_ATTR { return hn::LoadU(quad, in + (column + i) * inStride + row); };
      auto store = [&](int64_t i, auto even, auto odd) HWY_ATTR {
        hn::StoreU(hn::InterleaveLower(quad, even, odd), quad,
                   out + (row + i) * outStride + column);
        hn::StoreU(hn::InterleaveUpper(quad, even, odd), quad,
                   out + (row + i + 1) * outStride + column);
      };
      auto a = load(0), b = load(1), c = load(2), e = load(3);
      store(0, hn::InterleaveLower(quad, a, c), hn::InterleaveLower(quad, b, e));
      store(2, hn::InterleaveUpper(quad, a, c), hn::InterleaveUpper(quad, b, e));
    }
  }
}

void bytesToFloats(float *out, const uint8_t *in, int64_t count) {
  forEachVector(count, [=](auto at) HWY_ATTR {
    at.store(hn::ConvertTo(d, hn::PromoteTo(integers, at.loadAs(bytes, in))), out);
  });
}

void halvesToFloats(float *out, const Half *in, int64_t count) {
  forEachVector(count, [=](auto at) HWY_ATTR { at.store(loadFloats(at, in), out); });
}

void floatsToBytes(uint8_t *out, const float *in, int64_t count) {
  forEachVector(count, [=](auto at) HWY_ATTR {
    Floats x = at.load(in), inRange = hn::IfThenElseZero(x > splat(0), hn::Min(x, splat(255)));
    at.storeAs(bytes, hn::DemoteTo(bytes, hn::ConvertInRangeTo(integers, inRange)), out);
  });
}

void interleave(uint8_t *out, const std::array<const uint8_t *, 4> &planes, int64_t count) {
  constexpr hn::ScalableTag<uint32_t> words;
  constexpr hn::Rebind<uint8_t, decltype(words)> bytes;
  forEachVector(count, [=](auto at) HWY_ATTR {
    auto load = [&](int plane)
                    HWY_ATTR { return hn::PromoteTo(words, at.loadAs(bytes, planes[plane])); };
    at.storeAs(words,
               load(0) | hn::ShiftLeft<8>(load(1)) | hn::ShiftLeft<16>(load(2)) |
                   hn::ShiftLeft<24>(load(3)),
               reinterpret_cast<uint32_t *>(out));
  });
}

void largestOfRows(uint8_t *out, std::span<const uint8_t *const> rows, int64_t count) {
  constexpr hn::ScalableTag<uint8_t> all;
  forEachVector<4 * lanes>(count, [=](auto at) HWY_ATTR {
    auto largest = at.loadAs(all, rows[0]);
    for (const uint8_t *row : rows.subspan(1))
      largest = hn::Max(largest, at.loadAs(all, row));
    at.storeAs(all, largest, out);
  });
}

HWY_INLINE Floats combine(Function combiner, Floats a, Floats b) {
  if (combiner == Function::Add)
    return a + b;
  return combiner == Function::Max ? maximum(a, b) : minimum(a, b);
}

/// Several vectors at a time, so that none waits for the one before it.
constexpr int chains = 4;

template <Function combiner>
float reduceBy(const float *x, int64_t count) {
  const float neutral = combiner == Function::Add ? 0 : *x;
  Floats totals[chains] = {splat(neutral), splat(neutral), splat(neutral), splat(neutral)};
  for (; count >= chains * lanes; count -= chains * lanes, x += chains * lanes)
#pragma GCC unroll chains
    for (int i = 0; i < chains; ++i)
      totals[i] = combine(combiner, totals[i], hn::LoadU(d, x + i * lanes));
  Floats total = combine(combiner, combine(combiner, totals[0], totals[1]),
                         combine(combiner, totals[2], totals[3]));
  forEachVector(count,
                [&](auto at) HWY_ATTR { total = combine(combiner, total, at.load(x, neutral)); });
  if (combiner == Function::Add || !hn::AllFalse(d, hn::IsNaN(total)))
    return hn::ReduceSum(d, total);
  return combiner == Function::Max ? hn::ReduceMax(d, total) : hn::ReduceMin(d, total);
}

float reduce(Function combiner, const float *x, int64_t count) {
  // Halving keeps a long sum's rounding error small.
  if (constexpr int64_t longest = 4096; count > longest)
    return nncc::apply(combiner, reduce(combiner, x, count / 2),
                       reduce(combiner, x + count / 2, count - count / 2));
  if (combiner == Function::Add)
    return reduceBy<Function::Add>(x, count);
  return combiner == Function::Max ? reduceBy<Function::Max>(x, count)
                                   : reduceBy<Function::Min>(x, count);
}

void combineRows(Function combiner, float *out, std::span<const float *const> rows, int64_t count) {
  forEachVector(count, [=](auto at) HWY_ATTR {
    Floats total = at.load(rows[0]);
    for (const float *row : rows.subspan(1))
      total = combine(combiner, total, at.load(row));
    at.store(total, out);
  });
}

void blendRows(float *out, std::span<const float *const> rows, const float *weights,
               bool accumulate, int64_t count) {
  int64_t done = 0;
  for (; done + chains * lanes <= count; done += chains * lanes) {
    Floats totals[chains];
#pragma GCC unroll chains
    for (int i = 0; i < chains; ++i)
      totals[i] = accumulate ? hn::LoadU(d, out + done + i * lanes) : splat(0);
    for (size_t row = 0; row < rows.size(); ++row) {
#pragma GCC unroll chains
      for (int i = 0; i < chains; ++i)
        totals[i] =
            hn::MulAdd(hn::LoadU(d, rows[row] + done + i * lanes), splat(weights[row]), totals[i]);
    }
#pragma GCC unroll chains
    for (int i = 0; i < chains; ++i)
      hn::StoreU(totals[i], d, out + done + i * lanes);
  }
  forEachVector(count - done, [=](auto at) HWY_ATTR {
    Floats total = accumulate ? at.load(out + done) : splat(0);
    for (size_t row = 0; row < rows.size(); ++row)
      total = hn::MulAdd(at.load(rows[row] + done), splat(weights[row]), total);
    at.store(total, out + done);
  });
}

void softmax(float *out, const float *x, bool takeLog, int64_t count) {
  Floats largest = splat(-INFINITY), total = splat(0);
  forEachVector(count,
                [&](auto at) HWY_ATTR { largest = hn::Max(largest, at.load(x, -INFINITY)); });
  largest = hn::MaxOfLanes(d, largest);
  forEachVector(count, [&](auto at) HWY_ATTR {
    Floats shifted = at.load(x, -INFINITY) - largest, power = exponential(shifted);
    total = total + power;
    at.store(takeLog ? shifted : power, out);
  });
  float sum = hn::ReduceSum(d, total);
  Floats scale = splat(takeLog ? 1 : 1 / sum), shift = splat(takeLog ? -std::log(sum) : 0);
  forEachVector(count,
                [=](auto at) HWY_ATTR { at.store(hn::MulAdd(at.load(out), scale, shift), out); });
}

void normalize(float *out, const float *x, bool centres, float epsilon, int64_t count) {
  float mean = centres ? reduce(Function::Add, x, count) / count : 0;
  double squares = 0;
  constexpr int64_t block = 4096;
  for (int64_t first = 0; first < count; first += block) {
    Floats partial = splat(0);
    forEachVector(std::min(block, count - first), [&](auto at) HWY_ATTR {
      Floats centred = at.load(x + first, mean) - splat(mean);
      partial = hn::MulAdd(centred, centred, partial);
    });
    squares += hn::ReduceSum(d, partial);
  }
  Floats scale = splat(1 / std::sqrt(squares / count + epsilon));
  forEachVector(count,
                [=](auto at) HWY_ATTR { at.store((at.load(x) - splat(mean)) * scale, out); });
}

void applyFilters(const FilterBank &bank, int64_t count) {
  // A few taps at a time along the whole run: planes are often a power of two apart, and more of
  // them would evict each other from the cache. Floats hold such short sums exactly,
  // and the totals wait in the outputs as integers.
  constexpr size_t tapsAtOnce = 27;
  constexpr int rows = FilterBank::rows, filters = FilterBank::filters;
  for (size_t first = 0; first < bank.taps.size(); first += tapsAtOnce) {
    size_t end = std::min(first + tapsAtOnce, bank.taps.size());
    forEachVector(count, [&](auto at) HWY_ATTR {
      Floats sums[rows * filters];
      clear(sums);
      for (size_t tap = first; tap < end; ++tap) {
#pragma GCC unroll 8
        for (int i = 0; i < rows * filters; ++i) {
          auto pixels = at.loadAs(bytes, bank.inputs[i / filters] + bank.taps[tap]);
          sums[i] = hn::MulAdd(hn::ConvertTo(d, hn::PromoteTo(integers, pixels)),
                               splat(bank.weights[tap][i % filters]), sums[i]);
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < rows * filters; ++i) {
        float *out = bank.outputs[i / filters][i % filters];
        auto total = hn::ConvertInRangeTo(integers, sums[i]);
        if (first > 0)
          total = total + hn::BitCast(integers, at.load(out));
        Floats result = hn::MulAdd(hn::ConvertTo(d, total), splat(bank.multipliers[i % filters]),
                                   splat(bank.shifts[i % filters]));
        at.store(end == bank.taps.size() ? result : hn::BitCast(d, total), out);
      }
    });
  }
}

bool overlapsAny(const BoxFields &box, const float *others, int64_t stride, float threshold,
                 int64_t count) {
  enum Field : uint8_t { Left, Top, Right, Bottom, Area, Kind };
  bool found = false;
  forEachVector(count, [&](auto at) HWY_ATTR {
    auto other = [&](Field field) HWY_ATTR { return at.load(others + field * stride, NAN); };
    auto extent = [&](Field low, Field high) HWY_ATTR {
      return hn::ZeroIfNegative(hn::Min(other(high), splat(box[high])) -
                                hn::Max(other(low), splat(box[low])));
    };
    if (found)
      return;
    Floats shared = extent(Left, Right) * extent(Top, Bottom);
    Floats ratio = shared / (other(Area) + splat(box[Area]) - shared);
    found = !hn::AllFalse(d, hn::And(ratio > splat(threshold), other(Kind) == splat(box[Kind])));
  });
  return found;
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::simd {

void fill(float *out, float value, int64_t count) { DISPATCH(fill, out, value, count); }
void gather(float *out, const float *source, int64_t stride, int64_t count) {
  DISPATCH(gather, out, source, stride, count);
}
void transpose(float *out, int64_t outStride, const float *in, int64_t inStride, int64_t rows,
               int64_t columns) {
  DISPATCH(transpose, out, outStride, in, inStride, rows, columns);
}
void convert(float *out, const uint8_t *in, int64_t count) {
  DISPATCH(bytesToFloats, out, in, count);
}
void convert(float *out, const Half *in, int64_t count) {
  DISPATCH(halvesToFloats, out, in, count);
}

void convert(uint8_t *out, const float *in, int64_t count) {
  DISPATCH(floatsToBytes, out, in, count);
}
void interleave(uint8_t *out, const std::array<const uint8_t *, 4> &planes, int64_t count) {
  DISPATCH(interleave, out, planes, count);
}
void largestOfRows(uint8_t *out, std::span<const uint8_t *const> rows, int64_t count) {
  DISPATCH(largestOfRows, out, rows, count);
}
float reduce(Function combiner, const float *x, int64_t count) {
  DISPATCH(reduce, combiner, x, count);
}
void combineRows(Function combiner, float *out, std::span<const float *const> rows, int64_t count) {
  DISPATCH(combineRows, combiner, out, rows, count);
}
void blendRows(float *out, std::span<const float *const> rows, const float *weights,
               bool accumulate, int64_t count) {
  DISPATCH(blendRows, out, rows, weights, accumulate, count);
}
void softmax(float *out, const float *x, bool takeLog, int64_t count) {
  DISPATCH(softmax, out, x, takeLog, count);
}
void normalize(float *out, const float *x, bool centres, float epsilon, int64_t count) {
  DISPATCH(normalize, out, x, centres, epsilon, count);
}

void applyFilters(const FilterBank &bank, int64_t count) { DISPATCH(applyFilters, bank, count); }
bool overlapsAny(const BoxFields &box, const float *others, int64_t stride, float threshold,
                 int64_t count) {
  DISPATCH(overlapsAny, box, others, stride, threshold, count);
}

} // namespace nncc::cpu::simd
#endif
