#pragma once

#include "dialects/nn/Builder.h"

namespace nncc {

/// The operand of `value`, if that is a reshape that keeps the last two axes. Otherwise null.
Value beforeRegrouping(Value value);

/// The scalar program by which attention gets from the products of queries and keys to scores.
struct ScoreProgram {
  /// Nothing if the program would be too long. `products`, times `scale`, leads to `scores` by maps
  /// and regroupings. The terms broadcast to `shape`, which has the elements of both.
  static std::optional<ScoreProgram> between(nn::Builder &b, Value products, float scale,
                                             Value scores, const Sizes &shape);

  Program program;
  SmallVector<Value> terms;
};

} // namespace nncc
