#pragma once

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/attention/ScoreBounds.h"
#include "runtime/core/Index.h"
#include "runtime/kernels/Attention.h"

namespace nncc::cpu {

/// Attention's program on tiles of one size, which have a row for each key and a column for each
/// query. `corner` is the position among all scores of a tile's first query and first key.
class TileScoring {
public:
  /// A tile's rows lie `columns` apart.
  TileScoring(const Attention &attention, int64_t queries, int64_t keys, int64_t columns);

  /// What the terms tell of a tile's scores. It overwrites `tile`.
  ScoreBounds bound(float *tile, const Buffers &buffers, const Index &corner) const;
  /// Whether a mask leaves such a tile no weight, beside each query's `largest` score so far.
  bool isHidden(ScoreBounds bounds, const float *largest) const;
  /// Turns a tile of products into scores, apart from a positive factor, which it returns.
  float apply(ScoreBounds bounds, float *tile, const Buffers &buffers, const Index &corner) const;

private:
  const Attention &attention;
  int64_t queries, keys;
  /// Null if the products are the scores.
  Selection map;
};

} // namespace nncc::cpu
