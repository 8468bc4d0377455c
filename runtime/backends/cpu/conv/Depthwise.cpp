#include "runtime/backends/cpu/conv/Depthwise.h"

#include "runtime/backends/cpu/Dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Depthwise.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

using enum Sweep::AxisName;

constexpr int stripPixels = 8;

/// One vector of channels in a few neighbouring pixels of a row. Each column that it loads serves
/// `width` neighbouring taps, for which the window's stride must be `stride`; a `width` of 1 suits
/// any window. Unless it `isPartial`, it has all its pixels and channels, and no padding beside it.
template <int width, int stride, bool isPartial>
struct Strip {
  static constexpr int taps = width;

  HWY_INLINE bool has(int pixel) const { return !isPartial || pixel < pixels; }
  HWY_INLINE int64_t count() const { return isPartial ? channels : lanes; }
  HWY_INLINE Floats load(const float *from) const { return loadUpTo(from, count()); }
  HWY_INLINE void store(Floats value, float *to) const { storeUpTo(value, to, count()); }

  /// Calls `visitor(pixel, tap, input)` for `width` taps from `firstTap` on, in one `row` of the
  /// input.
  HWY_INLINE void forEachProduct(const float *row, int64_t firstTap, auto visitor) const {
    const int64_t spacing = width == 1 ? axis.stride : 1, step = spacing * axis.inputStep;
    int64_t source = axis.source(first, firstTap), offset = source * axis.inputStep;
    UNROLLED for (int column = 0; column < (stripPixels - 1) * stride + width; ++column) {
      if (!isPartial || static_cast<uint64_t>(source) < static_cast<uint64_t>(end)) {
        Floats input = load(row + offset);
        UNROLLED for (int tap = 0; tap < width; ++tap) {
          const int at = column - tap;
          if (at >= 0 && at % stride == 0 && at / stride < stripPixels)
            visitor(at / stride, tap, input);
        }
      }
      source += spacing;
      offset += step;
    }
  }

  const Axis &axis;
  /// `end` bounds the columns that it reads.
  int64_t first, pixels, end, channels;
};

/// The rows of the input that one row of the output reads.
class InputRows {
public:
  InputRows(const Sweep &sweep, const Sweep::Position &position)
      : sweep(sweep), depths(sweep.axes[Depth].tapsInside(position[Depth])),
        heights(sweep.axes[Height].tapsInside(position[Height])) {
    for (auto axis : {Batch, Depth, Height})
      corner += sweep.axes[axis].source(position[axis], 0) * sweep.axes[axis].inputStep;
  }

  /// Calls `visitor(offset, number)` with where each starts, and with the number of its first tap.
  HWY_INLINE void forEach(auto visitor) const {
    const Axis &depth = sweep.axes[Depth], &height = sweep.axes[Height];
    for (int64_t z = depths.begin; z < depths.end; ++z)
      for (int64_t y = heights.begin; y < heights.end; ++y)
        visitor(corner + z * depth.dilation * depth.inputStep +
                    y * height.dilation * height.inputStep,
                sweep.firstTap + z * depth.tapStep + y * height.tapStep);
  }

  /// Where the last one starts, which no earlier row of the output has read.
  int64_t newest() const {
    const Axis &depth = sweep.axes[Depth], &height = sweep.axes[Height];
    return corner + (depths.end - 1) * depth.dilation * depth.inputStep +
           (heights.end - 1) * height.dilation * height.inputStep;
  }

private:
  const Sweep &sweep;
  Range depths, heights;
  int64_t corner = 0;
};

/// Fetches what a later strip will need, in the order of its addresses and a little with each
/// strip.
class Prefetcher {
public:
  Prefetcher(const float *start, int64_t pixelStep)
      : next(start + std::max<int64_t>(stripPixels * pixelStep, leastDistance)) {}

  HWY_INLINE void fetch(int64_t vectors) {
    for (const float *end = next + vectors * lanes; next < end; next += cacheLine)
      __builtin_prefetch(next, 0, 2);
  }

private:
  static constexpr int64_t cacheLine = 16, leastDistance = 1024;
  const float *next;
};

template <int width, int stride>
void forEachStripOf(const Sweep &sweep, Range rows, int64_t channels, const auto &visitor) {
  const Axis axis = sweep.axes[Width];
  const int64_t rowStep = sweep.axes[Height].inputStep,
                outputVectors = stripPixels * axis.outputStep / channels;
  Sweep::Position position = sweep.positionOf(rows.begin * axis.outputs);
  for (int64_t row = rows.begin; row < rows.end; ++row, sweep.advance(position, Height)) {
    const InputRows inputs(sweep, position);
    const int64_t rowStart = sweep.outputOffset(position);
    for (int64_t first = 0; first < axis.outputs; first += stripPixels) {
      int64_t pixels = std::min<int64_t>(stripPixels, axis.outputs - first), channel = 0,
              last = axis.source(first + pixels - 1, axis.taps - 1),
              end = std::clamp<int64_t>(last + 1, 0, axis.inputs),
              place = rowStart + first * axis.outputStep;
      const float *newest =
          visitor.input + inputs.newest() + axis.source(first, 0) * axis.inputStep;
      Prefetcher lastRow(newest, stride * channels), rowBefore(newest - rowStep, stride * channels),
          output(visitor.output() + place, axis.outputStep);
      auto visit = [&](auto strip) HWY_ATTR {
        lastRow.fetch(stripPixels * stride);
        if (stride > 1)
          rowBefore.fetch(stripPixels * stride);
        output.fetch(outputVectors);
        visitor(strip, inputs, channel, place + channel);
      };
      if (pixels == stripPixels && axis.source(first, 0) >= 0 && last < axis.inputs)
        for (; channel + lanes <= channels; channel += lanes)
          visit(Strip<width, stride, false>{axis, first, pixels, end, lanes});
      for (; channel < channels; channel += lanes)
        visit(Strip<width, stride, true>{axis, first, pixels, end, channels - channel});
    }
  }
}

