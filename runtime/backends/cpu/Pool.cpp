#include "runtime/kernels/Pool.h"
#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Maxima.h"
#include "runtime/backends/cpu/Vector.h"

namespace nncc::cpu {

/// Combines the pixels in one window, a batch at a time. Returns whether there were any.
template <typename T, typename Combine>
static bool combineWindow(const Pooling &pooling, Dims position, const T *image, T *out,
                          Combine combine) {
  std::array<const T *, 64> rows;
  size_t count = 0;
  pooling.forEachSource(position, [&](int64_t offset) {
    if (count == rows.size()) {
      combine(rows);
      rows[0] = out;
      count = 1;
    }
    rows[count++] = image + offset;
  });
  if (count > 0)
    combine(std::span(rows).first(count));
  return count > 0;
}

/// Pools all the channels of one output pixel.
static void poolPixel(const Pooling &pooling, Dims position, const float *image, float *out) {
  int64_t channels = pooling.input.shape[1];
  Function combiner = pooling.isAverage ? Function::Add : Function::Max;
  if (!combineWindow(pooling, position, image, out,
                     [&](auto rows) { simd::combineRows(combiner, out, rows, channels); }))
    simd::fill(out, pooling.isAverage ? 0 : std::numeric_limits<float>::lowest(), channels);
  if (pooling.isAverage) {
    float scale = 1.0f / pooling.divisor(position);
    simd::blendRows(out, {&out, 1}, &scale, /*accumulate=*/false, channels);
  }
}

static void averageBytes(const Pooling &pooling, Dims position, const uint8_t *image, uint8_t *out,
                         int64_t channels, float *sums, float *row) {
  int64_t count = 0;
  simd::fill(sums, 0, channels);
  pooling.forEachSource(position, [&](int64_t offset) {
    simd::convert(row, image + offset, channels);
    simd::apply(Function::Add, sums, sums, row, nullptr, channels);
    ++count;
  });
  float scale = pooling.outputScale / pooling.divisor(position);
  simd::fill(row, pooling.outputZero - count * pooling.inputZero * scale, channels);
  simd::blendRows(row, {&sums, 1}, &scale, /*accumulate=*/true, channels);
  simd::apply(Function::RoundEven, row, row, nullptr, nullptr, channels);
  simd::convert(out, row, channels);
}

static void poolPixel(const Pooling &pooling, Dims position, const uint8_t *image, uint8_t *out) {
  int64_t channels = pooling.input.shape[1];
  if (!pooling.isAverage) {
    if (!combineWindow(pooling, position, image, out,
                       [&](auto rows) { simd::largestOfRows(out, rows, channels); }))
      std::fill_n(out, channels, 0);
    return;
  }
  std::array<float, 512> sums, row;
  for (int64_t first = 0; first < channels; first += std::ssize(sums))
    averageBytes(pooling, position, image + first, out + first,
                 std::min(std::ssize(sums), channels - first), sums.data(), row.data());
}

/// One row of a max pooling in two dimensions, with no dilation, none of whose windows is all
/// padding.
template <typename T>
static void takeRowOfMaxima(const Pooling &pooling, int64_t row, int64_t width, const T *image,
                            T *out) {
  const auto &[window, input] = std::tie(pooling.window, pooling.input);
  auto [top, bottom] = window.tapsWithin(0, row, 0, input.shape[2]);
  int64_t lastInside = input.shape[3] - window.extent(1) + window.padsBefore[1];
  for (int64_t column = 0, count = 0; column < width; column += count) {
    auto [left, right] = window.tapsWithin(1, column, 0, input.shape[3]);
    count = right - left == window.kernel[1] ? lastInside / window.strides[1] + 1 - column : 1;
    simd::takeMaxima(out + column * input.shape[1],
                     image + window.source(0, row, top) * input.strides[2] +
                         window.source(1, column, left) * input.strides[3],
                     {count, window.strides[1] * input.strides[3], bottom - top, input.strides[2],
                      right - left, input.strides[3], input.shape[1]});
  }
}

template <typename T>
static Selection maxPoolByRows(const Call &call) {
  return implement("simd:pool", [pooling = Pooling(call),
                                 result = call.outputs[0].shape](const Buffers &buffers) {
    int64_t height = result[2], rowElements = result[3] * result[1];
    parallelFor(result[0] * height, rowElements * elementCount(pooling.window.kernel),
                [&](int64_t row, int64_t end) {
                  for (; row < end; ++row)
                    takeRowOfMaxima(pooling, row % height, result[3],
                                    buffers.input<T>() + row / height * pooling.input.strides[0],
                                    buffers.output<T>() + row * rowElements);
                });
  });
}

template <typename T>
static Selection poolAs(const Call &call) {
  if (Pooling pooling(call); !pooling.isAverage && pooling.window.dilations == Shape{1, 1} &&
                             pooling.window.reachAlong(2) && pooling.window.reachAlong(3))
    return maxPoolByRows<T>(call);
  Shape pixels = call.outputs[0].shape;
  pixels.erase(pixels.begin() + 1);
  return implement("simd:pool", [pooling = Pooling(call), pixels](const Buffers &buffers) {
    int64_t channels = pooling.input.shape[1],
            work = channels * elementCount(pooling.window.kernel);
    parallelFor(elementCount(pixels), work, [&](int64_t pixel, int64_t end) {
      for (Index at = Index::unravel(pixel, pixels); pixel < end; ++pixel, at.advance(pixels))
        poolPixel(pooling, Dims(at).subspan(1),
                  buffers.input<T>() + at[0] * pooling.input.strides[0],
                  buffers.output<T>() + pixel * channels);
    });
  });
}

Selection selectPool(const Call &call) {
  const Layout &input = call.inputs[0];
  if (!input.isContiguousAlong(1) || !call.outputs[0].isChannelsLast())
    return nullptr;
  if (Selection thin = selectThinPool(call))
    return thin;
  if (input.type == ElementType::U8)
    return poolAs<uint8_t>(call);
  return input.type == ElementType::F32 ? poolAs<float>(call) : nullptr;
}

} // namespace nncc::cpu
