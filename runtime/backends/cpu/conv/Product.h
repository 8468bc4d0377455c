#pragma once

#include "runtime/backends/cpu/conv/Finish.h"

namespace nncc::cpu::conv {

/// The one matrix product under every layer, matmul and weight gradient. It works on words of four
/// bytes: a float, or two channels in bfloat16, or four in int8. For each row r and each filter f,
/// it finishes
///
///   the sum, over each segment s and each k below `depth`, of
///   input[r.input + s.input + k * depthStep] * weights[s.tap * tapStep + (k * blockWidth + f) *
///   4].
///
/// One segment makes a plain product, and one for each tap of a window makes a convolution. Steps
/// and offsets count bytes, but places count the result's elements.
struct Product {
  static constexpr int64_t wordBytes = 4;

  struct Row {
    int64_t input, place;
  };
  struct Segment {
    int64_t input, tap;
  };
  static constexpr Segment oneSegment[] = {{0, 0}};

  const std::byte *input;
  std::span<const Row> rows;
  std::span<const Segment> segments = oneSegment;
  int64_t depth, depthStep = wordBytes;

  /// One block, whose first `filters.size()` columns are used.
  const std::byte *weights;
  int64_t blockWidth, tapStep = 0;
  Range filters;
  /// Memory to fetch into the cache meanwhile, offset for each segment as the weights are. It is
  /// never read.
  std::span<const std::byte> upcoming = {};

  /// A result lies at the sum of this, its row's place and its filter.
  int64_t place = 0;
  const Finish &finish;
  /// How many products of bytes have a sum that fits 16 bits. See `runtime/kernels/Narrow.h`.
  int narrowTerms = 1;
};

/// The width of the blocks that best cover so many filters on the target.
int64_t blockWidthFor(int64_t filters);
/// Whether products on the target run well on blocks of that width.
bool suitsTarget(int64_t blockWidth);

/// Blocks may also be one filter wide if `depthStep` is a word. Then the lanes hold terms.
void multiplyFloats(const Product &product);
void multiplyBytes(const Product &product);
void multiplyBfloats(const Product &product);

// These round floats to the factors of such a product.
/// Keeps their order.
void narrowRow(std::byte *out, const float *in, int64_t count);
/// Makes a row of `width` words from each two rows, which lie `step` apart. An odd last row is
/// paired with zeros. `out` may be `in`, if `step` is `width`.
void pairRows(std::byte *out, const float *in, int64_t step, int64_t rows, int64_t width);

} // namespace nncc::cpu::conv
