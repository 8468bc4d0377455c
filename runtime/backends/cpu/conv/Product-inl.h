// The loops of a `Product`, on floats or on bytes. Highway includes this file once for each
// instruction set.

#if defined(NNCC_CONV_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNCC_CONV_PRODUCT_INL_H
#undef NNCC_CONV_PRODUCT_INL_H
#else
#define NNCC_CONV_PRODUCT_INL_H
#endif

#include "runtime/backends/cpu/conv/Arithmetic-inl.h"
#include "runtime/backends/cpu/conv/Product.h"

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

/// Terms whose factors are multiplied as they are loaded.
struct PlainTerms {
  static constexpr int sumRegisters = mostSums, wordsEachStep = 1;
  /// Whether `asInput` adds a constant, which the sums must make up for.
  static constexpr bool movesInputs = false;
  /// `load(i)` gives a step's words.
  static HWY_INLINE auto asInput(auto load) { return load(0); }
  static HWY_INLINE auto asWeight(auto load) { return load(0); }
};

/// Runs a product in tiles whose sums stay in registers. `Terms` is like `PlainTerms`, and also has
/// a `Word` and a `multiplyAdd`.
template <typename Terms>
class Multiplier {
public:
  static void run(const Product &product) {
    if (product.filters.size() <= widestTile)
      return runNarrow(product);
    forEachPart(product.filters, widestTile, [&](Range filters) HWY_ATTR {
      Product part = product;
      part.filters = filters;
      part.weights += (filters.begin - product.filters.begin) * Product::wordBytes;
      runNarrow(part);
    });
  }

private:
  using Word = Terms::Word;
  static constexpr hn::ScalableTag<Word> words{};
  using Words = hn::Vec<decltype(words)>;
  static constexpr bool isInteger = std::is_integral_v<Word>;
  static constexpr int mostRows = 8, widestTile = mostVectors * lanes;

  /// What passes from one tile to the next.
  struct Cursor {
    const Product::Row *rows;
    const std::byte *upcoming;
    int64_t fetchStep;
  };

  static constexpr int rowsFor(int vectors) {
    return std::min(Terms::sumRegisters / vectors, mostRows);
  }

  template <int... shapes>
  static constexpr auto tableOf(std::integer_sequence<int, shapes...>) {
    return std::array{runTiles<std::min(shapes % mostRows + 1, rowsFor(shapes / mostRows + 1)),
                               shapes / mostRows + 1>...};
  }

  static void runNarrow(const Product &product) {
    static constexpr auto table =
        tableOf(std::make_integer_sequence<int, mostVectors * mostRows>());
    const int64_t vectors = ceilDiv(product.filters.size(), lanes),
                  count = std::ssize(product.rows);
    // Tiles differ by at most a row, so that none is too short to keep the multipliers busy.
    const int64_t tiles = ceilDiv(count, rowsFor(vectors)), rows = count / tiles,
                  taller = count % tiles;
    const int64_t steps = std::max<int64_t>(tiles * product.depth, 1);
    Cursor cursor{product.rows.data(),
                  product.upcoming.empty() ? product.weights : product.upcoming.data(),
                  std::min<int64_t>(ceilDiv(product.upcoming.size(), steps), alignment)};
    if (taller > 0)
      table[(vectors - 1) * mostRows + rows](product, cursor, taller);
    table[(vectors - 1) * mostRows + rows - 1](product, cursor, tiles - taller);
  }

  template <int rows, int vectors>
  static HWY_INLINE void accumulate(Words (&sums)[rows][vectors], const Product &product,
                                    Cursor cursor) {
    const std::byte *windows[rows];
    UNROLLED for (int r = 0; r < rows; ++r) windows[r] = product.input + cursor.rows[r].input;
    const int64_t blockWidth = product.blockWidth, depthStep = product.depthStep;
    for (auto [at, tap] : product.segments) {
      const auto *weights = reinterpret_cast<const Word *>(product.weights + tap * product.tapStep);
      const Word *end = weights + product.depth * blockWidth;
      const std::byte *upcoming = cursor.upcoming + tap * product.tapStep;
      do {
        auto weightAt = [&](int v) HWY_ATTR {
          return Terms::asWeight([&](int i) HWY_ATTR {
            return hn::LoadU(words, weights + i * blockWidth + v * lanes);
          });
        };
        decltype(weightAt(0)) weight[vectors];
        UNROLLED for (int v = 0; v < vectors; ++v) weight[v] = weightAt(v);
        __builtin_prefetch(upcoming, 0, 2);
        UNROLLED for (int r = 0; r < rows; ++r) {
          auto input = Terms::asInput([&](int i) HWY_ATTR {
            Word word;
            std::memcpy(&word, windows[r] + at + i * Product::wordBytes, sizeof word);
            return hn::Set(words, word);
          });
          UNROLLED for (int v = 0; v < vectors; ++v) sums[r][v] =
              Terms::multiplyAdd(input, weight[v], sums[r][v]);
        }
        at += Terms::wordsEachStep * depthStep;
        upcoming += Terms::wordsEachStep * cursor.fetchStep;
        weights += Terms::wordsEachStep * blockWidth;
      } while (weights != end);
    }
  }

