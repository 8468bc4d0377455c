// Products of two int8 activations. The second is packed as a layer's weight would be, a block of
// columns at a time.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Tile.h"
#include "runtime/core/Index.h"

#include <cstring>

namespace nncc::cpu {
namespace {

using namespace conv;
constexpr int64_t wordBytes = Product::wordBytes;

class ByteMatmul final : public Implementation {
public:
  explicit ByteMatmul(const Call &call)
      : a(call.inputs[0]), b(call.inputs[1]), result(call.outputs[0]), row(result.rank() - 2),
        column(row + 1), depth(a.shape[column]), words(ceilDiv(depth, wordBytes)),
        blockWidth(tileShapeFor(result.shape[column]).columns), zero(call.real("input_zero", 0)),
        scale(call.real("output_scale", 1)), rowStep(a.strides[row]) {
    name = "simd:int8_matmul";
    shiftsAt = words * blockWidth * wordBytes;
    zerosAt = shiftsAt + alignUp(blockWidth * sizeof(float));
    rowsAt = scratchBytes = zerosAt + alignUp(words * wordBytes);
    if (depth % wordBytes == 0 && a.isContiguousAlong(column))
      return;
    rowStep = words * wordBytes;
    Shape shape = {a.shape[row], depth};
    copyRows = selectCopy({a.type, shape, {a.strides[row], a.strides[column]}, 0, {}},
                          {a.type, shape, {rowStep, 1}, 0, {}});
    scratchBytes += a.shape[row] * rowStep;
  }

  void run(const Buffers &buffers) const override {
    auto *scratch = static_cast<std::byte *>(buffers.scratch);
    std::memset(scratch + zerosAt, zero, words * wordBytes);
    forEachIndex(Dims(result.shape).first(row), [&](const Index &at) {
      const void *rows = buffers.input<std::byte>(0) + a.offsetOf(at);
      if (void *copy = scratch + rowsAt; copyRows) {
        copyRows->run({{&rows, 1}, {&copy, 1}});
        rows = copy;
      }
      forEachPart({0, result.shape[column]}, blockWidth, [&](Range some) {
        pack(buffers.input<uint8_t>(1) + b.offsetOf(at) + some.begin * b.strides[column],
             some.size(), reinterpret_cast<uint8_t *>(scratch));
        multiplyBlock(static_cast<const std::byte *>(rows), some.size(), scratch,
                      buffers.output() + result.offsetOf(at) + some.begin);
      });
    });
  }

private:
  /// Writes words x `blockWidth` x the four rows of a word. Zeros complete the last word.
  void pack(const uint8_t *first, int64_t columns, uint8_t *panel) const {
    const int64_t down = b.strides[row], across = b.strides[column];
    for (int64_t k = 0; k < depth; k += wordBytes, panel += blockWidth * wordBytes) {
      const uint8_t *from = first + k * down;
      const int64_t count = std::min(wordBytes, depth - k);
      if (count == wordBytes && across == 1) {
        simd::interleave(panel, {from, from + down, from + 2 * down, from + 3 * down}, columns);
      } else if (count == wordBytes && down == 1) {
        for (int64_t c = 0; c < columns; ++c)
          std::memcpy(panel + c * wordBytes, from + c * across, wordBytes);
      } else {
        for (int64_t c = 0; c < columns; ++c)
          for (int64_t i = 0; i < wordBytes; ++i)
            panel[c * wordBytes + i] = i < count ? from[c * across + i * down] : 0;
      }
    }
  }

  void multiplyBlock(const std::byte *rows, int64_t columns, std::byte *scratch,
                     float *output) const {
    auto multiply = [&](const std::byte *input, int64_t count, const Finish &finish) {
      multiplyBytes({.input = input,
                     .pixels = count,
                     .pixelStep = rowStep,
                     .depth = words,
                     .weights = scratch,
                     .blockWidth = blockWidth,
                     .filters = {0, columns},
                     .place = 0,
                     .placeStep = result.strides[row],
                     .finish = finish});
    };
    // A row of zero points gives what each column's sums have too much.
    auto *shifts = reinterpret_cast<float *>(scratch + shiftsAt);
    multiply(scratch + zerosAt, 1, {.output = shifts, .scale = -1});
    multiply(rows, a.shape[row], {.output = output, .shifts = shifts, .scale = scale});
  }

  Layout a, b, result;
  /// The axes of a matrix.
  size_t row, column;
  int64_t depth, words, blockWidth;
  uint8_t zero;
  float scale;
  int64_t rowStep;
  /// If the first factor's rows are not whole words as they lie.
  Selection copyRows;
  /// What follows the panel in the scratch.
  int64_t shiftsAt = 0, zerosAt = 0, rowsAt = 0;
};

} // namespace

Selection selectByteMatmul(const Call &call) { return std::make_unique<ByteMatmul>(call); }

} // namespace nncc::cpu
