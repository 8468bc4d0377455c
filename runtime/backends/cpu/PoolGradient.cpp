// The gradients of pooling, and the max pooling that records its taps. Each pixel of a result
// gathers from the pixels that it is linked to, so overlapping windows cause no races.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/PoolLinks.h"

#include "runtime/backends/cpu/Dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/PoolGradient.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

using Link = PoolLinks::Link;
using Taps = hn::Vec<decltype(integers)>;

HWY_INLINE Taps loadTaps(auto at, const int32_t *row) { return at.loadAs(integers, row); }
HWY_INLINE Taps loadTaps(auto at, const uint8_t *row) {
  return hn::PromoteTo(integers, at.loadAs(bytes, row));
}
HWY_INLINE void storeTaps(auto at, Taps taps, int32_t *row) { at.storeAs(integers, taps, row); }
HWY_INLINE void storeTaps(auto at, Taps taps, uint8_t *row) {
  at.storeAs(bytes, hn::DemoteTo(bytes, taps), row);
}

HWY_INLINE Floats loadAndPrefetch(auto at, const float *row) {
  prefetchAhead(row + at.at);
  return at.load(row);
}

/// Calls `body(image, place, forEachLink)` for the result's pixels [pixel, end), where `place` is
/// the offset of the pixel's first channel.
template <typename Body>
HWY_INLINE void forEachPixel(const PoolLinks &links, int64_t channels, int64_t pixel, int64_t end,
                             Body body) {
  auto [depth, height, width] = links.sizes();
  while (pixel < end) {
    int64_t row = pixel / width, image = row / height / depth;
    std::span planes = links.along(0, row / height % depth), rows = links.along(1, row % height);
    for (int64_t column = pixel % width; column < width && pixel < end; ++column, ++pixel)
      body(image, pixel * channels, [=, columns = links.along(2, column)](auto visit) HWY_ATTR {
        for (const Link &a : planes)
          for (const Link &b : rows)
            for (const Link &c : columns)
              visit(a + b + c);
      });
  }
}

template <typename Tap>
HWY_INLINE void argMaxPool(const Call &call, const PoolLinks &links, const Buffers &buffers,
                           int64_t pixel, int64_t end) {
  int64_t channels = call.inputs[0].shape[1], imageStride = call.inputs[0].strides[0];
  const float *input = buffers.input();
  float *values = buffers.output(0);
  Tap *taps = buffers.output<Tap>(1);
  forEachPixel(
      links, channels, pixel, end, [=](int64_t image, int64_t place, auto forEachLink) HWY_ATTR {
        forEachVector(channels, [=](auto at) HWY_ATTR {
          Floats largest = splat(std::numeric_limits<float>::lowest());
          auto chosen = hn::Zero(integers);
          auto isFirst = hn::FirstN(d, lanes);
          forEachLink([&](Link link) HWY_ATTR {
            Floats value = loadAndPrefetch(at, input + image * imageStride + link.offsets[0]);
            auto wins = hn::Or(isFirst, hn::Not(hn::Or(value <= largest, hn::IsNaN(largest))));
            largest = hn::IfThenElse(wins, value, largest);
            chosen =
                hn::IfThenElse(hn::RebindMask(integers, wins), hn::Set(integers, link.tap), chosen);
            isFirst = hn::MaskFalse(d);
          });
          at.store(largest, values + place);
          storeTaps(at, chosen, taps + place);
        });
      });
}

/// `shareOf(at, gradient, image, link)` gives the part of a window's gradient that the link passes.
template <typename ShareOf>
HWY_INLINE void gatherGradient(const Call &call, const PoolLinks &links, const Buffers &buffers,
                               int64_t pixel, int64_t end, ShareOf shareOf) {
  int64_t channels = call.inputs[0].shape[1], imageStride = call.inputs[0].strides[0];
  const float *gradient = buffers.input();
  float *out = buffers.output();
  forEachPixel(
      links, channels, pixel, end, [=](int64_t image, int64_t place, auto forEachLink) HWY_ATTR {
        forEachVector(channels, [=](auto at) HWY_ATTR {
          Floats sum = splat(0);
          forEachLink([&](Link link) HWY_ATTR {
            sum = sum +
                  shareOf(at, loadAndPrefetch(at, gradient + image * imageStride + link.offsets[0]),
                          image, link);
          });
          prefetchAhead(out + place + at.at);
          at.store(sum, out + place);
        });
      });
}

template <typename Tap>
HWY_INLINE void maxPoolGradient(const Call &call, const PoolLinks &links, const Buffers &buffers,
                                int64_t pixel, int64_t end) {
  const Tap *taps = buffers.input<Tap>(1);
  int64_t imageStride = call.inputs[1].strides[0];
  gatherGradient(call, links, buffers, pixel, end,
                 [=](auto at, Floats gradient, int64_t image, Link link) HWY_ATTR {
                   auto chosen = loadTaps(at, taps + image * imageStride + link.offsets[1]);
                   return hn::IfThenElseZero(
                       hn::RebindMask(d, chosen == hn::Set(integers, link.tap)), gradient);
                 });
}

HWY_FLATTEN void poolPixels(const Call &call, const PoolLinks &links, const Buffers &buffers,
                            int64_t pixel, int64_t end) {
  if (call.outputs.size() == 2) {
    if (call.outputs[1].type == ElementType::U8)
      return argMaxPool<uint8_t>(call, links, buffers, pixel, end);
    return argMaxPool<int32_t>(call, links, buffers, pixel, end);
  }
  if (call.inputs.size() == 2) {
    if (call.inputs[1].type == ElementType::U8)
      return maxPoolGradient<uint8_t>(call, links, buffers, pixel, end);
    return maxPoolGradient<int32_t>(call, links, buffers, pixel, end);
  }
  gatherGradient(call, links, buffers, pixel, end,
                 [](auto, Floats gradient, int64_t, Link link)
                     HWY_ATTR { return gradient * splat(link.weight); });
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu {
namespace simd {

static void poolPixels(const Call &call, const PoolLinks &links, const Buffers &buffers,
                       int64_t pixel, int64_t end) {
  DISPATCH(poolPixels, call, links, buffers, pixel, end);
}

} // namespace simd

static Selection poolAlongLinks(const char *name, const Call &call, bool isGradient) {
  std::optional<PoolLinks> links = PoolLinks::of(call, isGradient);
  if (!links)
    return nullptr;
  int64_t elements = call.outputs[0].elements(), pixels = elements / call.outputs[0].shape[1];
  int64_t work = (elements + call.inputs[0].elements()) / pixels;
  return implement(name, [=, links = std::move(*links)](const Buffers &buffers) {
    parallelFor(pixels, work, [&](int64_t pixel, int64_t end) {
      simd::poolPixels(call, links, buffers, pixel, end);
    });
  });
}

Selection selectArgMaxPool(const Call &call) {
  return poolAlongLinks("simd:arg_max_pool", call, /*isGradient=*/false);
}

Selection selectPoolGradient(const Call &call) {
  return poolAlongLinks("simd:pool_gradient", call, /*isGradient=*/true);
}

} // namespace nncc::cpu
#endif
