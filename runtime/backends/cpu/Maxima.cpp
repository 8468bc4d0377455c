#include "runtime/backends/cpu/Maxima.h"

#include "runtime/backends/cpu/Dispatch.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/Maxima.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

template <typename T>
void takeMaxima(T *out, const T *corner, const Windows &shared) {
  static constexpr hn::ScalableTag<T> tag;
  const Windows windows = shared;
  auto larger = [](auto a, auto b) HWY_ATTR {
    if constexpr (std::is_integral_v<T>)
      return hn::Max(a, b);
    else if constexpr (HWY_ARCH_X86)
      return hn::IfThenElse(hn::IsNaN(a), a, hn::Max(a, b)); // It gives b if that is NaN.
    else
      return maximum(a, b);
  };
  for (int64_t i = 0; i < windows.count; ++i, corner += windows.step, out += windows.channels)
    forEachVector<hn::MaxLanes(tag)>(windows.channels, [&](auto at) HWY_ATTR {
      auto largest = at.loadAs(tag, corner);
      for (int64_t y = 0; y < windows.rows; ++y)
        for (int64_t x = 0; x < windows.columns; ++x)
          largest = larger(largest,
                           at.loadAs(tag, corner + y * windows.rowStep + x * windows.columnStep));
      at.storeAs(tag, largest, out);
    });
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::simd {

void takeMaxima(float *out, const float *corner, const Windows &windows) {
  DISPATCH(takeMaxima<float>, out, corner, windows);
}
void takeMaxima(uint8_t *out, const uint8_t *corner, const Windows &windows) {
  DISPATCH(takeMaxima<uint8_t>, out, corner, windows);
}

} // namespace nncc::cpu::simd
#endif
