#pragma once

#include "runtime/kernels/Attention.h"

#include <memory>

namespace nncc::cpu {

/// The two products of attention, on one tile of scores. That has a row for each key and a column
/// for each query, and so have the sums for each feature of the values.
class TileProducts {
public:
  /// For so many queries at a time, of a call whose keys and values are float32 or float16.
  static std::unique_ptr<TileProducts> choose(const Call &call, const Attention &attention,
                                              int64_t queries);
  virtual ~TileProducts() = default;

  // `room` holds `roomFloats`, and keeps the queries from call to call.
  virtual void takeQueries(const float *first, int64_t count, float *room) const = 0;
  virtual void score(const std::byte *keys, int64_t count, float *tile, float *room) const = 0;
  /// It may overwrite `weights`.
  virtual void addValues(const std::byte *values, int64_t count, float *weights, float *sums,
                         float *room) const = 0;

  /// One, or a multiple of 16.
  int64_t columns = 1;
  int64_t mostKeys = 0, roomFloats = 0;
};

} // namespace nncc::cpu
