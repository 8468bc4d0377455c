#include "passes/train/Cut.h"

#include "dialects/nn/Backward.h"

#include "mlir/IR/IRMapping.h"

namespace nncc {

static int64_t bytesOf(Operation *op, int64_t elements) {
  const bool isStored = isa<nn::KernelOp, nn::AffineOp>(op);
  return isStored ? elements * sizeOf(typeOf(op->getResult(0))) : 0;
}

int64_t bytesWrittenBy(Operation *op) {
  return op->getNumResults() > 0 ? bytesOf(op, plannedElementsOf(op->getResult(0))) : 0;
}

static int64_t elementsOfAll(ArrayRef<Box> boxes) {
  int64_t sum = 0;
  for (const Box &box : boxes)
    sum += box.elements();
  return sum;
}

Cut::Cut(ArrayRef<Operation *> region, size_t axis, int64_t count)
    : axis(axis), count(count), region(region) {
  llvm::DenseMap<Operation *, Needs> pending;
  const Box whole = Box::allOf(region.back()->getResult(0));
  for (int64_t part = 0; part < count; ++part)
    pending[region.back()].emplace_back(whole)[axis] = whole[axis].share(part, count);

  auto isCut = [&](Operation *user) { return parts.contains(user); };
  for (Operation *op : llvm::reverse(region))
    if (op == region.back() || llvm::all_of(op->getUsers(), isCut))
      if (Needs needs = pending.lookup(op); follow(op, needs, pending))
        parts.try_emplace(op, std::move(needs));
}

/// Adds what the op's parts read to what is `pending` of its producers, if it is worth cutting.
bool Cut::follow(Operation *op, const Needs &needs, llvm::DenseMap<Operation *, Needs> &pending) {
  // Windows make neighbouring parts overlap, and each would draw a mask of its own there.
  const double mostWork = isa<nn::DropoutOp>(op) ? 1 : 1.9;
  if (elementsOfAll(needs) > mostWork * plannedElementsOf(op->getResult(0)) ||
      llvm::any_of(needs, [](const Box &box) { return box.elements() == 0; }))
    return false;
  SmallVector<SmallVector<Box>> sources;
  for (const Box &box : needs) {
    std::optional<SmallVector<Box>> found = sourcesOf(op, box);
    isMisaligned |= !found && isa<nn::ReshapeOp>(op);
    if (!found)
      return false;
    sources.push_back(std::move(*found));
  }
  for (auto [number, operand] : llvm::enumerate(op->getOperands())) {
    Operation *producer = operand.getDefiningOp();
    if (!producer)
      continue;
    Needs &theirs = pending[producer];
    theirs.resize(count);
    for (auto [need, ofPart] : llvm::zip(theirs, sources))
      need.cover(ofPart[number]);
  }
  return true;
}

int64_t Cut::bytesAtOnce(Operation *op) const {
  const auto *found = parts.find(op);
  if (found == parts.end())
    return bytesWrittenBy(op);
  return bytesOf(op, std::ranges::max(found->second, {}, &Box::elements).elements());
}

int64_t Cut::repeatedBytes() const {
  int64_t sum = 0;
  for (const auto &[op, needs] : parts)
    sum += bytesOf(op, elementsOfAll(needs)) - bytesWrittenBy(op);
  return sum;
}

Value Cut::buildPart(nn::Builder &b, int64_t part) const {
  mlir::IRMapping built;
  for (const auto &[op, needs] : llvm::reverse(parts)) {
    b.location = op->getLoc();
    SmallVector<Value> operands;
    const SmallVector<Box> sources = sourcesOf(op, needs[part]).value();
    for (auto [operand, source] : llvm::zip(op->getOperands(), sources)) {
      const auto *producer = parts.find(operand.getDefiningOp());
      operands.push_back(producer == parts.end()
                             ? sliceBox(b, operand, Box::allOf(operand), source)
                             : sliceBox(b, built.lookup(operand), producer->second[part], source));
    }
    Operation *copy = buildBox(b, op, needs[part], operands);
    if (auto dropout = dyn_cast<nn::DropoutOp>(copy))
      dropout.setStream(dropout.getStream() + (part << 32));
    built.map(op->getResults(), copy->getResults());
  }
  return built.lookup(root());
}

/// The one active tensor that the parts read, if each number of the root depends on one row of it
/// alone. So it is with the loss of each token, where the last layer is frozen.
Value Cut::findOnlySourceOfLoss(const llvm::DenseSet<Value> &active) const {
  const int64_t rows = nn::sizeAlong(root(), axis);
  if (plannedElementsOf(root()) != rows)
    return nullptr;
  mlir::OpOperand *only = nullptr;
  for (Operation *op : ops()) {
    if (!isa<nn::DifferentiableOp>(op) || isa<nn::StraightThroughOp>(op) ||
        op->getNumResults() != 1)
      return nullptr;
    for (mlir::OpOperand &operand : op->getOpOperands())
      if (active.contains(operand.get()) && !parts.contains(operand.get().getDefiningOp()) &&
          std::exchange(only, &operand))
        return nullptr;
  }
  const Cut single(region, axis, rows);
  if (!only || single.parts.size() != parts.size())
    return nullptr;
  const Shape shape = shapeOf(only->get());
  for (auto [row, box] : llvm::enumerate(single.parts.lookup(only->getOwner()))) {
    const Box source = sourcesOf(only->getOwner(), box).value()[only->getOperandNumber()];
    if (source.elements() * rows != elementCount(shape) ||
        source.stretchIn(shape) != Range{0, elementCount(shape)}.share(row, rows))
      return nullptr;
  }
  return only->get();
}

/// Each part goes on to its derivatives while its large tensors are at hand.
Value Cut::buildWithGradient(nn::Builder &b, Value source) const {
  nn::Backward backward(b.ops, {source});
  SmallVector<Value> results;
  for (int64_t part = 0; part < count; ++part)
    backward.retrace([&] { return results.emplace_back(buildPart(backward, part)); }, b.scalar(1));
  const Value whole = b.concat(results, axis), derivatives = backward.take(source);
  if (!derivatives)
    return whole;
  const int64_t rows = nn::sizeAlong(whole, axis);
  const Value slopes = b.ops.create<nn::StopGradientOp>(b.location, source.getType(), derivatives);
  const Value terms = b.reshape(b.mul(source, slopes), {rows, plannedElementsOf(source) / rows});
  return b.straightThrough(whole, b.reshape(b.reduce(Function::Add, terms, {1}), shapeOf(whole)));
}

void Cut::apply(const llvm::DenseSet<Value> &active) const {
  mlir::OpBuilder builder(root().getDefiningOp());
  nn::Builder b(builder, root().getLoc());
  if (const Value source = findOnlySourceOfLoss(active))
    root().replaceAllUsesWith(buildWithGradient(b, source));
  else
    root().replaceAllUsesWith(b.concat(
        llvm::map_to_vector(llvm::seq(count), [&](int64_t part) { return buildPart(b, part); }),
        axis));
}

} // namespace nncc
