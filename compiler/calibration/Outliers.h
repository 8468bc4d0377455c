#pragma once

#include "compiler/calibration/RangeTable.h"
#include "dialects/nn/Dialect.h"
#include "passes/Passes.h"
#include "runtime/loader/Instance.h"

namespace nncc {

/// The dense layers that a network applies to each of many tokens. In a transformer, a few of their
/// input channels are far larger than the rest, and on one grid would leave those few steps. So
/// such an input is evened out, and the weights take the inverse factors; this is Xiao and others'
/// SmoothQuant. A layer whose input is too coarse even then stays in float.
///
/// Both follow from rows of the range table: "LAYER[CHANNEL]" has the range of an input channel,
/// and "LAYER[noise]" the share of the layer's result that rounding its input changes.
class TokenLayers {
public:
  /// `names` are those of the tensors that have ranges.
  explicit TokenLayers(ArrayRef<std::pair<std::string, Value>> names);

  /// Runs the float model on all the samples.
  using Pass = llvm::function_ref<void(Instance::Observer &)>;
  /// Adds its rows to a table that has the others.
  void measure(RangeTable &table, Pass runAll) const;

  /// Rewrites a function whose tensors have their ranges.
  void apply(const RangeTable &table, const LowerInt8PassOptions &options);
  /// What `apply` has multiplied a layer's input channels by. Empty if nothing.
  std::vector<float> factorsOf(Operation *layer) const { return applied.lookup(layer); }
  /// A line for the user, or nothing.
  std::string summarize() const;

private:
  struct Layer {
    std::string name;
    nn::DenseOp op;
  };
  /// The layers that read one tensor. Its channels' rows have the first one's name.
  struct Input {
    std::string name;
    SmallVector<Layer> readers;
  };
  struct Evening;

  static Evening eveningOf(const Input &input, const RangeTable &table);
  void measureChannels(RangeTable &table, Pass runAll) const;
  void measureNoise(RangeTable &table, Pass runAll) const;

  llvm::MapVector<Value, Input> inputs;
  llvm::DenseMap<Operation *, std::vector<float>> applied;
  int noisyLayers = 0;
};

} // namespace nncc
