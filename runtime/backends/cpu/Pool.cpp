#include "runtime/kernels/Pool.h"
#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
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

template <typename T>
static Selection poolAs(const Call &call) {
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
  return input.type == ElementType::F32  ? poolAs<float>(call)
         : input.type == ElementType::U8 ? poolAs<uint8_t>(call)
                                         : nullptr;
}

} // namespace nncc::cpu