  /// What a vector of integer sums starts from, so that a row of zeros ends at zero.
  static HWY_INLINE Words startOf(const Product &product, int vector) {
    Words sums = hn::Zero(words);
    if constexpr (Terms::movesInputs) {
      const Words zeros = Terms::asInput([](int) HWY_ATTR { return hn::Zero(words); });
      for (const Product::Segment &segment : product.segments) {
        const auto *weights =
            reinterpret_cast<const Word *>(product.weights + segment.tap * product.tapStep);
        for (int64_t k = 0; k < product.depth; ++k)
          sums = Terms::multiplyAdd(
              zeros, hn::LoadU(words, weights + k * product.blockWidth + vector * lanes), sums);
      }
    }
    return hn::Neg(sums);
  }

  /// The processor does not foresee writes to a few columns of many rows.
  template <int rows, int vectors>
  static HWY_INLINE void prefetchResults(float *first, const Product::Row *some) {
    constexpr int cacheLine = alignment / sizeof(float);
    UNROLLED for (int r = 0; r < rows; ++r) {
      UNROLLED for (int end = vectors * lanes; end > 0; end -= cacheLine)
          __builtin_prefetch(first + some[r].place + end - 1);
    }
  }

  template <int rows, int vectors>
  static HWY_FLATTEN void runTiles(const Product &product, Cursor &shared, int64_t tiles) {
    const Finish finish = product.finish;
    const int64_t first = product.place + product.filters.begin;
    auto widthOf = [last = product.filters.size() - (vectors - 1) * lanes](int v) {
      return v + 1 < vectors ? lanes : last;
    };
    Floats multipliers[vectors], shifts[vectors];
    Words starts[vectors];
    UNROLLED for (int v = 0; v < vectors; ++v) {
      multipliers[v] = multipliersOf(finish, product.filters.begin + v * lanes, widthOf(v));
      shifts[v] = shiftsOf(finish, product.filters.begin + v * lanes, widthOf(v));
      if constexpr (isInteger)
        starts[v] = startOf(product, v);
      else
        starts[v] = shifts[v];
    }
    Cursor cursor = shared;
    for (; tiles > 0; --tiles) {
      Words sums[rows][vectors];
      Floats values[rows][vectors];
      UNROLLED for (int r = 0; r < rows; ++r) UNROLLED for (int v = 0; v < vectors; ++v)
          sums[r][v] = starts[v];
      if constexpr (!isInteger)
        prefetchResults<rows, vectors>(static_cast<float *>(finish.output) + first, cursor.rows);
      accumulate(sums, product, cursor);
      UNROLLED for (int r = 0; r < rows; ++r) UNROLLED for (int v = 0; v < vectors; ++v) {
        if constexpr (isInteger)
          values[r][v] = hn::MulAdd(hn::ConvertTo(d, sums[r][v]), multipliers[v], shifts[v]);
        else
          values[r][v] = sums[r][v];
      }
      int64_t places[rows];
      UNROLLED for (int r = 0; r < rows; ++r) places[r] = first + cursor.rows[r].place;
      complete<isInteger>(finish, [&](auto visitor) HWY_ATTR {
        UNROLLED for (int r = 0; r < rows; ++r) UNROLLED for (int v = 0; v < vectors; ++v)
            visitor(values[r][v], places[r] + v * lanes, widthOf(v));
      });
      cursor.rows += rows;
      cursor.upcoming += product.depth * cursor.fetchStep;
    }
    shared = cursor;
  }
};

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
