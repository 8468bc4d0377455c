#include "runtime/kernels/Pool.h"
#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"

namespace nncc::cpu {

/// Pools all the channels of one output pixel.
static void poolPixel(const Pooling &pooling, Dims position, const float *image, float *out) {
  int64_t channels = pooling.input.shape[1];
  Function combiner = pooling.isAverage ? Function::Add : Function::Max;
  std::array<const float *, 64> rows;
  size_t count = 0;
  pooling.forEachSource(position, [&](int64_t offset) {
    if (count == rows.size()) {
      simd::combineRows(combiner, out, rows, channels);
      rows[0] = out;
      count = 1;
    }
    rows[count++] = image + offset;
  });
  if (count > 0)
    simd::combineRows(combiner, out, {rows.data(), count}, channels);
  else
    simd::fill(out, pooling.isAverage ? 0 : std::numeric_limits<float>::lowest(), channels);
  if (pooling.isAverage) {
    float scale = 1.0f / pooling.divisor(position);
    simd::blendRows(out, {&out, 1}, &scale, /*accumulate=*/false, channels);
  }
}

Selection selectPool(const Call &call) {
  const Layout &input = call.inputs[0], &output = call.outputs[0];
  if (input.type != ElementType::F32 || (input.strides[1] != 1 && input.shape[1] > 1) ||
      !output.isChannelsLast())
    return nullptr;
  Shape pixels = output.shape;
  pixels.erase(pixels.begin() + 1);
  return implement("simd:pool", [pooling = Pooling(call), pixels](const Buffers &buffers) {
    int64_t channels = pooling.input.shape[1];
    parallelFor(elementCount(pixels), channels * elementCount(pooling.window.kernel),
                [&](int64_t pixel, int64_t end) {
                  for (Index at = Index::unravel(pixel, pixels); pixel < end;
                       ++pixel, at.advance(pixels))
                    poolPixel(pooling, Dims(at).subspan(1),
                              buffers.input() + at[0] * pooling.input.strides[0],
                              buffers.output() + pixel * channels);
                });
  });
}

} // namespace nncc::cpu
