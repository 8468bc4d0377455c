#pragma once

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/core/Index.h"
#include "runtime/kernels/Attention.h"

namespace nncc::cpu {

/// Attention's program on tiles of one size, which have a row for each key and a column for each
/// query. `corner` is the position among all scores of a tile's first query and first key.
class TileScoring {
public:
  /// A tile's rows lie `columns` apart.
  TileScoring(const Attention &attention, int64_t queries, int64_t keys, int64_t columns);

  /// Turns a tile of products into scores.
  void apply(float *tile, const Buffers &buffers, const Index &corner) const;

  /// Whether a mask leaves the whole tile no weight, whatever its products, beside each query's
  /// `largest` score so far. It may overwrite `tile`.
  bool isHidden(float *tile, const float *largest, const Buffers &buffers,
                const Index &corner) const;

private:
  const Attention &attention;
  int64_t queries, keys, columns;
  bool canHide;
  /// Null if the products are the scores.
  Selection map;
};

} // namespace nncc::cpu
