// Gives a calibrated float model the form of one that arrives quantized.

#include "dialects/nn/Builder.h"
#include "passes/quantize/Selection.h"
#include "runtime/kernels/Narrow.h"

namespace nncc::int8 {

/// Rounds the closest calls the other way until the errors cancel.
static void balance(std::span<float> rounded, std::span<const float> exact, int limit,
                    std::vector<std::pair<float, size_t>> &calls) {
  double excess = 0;
  for (auto [integer, value] : llvm::zip(rounded, exact))
    excess += integer - value;
  if (std::abs(excess) <= 0.5)
    return;
  float direction = excess > 0 ? 1 : -1;
  calls.clear();
  for (size_t i = 0; i < rounded.size(); ++i)
    if (float error = (rounded[i] - exact[i]) * direction;
        error > 0.01f && std::abs(rounded[i] - direction) <= limit)
      calls.emplace_back(-error, i);
  auto end = calls.begin() + std::min<size_t>(std::lround(std::abs(excess)), calls.size());
  std::ranges::nth_element(calls, end);
  for (auto [error, i] : llvm::make_range(calls.begin(), end))
    rounded[i] -= direction;
}

void roundChannel(std::span<float> steps, size_t kernelSize, int limit) {
  const std::vector<float> exact(steps.begin(), steps.end());
  for (float &value : steps)
    value = std::clamp<float>(std::nearbyint(value), -limit, limit);
  std::vector<std::pair<float, size_t>> calls;
  for (size_t first = 0; kernelSize > 1 && first < steps.size(); first += kernelSize)
    balance(steps.subspan(first, kernelSize), std::span(exact).subspan(first, kernelSize), limit,
            calls);
  balance(steps, exact, limit, calls);
}

Value quantizeWeight(mlir::OpBuilder &ops, Location location, const Array &weight,
                     const nn::Grids &grids, int limit) {
  auto [integers, data] = Array::allocate(ElementType::I8, weight.shape);
  const auto *in = static_cast<const float *>(weight.data);
  auto *out = static_cast<int8_t *>(data);
  std::vector<float> steps(weight.elements() / weight.shape[0]);
  for (const nn::Grid &grid : grids.each) {
    for (float &value : steps)
      value = *in++ / grid.scale;
    roundChannel(steps, steps.size() / weight.shape[1], limit);
    out = std::ranges::transform(steps, out, convert<int8_t, float>).out;
  }
  Value constant = nn::Builder(ops, location).constant(integers);
  return ops.create<nn::StorageCastOp>(
      location, nn::quantizedLike(constant, ElementType::I8, grids), constant);
}

/// Coarsens narrow grids so that kernels can add four products in 16 bits, if that is almost free.
static void makeRoomForFours(const Array &weight, nn::Grids &grids) {
  if (weight.shape[1] % channelsOfTwoFours != 0)
    return;
  const int64_t length = weight.elements() / weight.shape[0];
  // Rounding may move each of the four by a step.
  constexpr float roomySum = largestSumOfFour - 4, allowedGrowth = 1.05;
  nn::Grids coarser = grids;
  double growth = 0;
  for (auto [row, grid] : llvm::enumerate(coarser.each)) {
    const std::span filter(static_cast<const float *>(weight.data) + row * length, length);
    grid.scale = std::max(grid.scale, largestFourIn(filter, length / weight.shape[1]) / roomySum);
    growth += grid.scale / grids.each[row].scale;
  }
  if (growth <= allowedGrowth * weight.shape[0])
    grids = coarser;
}

namespace {

class Inserter {
public:
  Inserter(FuncOp function, const LowerInt8PassOptions &options)
      : ops(function.getContext()), options(options) {}

  void wrapLayer(nn::LinearOp layer) {
    if (!isInt8(layer.getInput()))
      layer.getInputMutable().assign(
          rounded(layer.getInput(), ElementType::U8, activationGrid(*rangeOf(layer.getInput()))));
    layer.getWeightMutable().assign(roundedWeight(layer.getWeight()));
    // A float residual would be rounded only for this layer's sake.
    if (!layer.getResidual() || isInt8(layer.getResidual()))
      roundForAllReaders(layer.getResult());
  }

