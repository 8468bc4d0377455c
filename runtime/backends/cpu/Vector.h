#pragma once

#include "runtime/backends/cpu/VectorProgram.h"
#include "runtime/core/Portable.h"

#include <array>
#include <span>

/// Loops over contiguous floats, compiled for several instruction sets and chosen at run time. The
/// backend's own kernels are built from these. An output may be the same array as an input.
namespace nncc::cpu::simd {

void fill(float *out, float value, int64_t count);
/// out[i] = source[i * stride].
void gather(float *out, const float *source, int64_t stride, int64_t count);

/// out[r * outStride + c] = in[c * inStride + r], for at least 4 rows and 4 columns.
void transpose(float *out, int64_t outStride, const float *in, int64_t inStride, int64_t rows,
               int64_t columns);

// As `nncc::convert` does.
void convert(float *out, const uint8_t *in, int64_t count);
void convert(uint8_t *out, const float *in, int64_t count);
void convert(float *out, const Half *in, int64_t count);
/// out[4 * i + p] = planes[p][i].
void interleave(uint8_t *out, const std::array<const uint8_t *, 4> &planes, int64_t count);
/// The largest of at least one row, element by element.
void largestOfRows(uint8_t *out, std::span<const uint8_t *const> rows, int64_t count);

/// `combiner` is Add, Min or Max, and there is at least one element.
float reduce(Function combiner, const float *x, int64_t count);
/// Combines at least one row, element by element.
void combineRows(Function combiner, float *out, std::span<const float *const> rows, int64_t count);
/// out = the sum of weights[r] * rows[r], plus out's former value if `accumulate`.
void blendRows(float *out, std::span<const float *const> rows, const float *weights,
               bool accumulate, int64_t count);

void softmax(float *out, const float *x, bool takeLog, int64_t count);
void normalize(float *out, const float *x, bool centres, float epsilon, int64_t count);

/// A few filters of a convolution, applied to a few rows of a row-major image of bytes.
struct FilterBank {
  static constexpr int64_t filters = 4, rows = 2;
  using Values = std::array<float, filters>;

  std::span<const int64_t> taps;
  /// One for each tap.
  const Values *weights;
  Values multipliers, shifts;
  std::array<const uint8_t *, rows> inputs;
  std::array<std::array<float *, filters>, rows> outputs;
};
/// outputs[r][f][i] = shifts[f] + multipliers[f] * the sum of weights[t][f] * inputs[r][taps[t] +
/// i].
void applyFilters(const FilterBank &bank, int64_t count);

/// Left, top, right, bottom, area and kind.
using BoxFields = std::array<float, 6>;
/// Whether `box` has an intersection over union above `threshold` with any of `count` boxes of its
/// kind. `others` holds their fields in rows that lie `stride` apart.
bool overlapsAny(const BoxFields &box, const float *others, int64_t stride, float threshold,
                 int64_t count);

} // namespace nncc::cpu::simd
