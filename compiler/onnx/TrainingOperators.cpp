// nncc's own operators, which say of a PyTorch module what standard ONNX cannot.

#include "compiler/import/Layers.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

/// Its inputs are those of the standard's. Without `training_mode`, it is frozen on purpose.
static Value trainingBatchNorm(Node &node, Builder &b) {
  const float epsilon = node.real("epsilon"), momentum = node.real("momentum");
  const Value mean = node.input(3), variance = node.input(4);
  training::markStatistic(mean);
  training::markStatistic(variance);
  if (node.flag("training_mode") && node.mode.trains)
    return training::batchNorm(b, node.input(), node.input(1), node.input(2), mean, variance, 1,
                               epsilon, momentum, /*isUnbiased=*/true);
  return compose::batchNorm(b, node.input(), node.input(1), node.input(2), mean, variance, 1,
                            epsilon);
}

void addTrainingOperators(OperatorTable &table) {
  table.add("nncc.BatchNormalization", trainingBatchNorm);
  table.add("nncc.StopGradient", [](Node &node, Builder &b) {
    return node.mode.trains ? training::stopGradient(b, node.input()) : node.input();
  });
  table.add("nncc.StraightThrough", [](Node &node, Builder &b) {
    const Value input = node.input(0), surrogate = node.input(1);
    require(input.getType() == surrogate.getType(), "its inputs must have one shape and type");
    return node.mode.trains ? b.straightThrough(input, surrogate) : input;
  });
}

} // namespace nncc::onnx