  /// Of two activations.
  void wrapProduct(Operation *op) {
    Value lhs = op->getOperand(0), rhs = op->getOperand(1);
    auto [low, high] = *rangeOf(rhs);
    op->setOperand(0, rounded(lhs, ElementType::U8, activationGrid(*rangeOf(lhs))));
    op->setOperand(1, rounded(rhs, ElementType::I8, symmetricGrid({{low, high}}, 127)));
  }

  void wrapJoin(Operation *op) {
    if (isRoundedWhole(op) && llvm::all_of(op->getOperands(), isInt8))
      roundForAllReaders(op->getResult(0));
  }

  llvm::DenseSet<Operation *> chosen;

private:
  static bool keepsGrid(Operation *op) {
    return llvm::isa_and_present<nn::ViewOp>(op) ||
           nn::integerRoleOf(op) == nn::IntegerRole::Selects;
  }

  static bool isInt8(Value value) {
    while (keepsGrid(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return value.getDefiningOp<nn::DequantizeOp>();
  }

  /// Whether `op` joins tensors for a layer that will read integers.
  bool isRoundedWhole(Operation *op) const {
    return nn::integerRoleOf(op) == nn::IntegerRole::Joins && rangeOf(op->getResult(0)) &&
           reaches(op, [&](Operation *reader) { return chosen.contains(reader); });
  }

  /// A piece of a concatenation takes the whole one's range, and so needs no second rounding.
  Range rangeForReaders(Value value) const {
    while (value.hasOneUse() && isRoundedWhole(*value.user_begin()))
      value = value.user_begin()->getResult(0);
    return *rangeOf(value);
  }

  Value dequantized(Value quantized) {
    auto type = tensorType(ops.getContext(), ElementType::F32, sizesOf(quantized));
    return ops.create<nn::DequantizeOp>(quantized.getLoc(), type, quantized);
  }

  Value rounded(Value value, ElementType storage, nn::Grid grid) {
    mlir::Type type = nn::quantizedLike(value, storage, {{grid}});
    Value &known = made[{value, type}];
    if (!known) {
      ops.setInsertionPointAfterValue(value);
      known = dequantized(ops.create<nn::QuantizeOp>(value.getLoc(), type, value));
      // Later layers look for the range on whatever they read.
      setRange(known, *rangeOf(value));
    }
    return known;
  }

  void roundForAllReaders(Value value) {
    // A layer is kept in float to spare its input the rounding, too.
    if (reaches(value.getDefiningOp(), [&](Operation *reader) {
          return isa<nn::LinearOp>(reader) && isKeptFloat(reader, options);
        }))
      return;
    Value result = rounded(value, ElementType::U8, activationGrid(rangeForReaders(value)));
    value.replaceAllUsesExcept(result, result.getDefiningOp()->getOperand(0).getDefiningOp());
  }

  Value roundedWeight(Value weight) {
    Value &known = made[{weight, nullptr}];
    if (!known) {
      Array array = nn::evaluate(weight);
      nn::Grids grids{{}, 0};
      size_t length = array.elements() / array.shape[0];
      for (int64_t row = 0; row < array.shape[0]; ++row)
        grids.each.push_back(symmetricGrid(
            {static_cast<const float *>(array.data) + row * length, length}, options.weightLimit));
      if (options.weightLimit == LinearLayer::largestNarrowWeight)
        makeRoomForFours(array, grids);
      ops.setInsertionPointAfterValue(weight);
      known = dequantized(quantizeWeight(ops, weight.getLoc(), array, grids, options.weightLimit));
    }
    return known;
  }

  mlir::OpBuilder ops;
  const LowerInt8PassOptions &options;
  llvm::DenseMap<std::pair<Value, mlir::Type>, Value> made;
};

} // namespace

void insertQuantization(FuncOp function, const LowerInt8PassOptions &options) {
  Inserter inserter(function, options);
  inserter.chosen.insert_range(chooseLayers(function, options));
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(function.getOps()))) {
    if (!inserter.chosen.contains(op))
      inserter.wrapJoin(op);
    else if (auto layer = dyn_cast<nn::LinearOp>(op))
      inserter.wrapLayer(layer);
    else
      inserter.wrapProduct(op);
  }
}

} // namespace nncc::int8