/// Calls `visitor(strip, inputs, channel, place)`, where `place` is the strip's in the output.
void forEachStrip(const Sweep &sweep, Range rows, int64_t channels, const auto &visitor) {
  const Axis &axis = sweep.axes[Width];
  auto is = [&](int64_t taps, int64_t stride) {
    return axis.taps == taps && axis.stride == stride && axis.dilation == 1;
  };
  if (is(3, 1))
    forEachStripOf<3, 1>(sweep, rows, channels, visitor);
  else if (is(3, 2))
    forEachStripOf<3, 2>(sweep, rows, channels, visitor);
  else if (is(5, 1))
    forEachStripOf<5, 1>(sweep, rows, channels, visitor);
  else if (is(5, 2))
    forEachStripOf<5, 2>(sweep, rows, channels, visitor);
  else if (is(7, 1))
    forEachStripOf<7, 1>(sweep, rows, channels, visitor);
  else
    forEachStripOf<1, 1>(sweep, rows, channels, visitor);
}

struct Forward {
  template <typename S>
  HWY_INLINE void operator()(S strip, const InputRows &inputs, int64_t channel,
                             int64_t place) const {
    const Axis &axis = strip.axis;
    Floats sums[stripPixels];
    Floats bias = strip.load(finish.shifts + channel);
    UNROLLED for (Floats &sum : sums) sum = bias;
    inputs.forEach([&](int64_t offset, int64_t number) HWY_ATTR {
      for (int64_t first = 0; first < axis.taps; first += S::taps) {
        Floats weight[S::taps];
        UNROLLED for (int tap = 0; tap < S::taps; ++tap) weight[tap] = strip.load(
            weights.first + channel + (number + (first + tap) * axis.tapStep) * weights.step);
        strip.forEachProduct(input + offset + channel, first,
                             [&](int pixel, int tap, Floats x) HWY_ATTR {
                               sums[pixel] = hn::MulAdd(x, weight[tap], sums[pixel]);
                             });
      }
    });
    complete</*isInteger=*/false>(finish, [&](auto visitor) HWY_ATTR {
      UNROLLED for (int pixel = 0; pixel < stripPixels; ++pixel) {
        if (strip.has(pixel))
          visitor(sums[pixel], place + pixel * axis.outputStep, strip.count());
      }
    });
    if (activation.needsPass() && channel + lanes >= channels)
      activation.applyToRows(output() + place - channel, strip.pixels, axis.outputStep,
                             {0, channels});
  }
  float *output() const { return static_cast<float *>(finish.output); }

  int64_t channels;
  const float *input;
  Rows<const float> weights;
  Finish finish;
  const Activation &activation;
};

struct Backward {
  template <typename S>
  HWY_INLINE void operator()(S strip, const InputRows &inputs, int64_t channel,
                             int64_t place) const {
    const Axis &axis = strip.axis;
    Floats factors[stripPixels];
    UNROLLED for (int pixel = 0; pixel < stripPixels; ++pixel) factors[pixel] =
        strip.has(pixel) ? strip.load(gradient + place + pixel * axis.outputStep) : hn::Zero(d);
    inputs.forEach([&](int64_t offset, int64_t number) HWY_ATTR {
      for (int64_t first = 0; first < axis.taps; first += S::taps) {
        Floats parts[S::taps];
        clear(parts);
        strip.forEachProduct(input + offset + channel, first,
                             [&](int pixel, int tap, Floats x) HWY_ATTR {
                               parts[tap] = hn::MulAdd(x, factors[pixel], parts[tap]);
                             });
        UNROLLED for (int tap = 0; tap < S::taps; ++tap) {
          float *sum = sums.first + (number + first + tap) * sums.step + channel;
          strip.store(strip.load(sum) + parts[tap], sum);
        }
      }
    });
  }
  const float *output() const { return gradient; }

  const float *input, *gradient;
  Rows<float> sums;
};

void convolveDepthwise(const Sweep &sweep, Range rows, int64_t channels, const float *input,
                       Rows<const float> weights, const Finish &finish,
                       const Activation &activation) {
  forEachStrip(sweep, rows, channels, Forward{channels, input, weights, finish, activation});
}

void addDepthwiseGradient(const Sweep &sweep, Range rows, int64_t channels, const float *input,
                          const float *gradient, Rows<float> sums) {
  forEachStrip(sweep, rows, channels, Backward{input, gradient, sums});
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void convolveDepthwise(const Sweep &sweep, Range rows, int64_t channels, const float *input,
                       Rows<const float> weights, const Finish &finish,
                       const Activation &activation) {
  DISPATCH(convolveDepthwise, sweep, rows, channels, input, weights, finish, activation);
}
void addDepthwiseGradient(const Sweep &sweep, Range rows, int64_t channels, const float *input,
                          const float *gradient, Rows<float> sums) {
  DISPATCH(addDepthwiseGradient, sweep, rows, channels, input, gradient, sums);
}

} // namespace nncc::cpu::conv
#endif
