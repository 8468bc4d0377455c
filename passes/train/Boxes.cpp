#include "passes/train/Boxes.h"

#include "runtime/kernels/Kernel.h"

namespace nncc {

Box Box::allOf(Value tensor) {
  Box box;
  for (int64_t size : shapeOf(tensor))
    box.push_back({0, size});
  return box;
}

Shape Box::shape() const {
  Shape sizes;
  for (Range range : *this)
    sizes.push_back(range.size());
  return sizes;
}

void Box::cover(const Box &other) {
  if (empty())
    *this = other;
  for (auto [own, theirs] : llvm::zip(*this, other))
    own = {std::min(own.begin, theirs.begin), std::max(own.end, theirs.end)};
}

std::optional<Range> Box::stretchIn(Dims whole) const {
  int64_t first = 0, last = 0;
  for (auto [range, size] : llvm::zip(*this, whole)) {
    first = first * size + range.begin;
    last = last * size + range.end - 1;
  }
  return last - first + 1 == elements() ? std::optional(Range{first, last + 1}) : std::nullopt;
}

/// The box that is this stretch of a row-major tensor, if one is.
static std::optional<Box> boxOf(Range stretch, Dims whole) {
  Box box;
  int64_t first = stretch.begin, last = stretch.end - 1;
  for (int64_t size : llvm::reverse(whole)) {
    if (last % size < first % size)
      return std::nullopt;
    box.insert(box.begin(), Range{first % size, last % size + 1});
    first /= size;
    last /= size;
  }
  return box.elements() == stretch.size() ? std::optional(box) : std::nullopt;
}

/// Each run of axes that has the same elements on both sides is taken by itself.
static std::optional<Box> beforeReshape(const Box &box, Dims after, Dims before) {
  Box source;
  for (size_t done = 0; source.size() < before.size();) {
    Dims sources = before.subspan(source.size(), 1), results = after.subspan(done, 0);
    while (elementCount(sources) != elementCount(results))
      if (elementCount(sources) < elementCount(results))
        sources = before.subspan(source.size(), sources.size() + 1);
      else
        results = after.subspan(done, results.size() + 1);
    Box run;
    run.append(box.begin() + done, box.begin() + done + results.size());
    done += results.size();
    const std::optional<Range> stretch = run.stretchIn(results);
    const std::optional<Box> found = stretch ? boxOf(*stretch, sources) : std::nullopt;
    if (!found)
      return std::nullopt;
    source.append(*found);
  }
  return source;
}

/// Along an axis that the op broadcasts, all of the operand is read.
static Box alongSharedAxes(const Box &box, Value result, Value operand) {
  Box source = Box::allOf(operand);
  const Shape shape = shapeOf(result);
  for (auto [range, wanted, size] :
       llvm::zip(llvm::reverse(source), llvm::reverse(box), llvm::reverse(shape)))
    if (range.size() == size)
      range = wanted;
  return source;
}

static bool keepsPositions(Operation *op) {
  return isa<nn::AffineOp, nn::BroadcastOp, nn::DropoutOp, nn::StopGradientOp,
             nn::StraightThroughOp>(op);
}

namespace {
struct NarrowCall {
  Call call;
  SmallVector<Box> sources;
};
} // namespace

static std::optional<NarrowCall> narrowTo(Operation *op, const Box &box) {
  NarrowCall part{nn::getCall(op), llvm::map_to_vector(op->getOperands(), Box::allOf)};
  // It promises something of all the indices, and not of some.
  part.call.attributes.erase("repeats");
  for (auto [axis, range] : llvm::enumerate(box)) {
    if (range.size() == part.call.outputs[0].shape[axis])
      continue;
    const Reaches reaches = reachesOf(part.call, axis);
    if (!reaches)
      return std::nullopt;
    for (auto [source, reach] : llvm::zip(part.sources, *reaches))
      if (reach.axis)
        source[*reach.axis] = reach.sourcesOf(range).within(source[*reach.axis]);
    if (llvm::any_of(part.sources, [](const Box &source) { return source.elements() == 0; }))
      return std::nullopt;
    part.call = narrow(part.call, axis, range);
  }
  return part;
}

std::optional<SmallVector<Box>> sourcesOf(Operation *op, const Box &box) {
  const Value result = op->getResult(0);
  if (keepsPositions(op))
    return llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return alongSharedAxes(box, result, operand); });
  if (isa<nn::KernelOp>(op)) {
    std::optional<NarrowCall> part = narrowTo(op, box);
    return part ? std::optional(part->sources) : std::nullopt;
  }

  std::optional<Box> source;
  if (auto reshape = dyn_cast<nn::ReshapeOp>(op)) {
    source = beforeReshape(box, shapeOf(result), shapeOf(reshape.getInput()));
  } else if (auto transpose = dyn_cast<nn::TransposeOp>(op)) {
    source = box;
    for (auto [range, axis] : llvm::zip(box, transpose.getPermutation()))
      (*source)[axis] = range;
  } else if (auto slice = dyn_cast<nn::SliceOp>(op);
             slice && llvm::all_of(slice.getSteps(), [](int64_t step) { return step > 0; })) {
    source = box;
    for (auto [range, start, step] :
         llvm::zip(*source, slice.getStarts().fixed(), slice.getSteps()))
      range = {start + range.begin * step, start + (range.end - 1) * step + 1};
  }
  return source ? std::optional(SmallVector<Box>{*source}) : std::nullopt;
}

/// Only lists of numbers, such as the padding, differ in a part.
static void takeAttributes(Operation *copy, const Call &whole, const Call &part) {
  mlir::Builder builder(copy);
  for (const auto &[name, value] : whole.attributes) {
    if (!part.has(name))
      copy->removeAttr(name);
    else if (const auto &own = part.attribute(name); own.integers != value.integers)
      copy->setAttr(name, builder.getDenseI64ArrayAttr(own.integers));
    else if (isa<mlir::DenseF32ArrayAttr>(copy->getAttr(name)))
      copy->setAttr(name, builder.getDenseF32ArrayAttr(own.floats));
  }
}

Operation *buildBox(nn::Builder &b, Operation *op, const Box &box, ValueRange operands) {
  Operation *copy = b.ops.clone(*op);
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    result.setType(cast<mlir::RankedTensorType>(result.getType()).clone(box.shape()));
  if (auto slice = dyn_cast<nn::SliceOp>(copy))
    slice.setStartsAttr(b.ops.getDenseI64ArrayAttr(Shape(box.size())));
  else if (isa<nn::KernelOp>(op) && !keepsPositions(op))
    takeAttributes(copy, nn::getCall(op), narrowTo(op, box).value().call);
  return copy;
}

Value sliceBox(nn::Builder &b, Value value, const Box &held, const Box &wanted) {
  for (auto [axis, have, want] : llvm::enumerate(held, wanted))
    if (want != have)
      value = b.slice(value, axis, want.begin - have.begin, want.size());
  return value;
}

} // namespace nncc
