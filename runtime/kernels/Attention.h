#pragma once

#include "runtime/core/Call.h"
#include "runtime/core/Program.h"

namespace nncc {

/// A call of `attention`: softmax(program(queries x keys transposed, terms...)) x values.
struct Attention {
  /// The first three are batch axes x tokens x width. The terms broadcast to the scores.
  enum Input : uint8_t { Queries, Keys, Values, FirstTerm };
  /// Which queries get zeros, where the softmax gives NaN. Plans hold these numbers.
  enum Guard : uint8_t { None, SeesNoKey, AnyNan };

  /// Throws if the call is malformed.
  explicit Attention(const Call &call);

  /// The score of one query and one key. `place` is a position among the scores.
  float score(float product, const Buffers &buffers, Dims place) const;
  /// What a query's weighted values are multiplied by, if its weights add up to `total`.
  std::optional<float> factorFor(float total) const;

  Shape batch;
  int64_t queries, keys, depth, width;
  Program program;
  /// Each has the shape of the scores: batch axes x queries x keys.
  std::vector<Layout> terms;
  Guard guard;
};

} // namespace nncc
