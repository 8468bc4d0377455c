// A `Product` on Intel's matrix unit. Highway includes this file once for each instruction set.

#if defined(NNCC_CONV_AMX_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNCC_CONV_AMX_PRODUCT_INL_H
#undef NNCC_CONV_AMX_PRODUCT_INL_H
#else
#define NNCC_CONV_AMX_PRODUCT_INL_H
#endif

#include "runtime/backends/cpu/conv/Arithmetic-inl.h"
#include "runtime/backends/cpu/conv/Product.h"

#if HWY_TARGET <= HWY_AVX3
#include "runtime/backends/cpu/conv/Amx.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

/// Multiplies two strips of rows by two vectors of filters at a time. `Sum` is float for factors in
/// bfloat16, and an integer for bytes.
template <typename Sum>
class AmxMultiplier {
public:
  /// Returns false, and does nothing, if the machine or the product does not suit.
  static bool tryToRun(const Product &product) {
    constexpr size_t fewestRows = 4;
    // A short sum of bytes is faster in vectors, where it is finished in registers.
    constexpr int64_t fewestWords = 4, shortestSum = isInteger ? 32 : fewestWords;
    const auto &rows = product.rows;
    if (targetIsa() != Isa::Amx || rows.size() < fewestRows || rows[0].input >= rows[1].input ||
        product.depthStep != Product::wordBytes || product.blockWidth % lanes != 0 ||
        wordsAtOnce(product.depth) < fewestWords ||
        product.depth * std::ssize(product.segments) < shortestSum ||
        !std::ranges::is_sorted(rows, {}, &Product::Row::input) || !amx::isAllowed())
      return false;
    AmxMultiplier(product).run();
    return true;
  }

private:
  static constexpr bool isInteger = std::is_integral_v<Sum>;
  /// The tile registers. Sums come first, by strip and then by vector.
  enum : uint8_t { Sums = 0, Inputs = 4, Weights = 6 };

  /// The rows that one tile holds. Its lines lie evenly apart, so some may be of no use, such as
  /// those in the padding between two rows of an image.
  struct Strip {
    int64_t input = 0;
    std::span<const Product::Row> rows;
    std::array<uint8_t, amx::side> lines;
  };

  /// All tiles of inputs have one width, which must therefore divide the depth.
  static int64_t wordsAtOnce(int64_t depth) {
    int64_t words = amx::side;
    while (depth % words != 0)
      --words;
    return words;
  }

  explicit AmxMultiplier(const Product &product)
      : product(product), left(product.rows), words(wordsAtOnce(product.depth)),
        lineStep(left[1].input - left[0].input),
        height(std::min((left.back().input - left[0].input) / lineStep, amx::side)) {
    const int64_t steps = ceilDiv(std::ssize(left), 2 * height) *
                          ceilDiv(product.filters.size(), 2 * lanes) * (product.depth / words);
    fetchStep = alignUp(std::ssize(product.upcoming) / std::max<int64_t>(steps, 1));
  }

  HWY_FLATTEN void run() {
    amx::Shapes shapes;
    shapes.set({Sums, Inputs}, height, lanes);
    shapes.set({Inputs, Weights}, height, words);
    shapes.set({Weights, amx::registers}, words, lanes);
    const amx::Use use(shapes);
    while (!left.empty()) {
      const Strip upper = takeStrip(), lower = takeStrip();
      forEachPart(product.filters, 2 * lanes, [&](Range filters) HWY_ATTR {
        accumulate(upper, lower, filters);
        complete<Sums>(upper, filters);
        complete<Sums + 2>(lower, filters);
      });
    }
  }

  Strip takeStrip() {
    Strip strip{};
    if (left.empty())
      return strip;
    // Near the end a strip starts early, so as not to read past the last row.
    const int64_t excess = left[0].input + (height - 1) * lineStep - left.back().input;
    strip.input = left[0].input - (excess > 0 ? ceilDiv(excess, lineStep) * lineStep : 0);
    size_t count = 0;
    for (int line = 0; line < height && count < left.size(); ++line)
      if (left[count].input == strip.input + line * lineStep)
        strip.lines[count++] = line;
    strip.rows = left.first(count);
    left = left.subspan(count);
    return strip;
  }

  void accumulate(const Strip &upper, const Strip &lower, Range filters) {
    const bool hasLower = !lower.rows.empty(), hasRight = filters.size() > lanes;
    const int64_t lineBytes = product.blockWidth * Product::wordBytes;
    amx::clear<Sums, Sums + 1, Sums + 2, Sums + 3>();
    for (auto [at, tap] : product.segments) {
      const std::byte *input = product.input + at,
                      *weights = product.weights + tap * product.tapStep +
                                 (filters.begin - product.filters.begin) * Product::wordBytes;
      for (int64_t step = 0; step < product.depth / words; ++step) {
        amx::load<Inputs>(input + upper.input, lineStep);
        amx::loadOnce<Weights>(weights, lineBytes);
        amx::multiplyAdd<Sum, Sums, Inputs, Weights>();
        if (hasRight) {
          amx::loadOnce<Weights + 1>(weights + lanes * Product::wordBytes, lineBytes);
          amx::multiplyAdd<Sum, Sums + 1, Inputs, Weights + 1>();
        }
        if (hasLower) {
          amx::load<Inputs + 1>(input + lower.input, lineStep);
          amx::multiplyAdd<Sum, Sums + 2, Inputs + 1, Weights>();
          if (hasRight)
            amx::multiplyAdd<Sum, Sums + 3, Inputs + 1, Weights + 1>();
        }
        prefetch(tap * product.tapStep, fetched + step * fetchStep);
        input += words * Product::wordBytes;
        weights += words * lineBytes;
      }
    }
    fetched += product.depth / words * fetchStep;
  }

  void prefetch(int64_t offset, int64_t begin) const {
    const int64_t end = std::min(begin + fetchStep, std::ssize(product.upcoming));
    for (int64_t byte = begin; byte < end; byte += alignment)
      __builtin_prefetch(product.upcoming.data() + offset + byte, 0, 2);
  }

  template <int firstTile>
  void complete(const Strip &strip, Range filters) const {
    if (strip.rows.empty())
      return;
    alignas(alignment) Sum sums[2][amx::side][lanes];
    amx::store<firstTile>(sums[0], sizeof sums[0][0]);
    amx::store<firstTile + 1>(sums[1], sizeof sums[0][0]);

    const Finish finish = product.finish;
    for (int64_t filter = filters.begin, v = 0; filter < filters.end; filter += lanes, ++v) {
      const int64_t width = filters.end - filter, first = product.place + filter;
      const Floats multiplier = isInteger ? multipliersOf(finish, filter, width) : splat(1),
                   shift = shiftsOf(finish, filter, width);
      for (size_t row = 0; row < strip.rows.size(); ++row) {
        const auto sum = hn::Load(hn::ScalableTag<Sum>(), sums[v][strip.lines[row]]);
        Floats value = hn::MulAdd(toFloats(sum), multiplier, shift);
        HWY_NAMESPACE::complete<isInteger>(finish, [&](auto visitor) HWY_ATTR {
          visitor(value, first + strip.rows[row].place, width);
        });
      }
    }
  }

  const Product &product;
  std::span<const Product::Row> left;
  /// The width of a tile of inputs, the bytes between its lines, and their number.
  const int64_t words, lineStep, height;
  /// Bytes of `product.upcoming`.
  int64_t fetchStep, fetched = 0;
};

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
