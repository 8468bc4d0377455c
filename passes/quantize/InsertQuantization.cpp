// Gives a calibrated float model the form of one that arrives quantized.

#include "dialects/nn/Builder.h"
#include "passes/quantize/Selection.h"

namespace nncc::int8 {

Value quantizeWeight(mlir::OpBuilder &ops, Location location, const io::Array &weight,
                     const nn::Grids &grids) {
  auto [integers, data] = io::Array::allocate(ElementType::I8, weight.shape);
  const auto *in = static_cast<const float *>(weight.data);
  auto *out = static_cast<int8_t *>(data);
  int64_t length = weight.elements() / weight.shape[0];
  for (const nn::Grid &grid : grids.each)
    for (int64_t i = 0; i < length; ++i)
      *out++ = convert<int8_t>(std::nearbyint(*in++ / grid.scale));
  Value constant = nn::Builder(ops, location).constant(integers);
  return ops.create<nn::StorageCastOp>(
      location, nn::quantizedLike(constant, ElementType::I8, grids), constant);
}

namespace {

class Inserter {
public:
  Inserter(FuncOp function, int weightLimit)
      : ops(function.getContext()), weightLimit(weightLimit) {}

  void wrap(nn::LinearOp layer) {
    if (!isInt8(layer.getInput()))
      layer.getInputMutable().assign(
          rounded(layer.getInput(), ElementType::U8, activationGrid(*rangeOf(layer.getInput()))));
    layer.getWeightMutable().assign(roundedWeight(layer.getWeight()));
    // A float residual would be rounded only for this layer's sake.
    if (!layer.getResidual() || isInt8(layer.getResidual()))
      roundForAllReaders(layer.getResult());
  }

  void wrap(nn::MatmulOp op) {
    auto [low, high] = *rangeOf(op.getRhs());
    Value lhs = rounded(op.getLhs(), ElementType::U8, activationGrid(*rangeOf(op.getLhs())));
    op->setOperands(
        {lhs, rounded(op.getRhs(), ElementType::I8, symmetricGrid({{low, high}}, 127))});
  }

  void wrap(nn::ConcatOp op) {
    if (rangeOf(op) && llvm::all_of(op.getInputs(), isInt8) && feedsLayer(op))
      roundForAllReaders(op);
  }

  llvm::DenseSet<Operation *> chosen;

private:
  static bool keepsGrid(Operation *op) {
    return llvm::isa_and_present<nn::ViewOp, nn::MaxPoolOp>(op);
  }

  static bool isInt8(Value value) {
    while (keepsGrid(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return value.getDefiningOp<nn::DequantizeOp>();
  }

  bool feedsLayer(Operation *op) const {
    return llvm::any_of(op->getUsers(), [&](Operation *user) {
      return chosen.contains(user) ||
             ((keepsGrid(user) || isa<nn::ConcatOp, nn::AvgPoolOp>(user)) && feedsLayer(user));
    });
  }

  /// A piece of a concatenation takes the whole one's range, and so needs no second rounding.
  Range rangeForReaders(Value value) const {
    auto concat = value.hasOneUse() ? dyn_cast<nn::ConcatOp>(*value.user_begin()) : nullptr;
    return concat && rangeOf(concat) && feedsLayer(concat) ? rangeForReaders(concat)
                                                           : *rangeOf(value);
  }

  Value dequantized(Value quantized) {
    auto type = tensorType(ops.getContext(), ElementType::F32, shapeOf(quantized));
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
    Value result = rounded(value, ElementType::U8, activationGrid(rangeForReaders(value)));
    value.replaceAllUsesExcept(result, result.getDefiningOp()->getOperand(0).getDefiningOp());
  }

  Value roundedWeight(Value weight) {
    Value &known = made[{weight, nullptr}];
    if (!known) {
      io::Array array = nn::evaluate(weight);
      nn::Grids grids{{}, 0};
      size_t length = array.elements() / array.shape[0];
      for (int64_t row = 0; row < array.shape[0]; ++row)
        grids.each.push_back(symmetricGrid(
            {static_cast<const float *>(array.data) + row * length, length}, weightLimit));
      ops.setInsertionPointAfterValue(weight);
      known = dequantized(quantizeWeight(ops, weight.getLoc(), array, grids));
    }
    return known;
  }

  mlir::OpBuilder ops;
  int weightLimit;
  llvm::DenseMap<std::pair<Value, mlir::Type>, Value> made;
};

} // namespace

void insertQuantization(FuncOp function, const LowerInt8PassOptions &options) {
  Inserter inserter(function, options.weightLimit);
  inserter.chosen.insert_range(chooseLayers(function, options));
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(function.getOps()))) {
    if (auto concat = dyn_cast<nn::ConcatOp>(op))
      inserter.wrap(concat);
    else if (auto layer = dyn_cast<nn::LinearOp>(op); layer && inserter.chosen.contains(op))
      inserter.wrap(layer);
    else if (inserter.chosen.contains(op))
      inserter.wrap(cast<nn::MatmulOp>(op));
  }
}

} // namespace nncc::int8
