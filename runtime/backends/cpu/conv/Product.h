#pragma once

#include "runtime/backends/cpu/conv/Finish.h"
#include "runtime/backends/cpu/conv/Sweep.h"

namespace nncc::cpu::conv {

/// A matrix product whose rows are the windows of an image that has no padding. It works on words
/// of four bytes: a float, or four channels in int8. Steps and offsets count bytes.
struct Product {
  static constexpr int64_t wordBytes = 4;

  /// Where a run of `depth` words starts, from a window's first and from the first weight.
  struct Segment {
    int64_t input, weights;
  };
  static constexpr Segment oneSegment[] = {{0, 0}};

  /// The first window. Each `width` of them make a row of the image, and it is `column` into its
  /// own.
  const std::byte *input;
  int64_t pixels, pixelStep;
  int64_t width = std::numeric_limits<int64_t>::max(), column = 0, rowStep = 0;
  std::span<const Segment> segments = oneSegment;
  int64_t depth;

  /// For each segment, depth x `blockWidth` words, of which the first `filters.size()` are used.
  const std::byte *weights;
  int64_t blockWidth;
  Range filters;
  /// Memory to fetch into the cache meanwhile. It is never read.
  std::span<const std::byte> upcoming = {};

  /// The first window's first result, and the step to the next window's, in elements.
  int64_t place, placeStep;
  const Finish &finish;
  /// See `LinearLayer::largestNarrowWeight`.
  bool hasNarrowWeights = false;
};

// `blockWidth` must be one that `blockWidthOf` gives.
void multiplyFloats(const Product &product);
void multiplyBytes(const Product &product);

} // namespace nncc::cpu::conv
