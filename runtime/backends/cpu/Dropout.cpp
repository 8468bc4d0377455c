#include "runtime/kernels/Dropout.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Tiling.h"

#include "runtime/backends/cpu/Dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/Dropout.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

void dropTile(Dropout dropout, float *out, const float *x, uint32_t position, uint32_t rowStep,
              uint32_t columnStep, Tile tile) {
  auto columns = static_cast<int32_t>(tile.columns);
  for (; tile.rows > 0; --tile.rows, out += columns, x += columns, position += rowStep) {
#pragma omp simd simdlen(lanes)
    for (int32_t i = 0; i < columns; ++i)
      out[i] = dropout(x[i], position + i * columnStep, 0);
  }
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu {
namespace simd {

/// For a contiguous tile, whose elements' row-major positions start at `position`.
static void dropTile(Dropout dropout, float *out, const float *x, uint32_t position,
                     uint32_t rowStep, uint32_t columnStep, Tile tile) {
  DISPATCH(dropTile, dropout, out, x, position, rowStep, columnStep, tile);
}

} // namespace simd

Selection selectDropout(const Call &call) {
  const Layout &output = call.outputs[0];
  if (!call.inputs[0].isArrangedLike(output) ||
      output.elements() > std::numeric_limits<uint32_t>::max())
    return nullptr;
  // Doubled positions have no contiguous axis for the tiles to turn to.
  Layout doubled = Layout::rowMajor(output.type, output.shape);
  for (int64_t &stride : doubled.strides)
    stride *= 2;
  constexpr int64_t tileElements = 4096;
  Tiling tiling(output, {output, doubled}, tileElements);
  return implement("simd:dropout", [call, tiling](const Buffers &buffers) {
    Dropout dropout(call, buffers);
    const TiledOperand &values = tiling.operands[0], &positions = tiling.operands[1];
    tiling.forEachTile([&] {
      return [&](const Index &at, Tile tile) {
        int64_t place = values.grid.offsetOf(at);
        simd::dropTile(dropout, buffers.output() + place, buffers.input() + place,
                       positions.grid.offsetOf(at) / 2, positions.rowStride / 2,
                       positions.columnStride / 2, tile);
      };
    });
  });
}

} // namespace nncc::cpu
#endif
