#pragma once

#include "dialects/nn/Constants.h"
#include "dialects/nn/Quantization.h"
#include "passes/Passes.h"
#include "passes/quantize/Range.h"

/// Which float layers go to int8, and on what grids. Calibration and lowering must agree on these.
namespace nncc::int8 {

/// The argument or kernel result that `value` is a view of, which is what has a range.
Value sourceOf(Value value);
std::optional<Range> rangeOf(Value value);
void setRange(Value source, Range range);

/// Every tensor whose range some choice of layers would need, in order.
SmallVector<Value> tensorsToCalibrate(FuncOp function);

/// The float layers and matrix products to quantize, in order.
SmallVector<Operation *> chooseLayers(FuncOp function, const LowerInt8PassOptions &options);

/// Whether `op`'s result gets to a reader that `isGoal`, through ops that can work on integers.
bool reaches(Operation *op, llvm::function_ref<bool(Operation *)> isGoal);
/// Whether an `nn::IntegerOp` cannot take the grid that its input's range needs.
bool hasUnwantedZeroPoint(Operation *op);
/// Whether the user, or calibration, has asked for `op` to stay in float.
bool isKeptFloat(Operation *op, const LowerInt8PassOptions &options);

/// The uint8 grid that covers `range` and has an exact zero.
nn::Grid activationGrid(Range range);
/// The grid of integers within +-`limit` that covers `values`.
nn::Grid symmetricGrid(std::span<const float> values, int limit);

/// Puts quantize and dequantize ops around the chosen layers that have ranges.
void insertQuantization(FuncOp function, const LowerInt8PassOptions &options);

/// Rounds one output channel's weights, given in steps, to integers within +-`limit`. Neighbouring
/// inputs are alike and few are negative, so errors that cancel matter more than small ones: those
/// of each `kernelSize` weights, and then those of all, are made to sum to less than a step.
void roundChannel(std::span<float> steps, size_t kernelSize, int limit);

/// Makes a quantized constant of a weight, with one grid for each output channel. Without a `limit`
/// the weight must lie on those already.
Value quantizeWeight(mlir::OpBuilder &ops, Location location, const Array &weight,
                     const nn::Grids &grids, int limit = 128);

} // namespace nncc::int8
