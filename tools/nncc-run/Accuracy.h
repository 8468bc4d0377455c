#pragma once

#include "runtime/core/Array.h"
#include "runtime/loader/Plan.h"

namespace nncc {

/// Counts how often a classifier gives the labelled class its highest score.
struct Accuracy {
  /// Finds an input that `forward` has and `evaluate` lacks, and an output that has several scores
  /// for each of its elements. Nothing if the model does not classify.
  static std::optional<Accuracy> of(const Entry &forward, const Entry &evaluate);

  /// Counts the first `share` of a batch. Labels that are no class, such as -1, are left out.
  void add(const Array &scores, const Array &labels, double share);

  TensorInfo label;
  size_t output;
  /// The classes are the `length` of the output.
  AxisSplit classes;
  int64_t correct = 0, counted = 0;
};

} // namespace nncc
