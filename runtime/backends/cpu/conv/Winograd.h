#pragma once

#include "runtime/backends/cpu/conv/Finish.h"
#include "runtime/backends/cpu/conv/Pack.h"

/// The transforms of Winograd's F(4x4, 3x3), which gives a patch of 4x4 results from 6x6 inputs
/// with 36 products for each channel and filter, in place of 144. Transformed values are rows that
/// hold channels or filters, one row for each of the 36 points.
namespace nncc::cpu::conv::winograd {

inline constexpr int64_t patchSize = 4, points = 36, taps = 9;

/// A patch of an image, by its first result. The image's channels lie together.
struct Patch {
  const Axis &height, &width;
  int64_t row, column;
};

/// Each row of `transformed` is filled to a whole number of vectors.
void transformInput(const Patch &patch, const float *image, int64_t channels,
                    Rows<float> transformed);
/// From channels x taps x `width` filters, to channels x `width` for each point.
void transformWeights(const float *weights, int64_t channels, int64_t width,
                      Rows<float> transformed);
/// `place` is that of the image's first result.
void transformOutput(const Patch &patch, Rows<const float> sums, Range filters, int64_t place,
                     const Finish &finish);

} // namespace nncc::cpu::conv::winograd
