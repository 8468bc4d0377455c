#pragma once

#include "passes/train/Training.h"

namespace nncc {

/// What an optimizer does to some weights.
struct Group {
  /// The columns of the variable `group_settings`. A beta is stored as its distance from 1, since
  /// float32 would round most of that away.
  enum Setting : uint8_t { Rate, Decay, Momentum, MeanShare, VarianceShare, Epsilon };
  std::array<double, Epsilon + 1> settings;
};

struct Groups {
  /// The first group is for the weights that no other names. Each of the `arguments` makes one
  /// more, as in "*.bias,norm*:weight-decay=0,rate=0.1". Throws if one is malformed, or two share a
  /// weight.
  Groups(mlir::ModuleOp module, const Group &first, ArrayRef<std::string> arguments);

  size_t numberOf(nn::VariableOp weight) const { return numbers.lookup(weight); }

  std::vector<Group> all;

private:
  llvm::DenseMap<Operation *, size_t> numbers;
};

} // namespace nncc
