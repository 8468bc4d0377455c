#include "runtime/backends/cpu/conv/Sliding.h"

#define NNCC_WANTS_VNNI
#include "runtime/backends/cpu/Dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Sliding.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Finish-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

/// One vector of channels. Each column of the input is loaded once, and added to the sums of all the
/// windows that cover it. Floats hold sums of int8 products exactly, since these are short.
template <typename Input, int size, int stride, bool isPartial>
class Slider {
public:
  HWY_INLINE Slider(const SlidingWindow &window, int64_t channel)
      : window(window), finish(window.finish), channel(channel),
        count(isPartial ? window.channels - channel : lanes),
        multipliers(multipliersOf(finish, channel, count)),
        shifts(shiftsOf(finish, channel, count)) {
    const auto *first = static_cast<const Weight *>(window.weights) + channel;
    UNROLLED for (int tap = 0; tap < size * size; ++tap) weights[tap / size][tap % size] =
        loadUpTo(first + tap * window.weightStep, lanes);
    std::ranges::fill(padding, window.padValue);
  }

  HWY_INLINE void runRow(int64_t row) {
    const Axis height = window.height, width = window.width;
    const int64_t placeStep = window.channels;
    const Input *rows[size];
    int64_t steps[size];
    UNROLLED for (int y = 0; y < size; ++y) {
      int64_t source = height.source(row, y);
      rows[y] = height.holds(source)
                    ? static_cast<const Input *>(window.input) + source * height.inputStep + channel
                    : padding;
      steps[y] = height.holds(source) ? width.inputStep : 0;
    }
    // The newest window is first.
    constexpr int open = (size + stride - 1) / stride;
    const Floats start = isInteger ? hn::Zero(d) : shifts;
    Floats sums[open];
    UNROLLED for (Floats &sum : sums) sum = start;
    int64_t column = width.origin, place = window.place + row * width.outputs * placeStep + channel;
    for (int64_t output = 1 - open; output < width.outputs; ++output) {
      UNROLLED for (int phase = 0; phase < stride; ++phase, ++column) {
        auto add = [&](int y, Floats input) HWY_ATTR {
          UNROLLED for (int age = 0; age * stride + phase < size; ++age) sums[age] =
              hn::MulAdd(input, weights[y][age * stride + phase], sums[age]);
        };
        if (HWY_LIKELY(static_cast<uint64_t>(column) < static_cast<uint64_t>(width.inputs))) {
          UNROLLED for (int y = 0; y < size; ++y) {
            add(y, loadUpTo(rows[y], count));
            rows[y] += steps[y];
          }
        } else if (isInteger && window.padValue != 0) {
          UNROLLED for (int y = 0; y < size; ++y) add(y, splat(window.padValue));
        }
      }
      if (output >= 0) {
        Floats value = isInteger ? hn::MulAdd(sums[open - 1], multipliers, shifts) : sums[open - 1];
        complete<isInteger>(finish, [&](auto visitor) HWY_ATTR { visitor(value, place, count); });
        place += placeStep;
      }
      UNROLLED for (int age = open - 1; age > 0; --age) sums[age] = sums[age - 1];
      sums[0] = start;
    }
  }

private:
  static constexpr bool isInteger = std::is_integral_v<Input>;
  using Weight = std::conditional_t<isInteger, int8_t, float>;

  const SlidingWindow &window;
  const Finish finish;
  const int64_t channel, count;
  const Floats multipliers, shifts;
  Floats weights[size][size];
  Input padding[lanes];
};

template <typename Input, int size, int stride, bool isPartial>
HWY_FLATTEN HWY_NOINLINE void slideVector(const SlidingWindow &window, Range rows, int64_t channel) {
  Slider<Input, size, stride, isPartial> slider(window, channel);
  for (int64_t row = rows.begin; row < rows.end; ++row)
    slider.runRow(row);
}

template <typename Input, int size, int stride>
void slideAs(const SlidingWindow &window, Range rows) {
  // Enough pixels to repay loading the weights, and few enough to stay in the cache.
  constexpr int64_t piecePixels = 112;
  forEachPart(rows, ceilDiv(piecePixels, window.width.outputs), [&](Range piece) {
    int64_t channel = 0;
    for (; channel + lanes <= window.channels; channel += lanes)
      slideVector<Input, size, stride, false>(window, piece, channel);
    if (channel < window.channels)
      slideVector<Input, size, stride, true>(window, piece, channel);
  });
}

template <typename Input>
void slideOn(const SlidingWindow &window, Range rows) {
  bool isSmall = window.width.taps == 3;
  if (window.width.stride == 1)
    (isSmall ? slideAs<Input, 3, 1> : slideAs<Input, 5, 1>)(window, rows);
  else
    (isSmall ? slideAs<Input, 3, 2> : slideAs<Input, 5, 2>)(window, rows);
}

void slide(const SlidingWindow &window, Range rows) {
  (window.isInteger ? slideOn<uint8_t> : slideOn<float>)(window, rows);
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

bool SlidingWindow::suits(const Window &window) {
  return (window.kernel == Shape{3, 3} || window.kernel == Shape{5, 5}) && window.strides[1] <= 2 &&
         window.dilations[1] == 1;
}

void slide(const SlidingWindow &window, Range rows) { DISPATCH(slide, window, rows); }

} // namespace nncc::cpu::conv
#endif
