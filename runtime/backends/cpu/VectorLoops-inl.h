// How a vector loop walks a row. Highway includes this file once for each instruction set.

#if defined(NNCC_VECTOR_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNCC_VECTOR_LOOPS_INL_H
#undef NNCC_VECTOR_LOOPS_INL_H
#else
#define NNCC_VECTOR_LOOPS_INL_H
#endif

#include "runtime/backends/cpu/VectorMath-inl.h"
#include "runtime/core/Portable.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

inline constexpr hn::Rebind<int32_t, decltype(d)> integers;
inline constexpr hn::Rebind<uint8_t, decltype(d)> bytes;

inline constexpr int64_t lanes = hn::MaxLanes(d);

/// Asks for what a loop that passes through memory in order will need a little later.
HWY_INLINE void prefetchAhead(const float *data) {
  constexpr int64_t distance = 1024;
  hwy::Prefetch(data + distance);
}

/// The position of one whole vector in a row.
struct Whole {
  int64_t at;
  HWY_INLINE Floats load(const float *row, float = 0) const { return hn::LoadU(d, row + at); }
  HWY_INLINE void store(Floats value, float *row) const { hn::StoreU(value, d, row + at); }
  HWY_INLINE auto loadAs(auto tag, const auto *row) const { return hn::LoadU(tag, row + at); }
  HWY_INLINE void storeAs(auto tag, auto value, auto *row) const {
    hn::StoreU(value, tag, row + at);
  }
};

/// The position of a row's last few elements.
struct Tail {
  int64_t at, count;
  HWY_INLINE Floats load(const float *row, float filler = 0) const {
    return hn::LoadNOr(splat(filler), d, row + at, count);
  }
  HWY_INLINE void store(Floats value, float *row) const { hn::StoreN(value, d, row + at, count); }
  HWY_INLINE auto loadAs(auto tag, const auto *row) const {
    return hn::LoadN(tag, row + at, count);
  }
  HWY_INLINE void storeAs(auto tag, auto value, auto *row) const {
    hn::StoreN(value, tag, row + at, count);
  }
};

HWY_INLINE Floats loadFloats(auto at, const float *row) { return at.load(row); }

HWY_INLINE Floats loadFloats(auto at, const Half *row) {
  const auto bits =
      at.loadAs(hn::Rebind<uint16_t, decltype(d)>(), reinterpret_cast<const uint16_t *>(row));
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(d)>(), bits));
}

template <int64_t width = lanes, typename Body>
HWY_INLINE void forEachVector(int64_t count, Body body) {
  int64_t at = 0;
  for (; at + width <= count; at += width)
    body(Whole{at});
  if (at < count)
    body(Tail{at, count - at});
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
