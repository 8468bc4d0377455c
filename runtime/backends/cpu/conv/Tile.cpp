#include "runtime/backends/cpu/conv/Tile.h"

#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/core/Layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Tile.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

constexpr int rowsFor(int vectors) { return std::min(mostSums / vectors, Tile::mostRows); }

template <int rows, int vectors>
HWY_INLINE void finish(Floats (&sums)[rows][vectors], const Tile &tile) {
  const Epilogue epilogue = tile.epilogue;
  auto widthOf = [last = tile.columns - (vectors - 1) * lanes](int v) {
    return v + 1 < vectors ? lanes : last;
  };
  if (epilogue.addend)
    UNROLLED for (int r = 0; r < rows; ++r) UNROLLED for (int v = 0; v < vectors; ++v) sums[r][v] +=
        loadUpTo(epilogue.addend + tile.places[r] + v * lanes, widthOf(v));
  if (epilogue.clamps()) {
    Floats low = splat(epilogue.activation->low()), high = splat(epilogue.activation->high());
    UNROLLED for (int r = 0; r < rows; ++r) UNROLLED for (int v = 0; v < vectors; ++v) sums[r][v] =
        clamp(sums[r][v], low, high);
  }
  UNROLLED for (int r = 0; r < rows; ++r) {
    float *output = epilogue.output + tile.places[r];
    UNROLLED for (int v = 0; v < vectors; ++v)
        storeUpTo(sums[r][v], output + v * lanes, widthOf(v));
  }
}

template <int rows, int vectors>
void multiplyShaped(const Tile &tile) {
  Floats sums[rows][vectors];
  UNROLLED for (int v = 0; v < vectors; ++v) {
    const float *bias = tile.epilogue.bias;
    Floats start = bias ? loadUpTo(bias + v * lanes, tile.columns - v * lanes) : hn::Zero(d);
    UNROLLED for (int r = 0; r < rows; ++r) {
      sums[r][v] = start;
      __builtin_prefetch(tile.epilogue.output + tile.places[r] + v * lanes);
    }
  }
  const int64_t inputStep = tile.inputStep, weightStep = tile.weightStep,
                end = tile.depth * inputStep;
  for (const Tile::Segment &segment : tile.segments) {
    const float *weights = tile.weights + segment.weightOffset,
                *upcoming = tile.upcoming + segment.weightOffset;
    int64_t at = 0;
    do {
      Floats weight[vectors];
      UNROLLED for (int v = 0; v < vectors; ++v) weight[v] = hn::LoadU(d, weights + v * lanes);
      __builtin_prefetch(upcoming, 0, 2);
      UNROLLED for (int r = 0; r < rows; ++r) {
        Floats input = splat(segment.rows[r][at]);
        UNROLLED for (int v = 0; v < vectors; ++v) sums[r][v] =
            hn::MulAdd(input, weight[v], sums[r][v]);
      }
      weights += weightStep;
      upcoming += Tile::prefetchStep;
    } while ((at += inputStep) != end);
  }
  finish(sums, tile);
}

template <int... shapes>
constexpr auto tableOf(std::integer_sequence<int, shapes...>) {
  return std::array{
      multiplyShaped<std::min(shapes % Tile::mostRows + 1, rowsFor(shapes / Tile::mostRows + 1)),
                     shapes / Tile::mostRows + 1>...};
}

void multiply(const Tile &tile) {
  static constexpr auto table =
      tableOf(std::make_integer_sequence<int, mostVectors * Tile::mostRows>());
  table[(tile.columns - 1) / lanes * Tile::mostRows + tile.rows - 1](tile);
  if (tile.epilogue.needsPass())
    for (int64_t r = 0; r < tile.rows; ++r)
      tile.epilogue.activation->applyTo(tile.epilogue.output + tile.places[r], tile.columns);
}

TileShape tileShapeFor(int64_t columns) {
  int64_t all = ceilDiv(columns, lanes), vectors = ceilDiv(all, ceilDiv(all, mostVectors));
  // A block that was packed for AVX2 must make a whole vector for AVX-512.
  if (lanes == 8)
    vectors = 2;
  return {rowsFor(vectors), vectors * lanes};
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

TileShape tileShapeFor(int64_t columns) { DISPATCH(tileShapeFor, columns); }
void multiply(const Tile &tile) { DISPATCH(multiply, tile); }

} // namespace nncc::cpu::conv
#endif
