#pragma once

#include <cstdint>

namespace nncc::cpu {

/// The softmax of a few queries, over keys that come a tile at a time. Each query has a column in
/// every matrix, so that no sum crosses a vector. There is one column, or a multiple of 16.
struct RunningSoftmax {
  void start() const;
  /// Turns a tile of scores, each times a positive `factor`, into weights, and brings what was
  /// summed
  /// before to their scale.
  void weigh(float *scores, int64_t keys, float factor) const;

  int64_t columns, width;
  /// One for each query: its largest score so far, and the sum of its weights.
  float *largest, *totals;
  /// The weighted values, in `width` rows.
  float *sums;
};

} // namespace nncc::cpu
