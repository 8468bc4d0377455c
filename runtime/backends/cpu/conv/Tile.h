#pragma once

#include "runtime/backends/cpu/conv/Epilogue.h"

namespace nncc::cpu::conv {

/// A matrix product that is small enough for its sums to stay in registers. The sum in row r and
/// column c runs over each segment s and each k below `depth`, and its terms are
/// s.rows[r][k * inputStep] * weights[s.weightOffset + k * weightStep + c].
/// One segment makes a plain product, and one for each tap makes a convolution.
struct Tile {
  static constexpr int mostRows = 8;
  /// For each k, this many floats from `upcoming` on are fetched into the cache.
  static constexpr int64_t prefetchStep = 8;

  struct Segment {
    std::array<const float *, mostRows> rows;
    int64_t weightOffset;
  };

  int64_t rows, columns, depth;
  std::span<const Segment> segments;
  int64_t inputStep;
  /// Their rows are read in whole vectors.
  const float *weights;
  int64_t weightStep;
  /// What will be needed soon. Like `weights`, it is offset for each segment. It is never read.
  const float *upcoming;
  /// Where each row starts in the epilogue's arrays.
  const int64_t *places;
  Epilogue epilogue;
};

/// The most rows and columns of a tile. The columns are a whole number of vectors.
struct TileShape {
  int64_t rows, columns;
};

/// The shape that best covers a matrix of `columns` on this machine.
TileShape tileShapeFor(int64_t columns);

/// The tile must fit in a shape that `tileShapeFor` gave.
void multiply(const Tile &tile);

} // namespace nncc::cpu::conv
