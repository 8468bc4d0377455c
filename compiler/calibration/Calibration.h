#pragma once

#include "compiler/Pipeline.h"
#include "compiler/calibration/Cost.h"
#include "compiler/calibration/RangeTable.h"
#include "passes/quantize/Selection.h"

namespace nncc {

class TokenLayers;

LowerInt8PassOptions loweringOptions(const CompileOptions &options);

/// Finds the ranges of a float model's tensors, and afterwards what quantizing by them cost.
class Calibration {
public:
  /// Puts a range on each tensor of the simplified `module` that may need one. The float model
  /// runs on so many `workers`.
  Calibration(Pipeline &pipeline, mlir::ModuleOp module, int workers);

  /// For the user, once `module` has been quantized and placed for a `target` that can run here.
  std::string report(mlir::ModuleOp module, const Target &target);
  void saveRanges() const;

private:
  void measure(Pipeline &pipeline, mlir::ModuleOp module);
  void annotate(FuncOp function) const;
  FuncOp openSamples(mlir::ModuleOp module);
  void listLayers(FuncOp function, ArrayRef<std::pair<std::string, Value>> tensors,
                  const TokenLayers &tokenLayers);

  const CompileOptions &options;
  const Int8Options &settings;
  /// Every machine has this one, and rounds alike on it.
  const Target baseline;
  RangeTable ranges;
  /// The entry point that the data is for.
  size_t entry = 0;
  std::optional<io::DataSet> samples;
  std::optional<Runner> floatModel;
  std::vector<QuantizedLayer> layers;
  /// A line of the report, or nothing.
  std::string outliers;
};

} // namespace nncc
