// Means and variances in one pass over memory. Each batch of values is measured from the mean of
// those before it, so that nothing large cancels, and the batches are merged in double precision.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"

#include "runtime/backends/cpu/Dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/Moments.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

void addDeviations(float *sums, float *squares, const float *pivots, const float *x, int64_t stride,
                   int64_t rows, int64_t width) {
  for (; rows > 0; --rows, x += stride)
    forEachVector(width, [=](auto at) HWY_ATTR {
      prefetchAhead(x + at.at);
      Floats deviation = at.load(x) - at.load(pivots);
      at.store(at.load(sums) + deviation, sums);
      at.store(hn::MulAdd(deviation, deviation, at.load(squares)), squares);
    });
}

std::pair<float, float> sumDeviations(const float *x, float pivot, int64_t count) {
  Floats sum = splat(0), squares = splat(0);
  forEachVector(count, [&](auto at) HWY_ATTR {
    prefetchAhead(x + at.at);
    Floats deviation = at.load(x, pivot) - splat(pivot);
    sum = sum + deviation;
    squares = hn::MulAdd(deviation, deviation, squares);
  });
  return {hn::ReduceSum(d, sum), hn::ReduceSum(d, squares)};
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu {
namespace simd {

/// Adds each row's differences from `pivots` to `sums`, and their squares to `squares`.
static void addDeviations(float *sums, float *squares, const float *pivots, const float *x,
                          int64_t stride, int64_t rows, int64_t width) {
  DISPATCH(addDeviations, sums, squares, pivots, x, stride, rows, width);
}
/// The sum of the differences from `pivot`, and that of their squares.
static std::pair<float, float> sumDeviations(const float *x, float pivot, int64_t count) {
  DISPATCH(sumDeviations, x, pivot, count);
}

} // namespace simd

namespace {

constexpr int64_t stripWidth = 2048;

struct Moments {
  /// The mean, and the sum of the squared differences from it.
  double mean, spread;

  /// Of `count` values, given the sums of their differences from `pivot` and of the squares.
  static Moments around(double pivot, double sum, double squares, double count) {
    double shift = sum * (1 / count);
    return {pivot + shift, std::max(squares - sum * shift, 0.0)};
  }
  /// Chan's formula, for `count` values so far and `added` new ones.
  void merge(double count, Moments other, double added) {
    double difference = other.mean - mean, share = added / (count + added);
    mean += difference * share;
    spread += other.spread + difference * difference * (share * count);
  }
};

Moments measureRow(const float *x, int64_t length) {
  constexpr int64_t batch = 2048;
  Moments moments{};
  for (int64_t done = 0; done < length; done += batch) {
    int64_t count = std::min(batch, length - done);
    float pivot = done > 0 ? moments.mean : simd::reduce(Function::Add, x, count) / count;
    auto [sum, squares] = simd::sumDeviations(x + done, pivot, count);
    moments.merge(done, Moments::around(pivot, sum, squares, count), count);
  }
  return moments;
}

/// Measures `width` columns of `length` rows, which lie `stride` apart.
void measureColumns(Moments *moments, const float *x, int64_t length, int64_t width,
                    int64_t stride) {
  if (stride == 1) {
    *moments = measureRow(x, length);
    return;
  }
  // Several narrow rows are taken as one, to fill the vectors.
  int64_t group = width == stride && width < 128 ? 16 : 1, wide = group * width;
  alignas(alignment) float pivots[stripWidth], sums[stripWidth], squares[stripWidth];
  for (int64_t column = 0; column < width; ++column)
    moments[column] = {x[column], 0};
  for (int64_t done = 1; done < length;) {
    // The mean of a few rows may be a poor pivot for many.
    int64_t rows = std::min({length - done, 15 * done, 256 * group});
    for (int64_t column = 0; column < width; ++column)
      pivots[column] = moments[column].mean;
    for (int64_t first = width; first < wide; first += width)
      simd::gather(pivots + first, pivots, 1, width);
    simd::fill(sums, 0, wide);
    simd::fill(squares, 0, wide);
    const float *batch = x + done * stride;
    int64_t grouped = rows - rows % group;
    simd::addDeviations(sums, squares, pivots, batch, group * stride, rows / group, wide);
    simd::addDeviations(sums, squares, pivots, batch + grouped * stride, stride, rows - grouped,
                        width);
    for (int64_t half = wide / 2; half >= width; half /= 2)
      for (float *totals : {sums, squares})
        simd::apply(Function::Add, totals, totals, totals + half, nullptr, half);
    for (int64_t column = 0; column < width; ++column)
      moments[column].merge(
          done, Moments::around(pivots[column], sums[column], squares[column], rows), rows);
    done += rows;
  }
}

} // namespace

Selection selectMoments(const Call &call) {
  const Layout &input = call.inputs[0];
  std::optional<AxisSplit> split = splitAround(input, call.axes());
  if (!split || !call.outputs[0].isDense(input.order()) || !call.outputs[1].isDense(input.order()))
    return nullptr;
  auto [outer, length, inner] = *split;
  int64_t stripsPerSlab = ceilDiv(inner, stripWidth), strips = outer * stripsPerSlab;
  // With few strips to share, each team takes a part of their length and leaves it in the scratch.
  int teams = usefulWorkers(input.elements());
  bool sharesLength = teams > 1 && strips < 8 * teams && length >= 64;
  teams = std::min<int64_t>(teams, sharesLength ? length : strips);
  int64_t results = outer * inner;

  auto body = [=](const Buffers &buffers) {
    auto *parts = static_cast<Moments *>(buffers.scratch);
    auto finish = [&](int64_t result, Moments moments) {
      buffers.output(0)[result] = moments.mean;
      buffers.output(1)[result] = moments.spread / length;
    };
    runTeams(teams, [&](int team) {
      auto [strip, endStrip] = sharesLength ? shareOf(strips, 0, 1) : shareOf(strips, team, teams);
      auto [row, endRow] = sharesLength ? shareOf(length, team, teams) : shareOf(length, 0, 1);
      for (Moments moments[stripWidth]; strip < endStrip; ++strip) {
        int64_t slab = strip / stripsPerSlab, column = strip % stripsPerSlab * stripWidth;
        int64_t width = std::min(stripWidth, inner - column), first = slab * inner + column;
        measureColumns(moments, buffers.input() + (slab * length + row) * inner + column,
                       endRow - row, width, inner);
        if (sharesLength)
          std::copy_n(moments, width, parts + team * results + first);
        else
          for (int64_t i = 0; i < width; ++i)
            finish(first + i, moments[i]);
      }
    });
    for (int64_t result = 0; sharesLength && result < results; ++result) {
      Moments moments{};
      for (int team = 0; team < teams; ++team) {
        auto [row, endRow] = shareOf(length, team, teams);
        moments.merge(row, parts[team * results + result], endRow - row);
      }
      finish(result, moments);
    }
  };
  return implement("simd:moments", body, sharesLength ? teams * results * sizeof(Moments) : 0);
}

} // namespace nncc::cpu
#endif
