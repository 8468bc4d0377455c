#pragma once

#include "dialects/nn/Builder.h"

#include "mlir/IR/BuiltinOps.h"

/// What importers add to a network that is to be trained.
namespace nncc::training {

/// How a source weight is to be treated, beyond what its uses show.
struct WeightHints {
  bool isFixed = false;
  float rateMultiplier = 1, decayMultiplier = 1;
};

/// Marks a constant as one of the source's weights, which `declareVariables` finds.
void markWeight(Value constant, const std::string &name, const WeightHints &hints);
/// Says that `value`, if it is such a weight, is a running statistic.
void markStatistic(Value value);

/// Batch norm with the batch's own statistics, which the running ones follow. PyTorch's running
/// variance `isUnbiased`.
Value batchNorm(nn::Builder &b, Value input, Value scale, Value bias, Value runningMean,
                Value runningVariance, int64_t axis, float epsilon, float momentum,
                bool isUnbiased = false);

/// An int64 that differs in each step.
Value seed(nn::Builder &b);
Value dropout(nn::Builder &b, Value input, float probability);
Value stopGradient(nn::Builder &b, Value input);

/// Turns the marked weights of a module's functions into variables that they share, and gives each
/// dropout a stream of its own.
void declareVariables(mlir::ModuleOp module);

} // namespace nncc::training
