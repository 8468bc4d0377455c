#pragma once

#include "runtime/loader/Plan.h"

namespace nncc {

/// The numbers of the entry points that `nncc --train` writes.
struct TrainingEntries {
  size_t forward, backward, evaluate, init;
  /// Only with an optimizer.
  std::optional<size_t> update;
  /// If `backward` updates the weights instead: the number of the variable that has the rate.
  std::optional<size_t> learningRate;

  /// Nothing for an inference plan.
  static std::optional<TrainingEntries> of(const Plan &plan);
};

/// Whether `variable` is a weight that gets a gradient.
bool isTrainable(const Variable &variable);

/// Where a plan's state goes.
struct StateBytes {
  /// Running statistics count as weights. The rest is the seed and padding.
  int64_t weights = 0, gradients = 0, optimizer = 0, rest = 0;

  explicit StateBytes(const Plan &plan);
};

/// What a training step computes more than once.
struct Recomputation {
  int64_t steps = 0;
  /// Predicted, as a share of forward and backward without those steps.
  double extraTime = 0;

  explicit Recomputation(const Plan &plan);
};

} // namespace nncc
