#include "runtime/backends/cpu/conv/Winograd.h"

#include "runtime/backends/cpu/Dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Winograd.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

using winograd::Patch;

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. These two lose less precision than
// 1 and 2 do, and their powers are exact in a float.
constexpr float a = 0.625, b = 1.5, aa = a * a, bb = b * b;

template <size_t size>
using Line = std::array<Floats, size>;

HWY_INLINE Floats plus(Floats x, float factor, Floats y) { return hn::MulAdd(splat(factor), y, x); }

HWY_INLINE Line<6> alongInput(const Line<6> &x) {
  Floats evenA = plus(x[4], -bb, x[2]), oddA = plus(x[3], -bb, x[1]);
  Floats evenB = plus(x[4], -aa, x[2]), oddB = plus(x[3], -aa, x[1]);
  return {plus(plus(x[4], -aa - bb, x[2]), aa * bb, x[0]),
          plus(evenA, a, oddA),
          plus(evenA, -a, oddA),
          plus(evenB, b, oddB),
          plus(evenB, -b, oddB),
          plus(plus(x[5], -aa - bb, x[3]), aa * bb, x[1])};
}

HWY_INLINE Line<6> alongWeight(const Line<3> &w) {
  Floats evenA = plus(w[0], aa, w[2]), evenB = plus(w[0], bb, w[2]);
  return {w[0],
          plus(evenA, a, w[1]),
          plus(evenA, -a, w[1]),
          plus(evenB, b, w[1]),
          plus(evenB, -b, w[1]),
          w[2]};
}

/// Lagrange's denominators are here rather than with the weights, where they would cost more.
HWY_INLINE Line<4> alongOutput(const Line<6> &m) {
  constexpr float at0 = 1 / (aa * bb), atA = 0.5f / (aa * (aa - bb)), atB = 0.5f / (bb * (bb - aa));
  Floats evenA = (m[1] + m[2]) * splat(atA), oddA = (m[1] - m[2]) * splat(a * atA);
  Floats evenB = m[3] + m[4], oddB = m[3] - m[4];
  return {plus(plus(evenA, atB, evenB), at0, m[0]), plus(oddA, b * atB, oddB),
          plus(evenA * splat(aa), bb * atB, evenB), plus(plus(m[5], aa, oddA), b * bb * atB, oddB)};
}

/// Applies `along` to the columns of a square that `load(y, x)` gives, and then to its rows, each
/// of which goes to `store(y, line)`.
template <size_t from, size_t to>
HWY_INLINE void transformSquare(Line<to> along(const Line<from> &), auto load, auto store) {
  Line<from> half[to];
  UNROLLED for (size_t x = 0; x < from; ++x) {
    Line<from> column;
    UNROLLED for (size_t y = 0; y < from; ++y) column[y] = load(y, x);
    Line<to> mixed = along(column);
    UNROLLED for (size_t y = 0; y < to; ++y) half[y][x] = mixed[y];
  }
  UNROLLED for (size_t y = 0; y < to; ++y) store(y, along(half[y]));
}

HWY_INLINE auto storingPoints(float *first, int64_t step) {
  return [=](int y, const Line<6> &line) HWY_ATTR {
    UNROLLED for (int x = 0; x < 6; ++x) hn::Store(line[x], d, first + (y * 6 + x) * step);
  };
}

HWY_FLATTEN void transformInput(const Patch &patch, const float *image, int64_t channels,
                                Rows<float> transformed) {
  const int64_t top = patch.height.source(patch.row, 0), left = patch.width.source(patch.column, 0),
                rowStep = patch.height.inputStep, pixelStep = patch.width.inputStep,
                corner = top * rowStep + left * pixelStep;
  uint64_t inside = 0;
  for (int point = 0; point < winograd::points; ++point)
    inside |= uint64_t{patch.height.holds(top + point / 6) && patch.width.holds(left + point % 6)}
              << point;
  int64_t channel = 0;
  auto transform = [&](auto load) HWY_ATTR {
    transformSquare<6, 6>(alongInput, load,
                          storingPoints(transformed.first + channel, transformed.step));
  };
  auto at = [&](int y, int x) {
    const float *pixel = image + (corner + y * rowStep + x * pixelStep + channel);
    // The next patch shares its first two columns with this one.
    if (x >= 2)
      __builtin_prefetch(pixel + winograd::patchSize * pixelStep, 0, 2);
    return pixel;
  };
  if (std::popcount(inside) == winograd::points)
    for (; channel + lanes <= channels; channel += lanes)
      transform([&](int y, int x) HWY_ATTR { return hn::LoadU(d, at(y, x)); });
  for (; channel < channels; channel += lanes)
    transform([&](int y, int x) HWY_ATTR {
      return inside >> (y * 6 + x) & 1 ? loadUpTo(at(y, x), channels - channel) : hn::Zero(d);
    });
}

HWY_FLATTEN void transformWeights(const float *weights, int64_t channels, int64_t width,
                                  Rows<float> transformed) {
  for (int64_t channel = 0; channel < channels; ++channel, weights += winograd::taps * width)
    for (int64_t filter = 0; filter < width; filter += lanes)
      transformSquare<3, 6>(
          alongWeight,
          [&](int y, int x)
              HWY_ATTR { return hn::LoadU(d, weights + (y * 3 + x) * width + filter); },
          storingPoints(transformed.first + channel * width + filter, transformed.step));
}

HWY_FLATTEN void transformOutput(const Patch &patch, Rows<const float> sums, Range filters,
                                 int64_t place, const Finish &shared) {
  const Finish finish = shared;
  const int64_t rows = patch.height.outputs - patch.row,
                columns = patch.width.outputs - patch.column, rowStep = patch.height.outputStep,
                pixelStep = patch.width.outputStep;
  place += patch.row * rowStep + patch.column * pixelStep;
  for (int64_t filter = filters.begin; filter < filters.end; filter += lanes, sums.first += lanes) {
    const int64_t count = filters.end - filter;
    const Floats shifts = shiftsOf(finish, filter, count);
    transformSquare<6, 4>(
        alongOutput,
        [&](int y, int x) HWY_ATTR { return hn::Load(d, sums.first + (y * 6 + x) * sums.step); },
        [&](int y, Line<4> line) HWY_ATTR {
          if (y >= rows)
            return;
          UNROLLED for (int x = 0; x < 4; ++x) {
            line[x] += shifts;
            int64_t inNextPatch =
                place + y * rowStep + (x + winograd::patchSize) * pixelStep + filter;
            __builtin_prefetch(static_cast<float *>(finish.output) + inNextPatch, 1);
          }
          complete<false>(finish, [&](auto visitor) HWY_ATTR {
            UNROLLED for (int x = 0; x < 4; ++x) if (x < columns)
                visitor(line[x], place + y * rowStep + x * pixelStep + filter, count);
          });
        });
  }
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void winograd::transformInput(const Patch &patch, const float *image, int64_t channels,
                              Rows<float> transformed) {
  DISPATCH(transformInput, patch, image, channels, transformed);
}
void winograd::transformWeights(const float *weights, int64_t channels, int64_t width,
                                Rows<float> transformed) {
  DISPATCH(transformWeights, weights, channels, width, transformed);
}
void winograd::transformOutput(const Patch &patch, Rows<const float> sums, Range filters,
                               int64_t place, const Finish &finish) {
  DISPATCH(transformOutput, patch, sums, filters, place, finish);
}

} // namespace nncc::cpu::conv
#endif
