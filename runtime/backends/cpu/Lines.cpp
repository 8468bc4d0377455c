// Kernels that walk along one axis of a dense tensor of any type: scans, reductions that have no
// vector loop, and finding the element that ranks first. Neighbouring lines advance together.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/core/Scalar.h"

#include <numeric>

namespace nncc::cpu {
namespace {

constexpr int64_t stripWidth = 256;

/// Some neighbouring lines, whose first elements lie `column` into the `slab`th outer position.
struct Strip {
  int64_t start(int64_t length) const { return slab * length * split.inner + column; }

  AxisSplit split;
  int64_t slab, column, width;
};

/// `kernel(strip, buffers)` is a plain function, so that each type adds only its own loop.
Selection implementByStrips(const char *name, AxisSplit split,
                            void (*kernel)(Strip, const Buffers &)) {
  return implement(name, [=](const Buffers &buffers) {
    const int64_t strips = ceilDiv(split.inner, stripWidth);
    parallelFor(split.outer * strips, split.length * std::min(split.inner, stripWidth),
                [&](int64_t item, int64_t end) {
                  for (; item < end; ++item) {
                    const int64_t column = item % strips * stripWidth;
                    kernel(
                        {split, item / strips, column, std::min(stripWidth, split.inner - column)},
                        buffers);
                  }
                });
  });
}

template <Function combiner, typename T>
[[gnu::flatten]] T combineTwo(T a, T b) {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, float, int64_t>;
  return convert<T>(scalar::apply(combiner, convert<Wide>(a), convert<Wide>(b), Wide()));
}

/// Several running totals fill a vector.
template <Function combiner, typename T>
T reduceRow(const T *row, int64_t length) {
  constexpr int64_t width = 32;
  auto combine = [](T a, T b) { return combineTwo<combiner>(a, b); };
  if (length < 2 * width)
    return std::accumulate(row + 1, row + length, convert<T>(row[0]), combine);
  std::array<T, width> totals;
  std::copy_n(row, width, totals.begin());
  int64_t done = width;
  for (; done + width <= length; done += width)
#pragma omp simd
    for (int64_t i = 0; i < width; ++i)
      totals[i] = combine(totals[i], row[done + i]);
  const T total = std::accumulate(totals.begin() + 1, totals.end(), totals[0], combine);
  return std::accumulate(row + done, row + length, total, combine);
}

/// A scan keeps every total, and a reduction only the last.
template <Function combiner, typename T, bool isScan>
[[gnu::flatten]] void accumulate(Strip strip, const Buffers &buffers) {
  const auto [outer, length, inner] = strip.split;
  const T *in = buffers.input<T>() + strip.start(length);
  T *out = buffers.output<T>() + strip.start(isScan ? length : 1);
  if (inner == 1) {
    *out = reduceRow<combiner>(in, isScan ? 1 : length);
    if constexpr (isScan)
      std::inclusive_scan(
          in + 1, in + length, out + 1, [](T a, T b) { return combineTwo<combiner>(a, b); }, *out);
    return;
  }
  std::transform(in, in + strip.width, out, convert<T, T>);
  for (int64_t i = 1; i < length; ++i) {
    const T *row = in + i * inner, *before = out;
    out += isScan ? inner : 0;
#pragma omp simd
    for (int64_t column = 0; column < strip.width; ++column)
      out[column] = combineTwo<combiner>(before[column], row[column]);
  }
}

/// NaN ranks above every number.
template <typename T>
bool ranksAbove(T a, T b) {
  if constexpr (std::is_floating_point_v<T>)
    return !(a <= b) && !std::isnan(b);
  return a > b;
}

template <typename T, bool largestFirst>
void findFirstRank(Strip strip, const Buffers &buffers) {
  const auto [outer, length, inner] = strip.split;
  const T *in = buffers.input<T>() + strip.start(length);
  T *values = buffers.output<T>(0) + strip.start(1);
  int64_t *positions = buffers.output<int64_t>(1) + strip.start(1);
  auto precedes = [](T a, T b) { return largestFirst ? ranksAbove(a, b) : ranksAbove(b, a); };
  if (inner == 1) {
    const T *best = std::min_element(in, in + length, precedes);
    *values = *best;
    *positions = best - in;
    return;
  }
  std::copy_n(in, strip.width, values);
  std::fill_n(positions, strip.width, 0);
  for (int64_t i = 1; i < length; ++i)
    for (int64_t column = 0; column < strip.width; ++column)
      if (T value = in[i * inner + column]; precedes(value, values[column])) {
        values[column] = value;
        positions[column] = i;
      }
}

} // namespace

Selection selectScan(const Call &call) {
  using enum Function;
  std::optional<AxisSplit> split = splitAlongAxis(call);
  if (!split)
    return nullptr;
  const bool adds = functionAt(call.integer("combiner")) == Add;
  return implementByStrips("threaded:scan", *split,
                           visitType(call.inputs[0].type, [&]<typename T>(T) {
                             return adds ? accumulate<Add, T, true> : accumulate<Mul, T, true>;
                           }));
}

Selection selectPlainReduce(const Call &call, AxisSplit split) {
  using enum Function;
  // A mean needs the sum in more bits than its type has.
  if (call.has("average"))
    return nullptr;
  return implementByStrips("threaded:reduce", split,
                           visitType(call.inputs[0].type, [&]<typename T>(T) {
                             switch (functionAt(call.integer("combiner"))) {
                             case Add:
                               return accumulate<Add, T, false>;
                             case Mul:
                               return accumulate<Mul, T, false>;
                             case Min:
                               return accumulate<Min, T, false>;
                             default:
                               return accumulate<Max, T, false>;
                             }
                           }));
}

Selection selectFirstRank(const Call &call, AxisSplit split) {
  return implementByStrips(
      "threaded:top_k", split, visitType(call.inputs[0].type, [&]<typename T>(T) {
        return call.has("smallest") ? findFirstRank<T, false> : findFirstRank<T, true>;
      }));
}

} // namespace nncc::cpu
