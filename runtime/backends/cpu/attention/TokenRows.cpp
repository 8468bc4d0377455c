#include "runtime/backends/cpu/attention/TokenRows.h"

#include "runtime/backends/cpu/Dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/attention/TokenRows.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

/// Reading rows from memory is what bounds both loops.
template <typename T>
HWY_INLINE void prefetchRow(const T *row, int64_t width) {
  constexpr int64_t cacheLine = 64 / sizeof(T);
  for (int64_t i = 0; i < width; i += cacheLine)
    hwy::Prefetch(row + i);
}

constexpr int64_t rowsAhead = 16;

/// A vector whose lane i has the total of `sumsOf(first + i)`, once `count` is `lanes`.
template <int64_t count>
HWY_INLINE Floats totalsOf(int64_t first, const auto &sumsOf) {
  if constexpr (count == 1) {
    return sumsOf(first);
  } else {
    const Floats low = totalsOf<count / 2>(first, sumsOf),
                 high = totalsOf<count / 2>(first + count / 2, sumsOf);
    return hn::ConcatEven(d, high, low) + hn::ConcatOdd(d, high, low);
  }
}

template <typename T>
HWY_INLINE void dotAs(const TokenRows &rows, const T *first, int64_t count, const float *query,
                      float *out) {
  const int64_t step = rows.step, width = rows.width;
  auto sumsOf = [=](int64_t row) HWY_ATTR {
    const T *key = first + std::min(row, count - 1) * step;
    prefetchRow(key + rowsAhead * step, width);
    Floats sums = splat(0);
    forEachVector(width, [&](auto at) HWY_ATTR {
      sums = hn::MulAdd(loadFloats(at, key), at.load(query), sums);
    });
    return sums;
  };
  for (int64_t row = 0; row < count; row += lanes)
    hn::StoreN(totalsOf<lanes>(row, sumsOf), d, out + row, count - row);
}

HWY_FLATTEN void dot(const TokenRows &rows, const std::byte *first, int64_t count,
                     const float *query, float *out) {
  if (rows.type == ElementType::F32)
    dotAs(rows, reinterpret_cast<const float *>(first), count, query, out);
  else
    dotAs(rows, reinterpret_cast<const Half *>(first), count, query, out);
}

template <typename T>
HWY_INLINE void addWeightedAs(const TokenRows &rows, const T *first, int64_t count,
                              const float *weights, float *sums) {
  constexpr int chains = 4;
  const int64_t step = rows.step;
  int64_t done = 0;
  for (; done + chains * lanes <= rows.width; done += chains * lanes) {
    Floats totals[chains];
    clear(totals);
    for (int64_t row = 0; row < count; ++row) {
      prefetchRow(first + (row + rowsAhead) * step + done, chains * lanes);
#pragma GCC unroll chains
      for (int i = 0; i < chains; ++i)
        totals[i] = hn::MulAdd(loadFloats(Whole{done + i * lanes}, first + row * step),
                               splat(weights[row]), totals[i]);
    }
#pragma GCC unroll chains
    for (int i = 0; i < chains; ++i)
      hn::StoreU(hn::LoadU(d, sums + done + i * lanes) + totals[i], d, sums + done + i * lanes);
  }
  forEachVector(rows.width - done, [&](auto at) HWY_ATTR {
    Floats total = at.load(sums + done);
    for (int64_t row = 0; row < count; ++row)
      total = hn::MulAdd(loadFloats(at, first + row * step + done), splat(weights[row]), total);
    at.store(total, sums + done);
  });
}

HWY_FLATTEN void addWeighted(const TokenRows &rows, const std::byte *first, int64_t count,
                             const float *weights, float *sums) {
  if (rows.type == ElementType::F32)
    addWeightedAs(rows, reinterpret_cast<const float *>(first), count, weights, sums);
  else
    addWeightedAs(rows, reinterpret_cast<const Half *>(first), count, weights, sums);
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu {

void TokenRows::dot(const std::byte *first, int64_t count, const float *query, float *out) const {
  using namespace simd;
  DISPATCH(dot, *this, first, count, query, out);
}

void TokenRows::addWeighted(const std::byte *first, int64_t count, const float *weights,
                            float *sums) const {
  using namespace simd;
  DISPATCH(addWeighted, *this, first, count, weights, sums);
}

} // namespace nncc::cpu
#endif
