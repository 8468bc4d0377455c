#include "dialects/nn/Backward.h"

namespace nncc::nn {

void Backward::give(Value value, Value gradient) {
  if (!wants(value))
    return;
  Shape shape = shapeOf(value), axes;
  gradient = broadcast(gradient, broadcastShapes(shapeOf(gradient), shape));
  for (int64_t axis = -rankOf(gradient); axis < 0; ++axis)
    if (sizeAlong(gradient, axis) != (-axis <= std::ssize(shape) ? shape.end()[axis] : 1))
      axes.push_back(axis);
  gradient = reshape(sum(gradient, axes), shape);
  Value &total = sums[value];
  total = total ? add(total, gradient) : gradient;
}

void Backward::givePart(Value value, int64_t axis, int64_t start, Value gradient) {
  if (wants(value))
    parts[value].push_back({axis, start, gradient});
}

void Backward::retrace(llvm::function_ref<Value()> build, Value gradient) {
  const mlir::Block::iterator before = std::prev(ops.getInsertionPoint());
  const Value result = build();
  const auto built = llvm::to_vector(
      llvm::make_pointer_range(llvm::make_range(std::next(before), ops.getInsertionPoint())));
  for (Operation *op : built)
    for (Value operand : op->getOperands())
      if (typeOf(op->getResult(0)) == ElementType::F32)
        follow(op->getResult(0), operand);

  give(result, gradient);
  for (Operation *op : llvm::reverse(built))
    if (hasGradient(op->getResult(0)))
      llvm::cast<DifferentiableOp>(op).differentiate(*this);
}

Value Backward::join(ArrayRef<Part> row, int64_t size) {
  int64_t axis = row.front().axis, end = 0;
  Shape gap = shapeOf(row.front().gradient);
  SmallVector<Value> pieces;
  auto fillUpTo = [&](int64_t position) {
    gap[axis] = position - end;
    if (gap[axis] > 0)
      pieces.push_back(full(gap, 0));
  };
  for (const Part &part : row) {
    fillUpTo(part.start);
    pieces.push_back(part.gradient);
    end = part.start + sizeAlong(part.gradient, axis);
  }
  fillUpTo(size);
  return concat(pieces, axis);
}

Value Backward::surround(Value gradient, int64_t axis, int64_t start, int64_t size) {
  return join(Part{axis, start, gradient}, size);
}

Value Backward::take(Value value) {
  std::vector<Part> waiting = parts.lookup(value);
  parts.erase(value);
  std::ranges::stable_sort(waiting, {}, &Part::start);
  while (!waiting.empty()) {
    std::vector<Part> row, overlapping;
    for (const Part &part : waiting) {
      bool fits = row.empty() ||
                  (part.axis == row.back().axis &&
                   part.start >= row.back().start + sizeAlong(row.back().gradient, part.axis));
      (fits ? row : overlapping).push_back(part);
    }
    give(value, join(row, sizeAlong(value, row.front().axis)));
    waiting = std::move(overlapping);
  }
  Value total = sums.lookup(value);
  sums.erase(value);
  return total;
}

} // namespace nncc::nn
