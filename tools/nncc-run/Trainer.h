#pragma once

#include "tools/common/Training.h"
#include "tools/nncc-run/Session.h"

namespace nncc {

/// Takes training steps with a session's variables.
class Trainer {
public:
  Trainer(Session &session, const TrainingEntries &entries);

  /// Those of backward, which begin with those of forward.
  const std::vector<TensorInfo> &inputs() const {
    return session.plan.entries[entries.backward].inputs;
  }
  bool hasLoss() const { return lossOutput.has_value(); }

  /// Adds the batch's gradients to those that are there. Returns the loss, or 0 if there is none.
  double addGradients(const io::Batch &batch);
  /// Applies the gradients, multiplied by `gradientScale`, and zeroes them, unless `backward`
  /// has done so.
  void update(float learningRate, float gradientScale);

  /// Views of the weights' gradients.
  NamedArrays gradients() const;
  /// Throws if a weight or a running statistic has become NaN.
  void requireSoundWeights() const;

  /// Those of forward, and then those of backward.
  NamedArrays outputs;

private:
  Session &session;
  TrainingEntries entries;
  std::optional<size_t> lossOutput;
  io::Batch updateInputs;
};

} // namespace nncc
