#include "runtime/backends/cpu/conv/Sliding.h"

#define NNCC_WANTS_VNNI
#include "runtime/backends/cpu/Dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Sliding.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

/// A column of a window, for one vector of channels. With VNNI, each lane holds the bytes of up to
/// four rows. Otherwise it holds a float, in which sums of so few int8 products are exact.
template <typename Input, int size>
struct Column {
  static constexpr bool hasQuads = HWY_TARGET == HWY_AVX3_DL && std::is_integral_v<Input>;
  static constexpr int words = hasQuads ? (size + 3) / 4 : size;
  using Word = std::conditional_t<hasQuads, Integers, Floats>;

  /// `rowAt(y)` gives the address of a row's channels.
  static HWY_INLINE Word load(int word, auto rowAt, int64_t count) {
    if constexpr (!hasQuads) {
      return loadUpTo(rowAt(word), count);
    } else {
#if HWY_TARGET == HWY_AVX3_DL
      constexpr hn::ScalableTag<uint8_t> bytes;
      constexpr hn::BlockDFromD<decltype(bytes)> block;
      auto row = [&](int y) HWY_ATTR {
        const auto *from = reinterpret_cast<const uint8_t *>(rowAt(4 * word + y));
        return count >= lanes ? hn::LoadU(block, from) : hn::LoadN(block, from, count);
      };
      if (4 * word + 1 == size)
        return hn::PromoteTo(integers, row(0));
      auto rows = hn::ZeroExtendResizeBitCast(bytes, block, row(0));
      rows = hn::InsertBlock<2>(hn::InsertBlock<1>(rows, row(1)), row(2));
      if (size > 3)
        rows = hn::InsertBlock<3>(rows, row(3));
      auto sources =
          hn::Iota(integers, 0) * hn::Set(integers, 0x01010101) + hn::Set(integers, 0x30201000);
      return hn::BitCast(
          integers,
          hn::TableLookupLanes(rows, hn::IndicesFromVec(bytes, hn::BitCast(bytes, sources))));
#endif
    }
  }
};

/// One vector of channels. Each column of the input is loaded once, and added to the sums of all
/// the windows that cover it. Unless it `isGeneral`, the vector is whole, nothing is added to the
/// result, and that has the input's type.
template <typename Input, int size, int stride, bool isGeneral>
class Slider {
public:
  HWY_INLINE Slider(const SlidingWindow &window, int64_t channel, const Input *padding)
      : window(window), padding(padding), finish(specialize(window.finish)), channel(channel),
        count(isGeneral ? window.channels - channel : lanes),
        multipliers(multipliersOf(finish, channel, count)),
        shifts(shiftsOf(finish, channel, count)) {
    const auto *first = static_cast<const Weight *>(window.weights) + channel;
    UNROLLED for (int x = 0; x < size; ++x) UNROLLED for (int word = 0; word < words; ++word)
        weights[word][x] = Column<Input, size>::load(
            word, [&](int y) { return first + (y * size + x) * window.weightStep; }, lanes);
  }

  HWY_INLINE void runRow(int64_t row) {
    const Axis height = window.height, width = window.width;
    const int64_t placeStep = window.channels;
    const bool addsPadding = isInteger && window.padValue != 0;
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
    const Word start = hn::BitCast(hn::DFromV<Word>(), isInteger ? hn::Zero(d) : shifts);
    Word sums[open];
    UNROLLED for (Word &sum : sums) sum = start;
    int64_t column = width.origin, place = window.place + row * width.outputs * placeStep + channel;
    for (int64_t output = 1 - open; output < width.outputs; ++output) {
      UNROLLED for (int phase = 0; phase < stride; ++phase, ++column) {
        auto add = [&](auto rowAt) HWY_ATTR {
          UNROLLED for (int word = 0; word < words; ++word) {
            Word input = Column<Input, size>::load(word, rowAt, count);
            UNROLLED for (int age = 0; age * stride + phase < size; ++age) sums[age] =
                multiplyAdd(input, weights[word][age * stride + phase], sums[age]);
          }
        };
        if (HWY_LIKELY(static_cast<uint64_t>(column) < static_cast<uint64_t>(width.inputs))) {
          add([&](int y) { return rows[y]; });
          UNROLLED for (int y = 0; y < size; ++y) rows[y] += steps[y];
        } else if (addsPadding) {
          add([&](int) { return padding; });
        }
      }
      if (output >= 0) {
        Floats value = toFloats(sums[open - 1]);
        if (isInteger)
          value = hn::MulAdd(value, multipliers, shifts);
        complete<isInteger>(finish, [&](auto visitor) HWY_ATTR { visitor(value, place, count); });
        place += placeStep;
      }
      UNROLLED for (int age = open - 1; age > 0; --age) sums[age] = sums[age - 1];
      sums[0] = start;
    }
  }

private:
  static constexpr bool isInteger = std::is_integral_v<Input>;
  static constexpr int words = Column<Input, size>::words;
  using Word = Column<Input, size>::Word;
  static HWY_INLINE Finish specialize(Finish finish) {
    if (!isGeneral) {
      finish.residual = nullptr;
      finish.addsBytes = false;
      finish.writesBytes = isInteger;
    }
    return finish;
  }

  using Weight = std::conditional_t<isInteger, int8_t, float>;

  const SlidingWindow &window;
  /// A vector's worth.
  const Input *padding;
  const Finish finish;
  const int64_t channel, count;
  const Floats multipliers, shifts;
  Word weights[words][size];
};

template <typename Input, int size, int stride, bool isGeneral>
HWY_FLATTEN HWY_NOINLINE void slideVector(const SlidingWindow &window, Range rows,
                                          int64_t channel) {
  Input padding[lanes];
  std::ranges::fill(padding, window.padValue);
  Slider<Input, size, stride, isGeneral> slider(window, channel, padding);
  for (int64_t row = rows.begin; row < rows.end; ++row)
    slider.runRow(row);
}

template <typename Input, int size, int stride>
void slideAs(const SlidingWindow &window, Range rows) {
  // Enough pixels to repay loading the weights, and few enough to stay in the cache.
  constexpr int64_t piecePixels = 112;
  forEachPart(rows, ceilDiv(piecePixels, window.width.outputs), [&](Range piece) {
    int64_t channel = 0;
    bool isUsual = !window.finish.residual && window.finish.writesBytes == window.isInteger;
    for (; isUsual && channel + lanes <= window.channels; channel += lanes)
      slideVector<Input, size, stride, false>(window, piece, channel);
    for (; channel < window.channels; channel += lanes)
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
