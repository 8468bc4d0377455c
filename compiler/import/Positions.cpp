#include "compiler/import/Positions.h"

#include "dialects/nn/Builder.h"

namespace nncc::compose {

static std::optional<SizedLayout> offsetsOf(Value integers, int depthLeft);

static bool isUniform(const SizedLayout &offsets) {
  return llvm::all_of(llvm::zip(offsets.shape, offsets.strides),
                      [](auto axis) { return std::get<0>(axis) == 1 || std::get<1>(axis) == 0; });
}

static std::optional<SizedLayout> offsetsOfMap(nn::MapOp map, int depthLeft) {
  const std::optional<Function> function = map.getFunction();
  if (function != Function::Add && function != Function::Mul)
    return std::nullopt;
  std::optional<SizedLayout> offsets = offsetsOf(map.getInputs()[0], depthLeft);
  const std::optional<SizedLayout> other =
      offsets ? offsetsOf(map.getInputs()[1], depthLeft) : std::nullopt;
  if (!other || !isUniform(*other) || (function == Function::Mul && other->offset != 1))
    return std::nullopt;
  if (function == Function::Add)
    offsets->offset += other->offset;
  return offsets->broadcastTo(sizesOf(map));
}

static std::optional<SizedLayout> offsetsOf(Value integers, int depthLeft) {
  Operation *op = integers.getDefiningOp();
  if (!op || depthLeft == 0 || typeOf(integers) != ElementType::I64)
    return std::nullopt;
  SizedLayout offsets = sizedLayoutOf(integers);
  if (auto iota = dyn_cast<nn::IotaOp>(op)) {
    offsets.offset = iota.getFirst();
    return offsets;
  }
  if (isa<nn::ConstantOp>(op) && plannedElementsOf(integers) > 0) {
    const Shape all = nn::evaluate(integers).values<int64_t>();
    offsets.offset = all[0];
    auto skips = [](int64_t a, int64_t b) { return a >= maxElements || a + 1 != b; };
    const bool counts = std::abs(static_cast<double>(all[0])) < maxElements &&
                        std::ranges::adjacent_find(all, skips) == all.end();
    return counts ? std::optional(offsets) : std::nullopt;
  }
  if (auto view = dyn_cast<nn::ViewOp>(op))
    if (const std::optional<SizedLayout> source = offsetsOf(op->getOperand(0), depthLeft - 1))
      return view.getView(*source);
  auto map = dyn_cast<nn::MapOp>(op);
  return map ? offsetsOfMap(map, depthLeft - 1) : std::nullopt;
}

std::optional<SizedLayout> asOffsets(Value integers) {
  constexpr int deepest = 12;
  return offsetsOf(integers, deepest);
}

bool listsEveryPosition(Value points, const Sizes &shape) {
  auto joined = points.getDefiningOp<nn::ConcatOp>();
  const size_t rank = rankOf(points) - 1;
  if (!joined || joined.getAxis() != rank || joined.getInputs().size() != rank ||
      rank > shape.size())
    return false;
  Sizes expected = shape.part(0, rank);
  expected.push_back(1);
  for (auto [own, coordinate] : llvm::enumerate(joined.getInputs())) {
    const std::optional<SizedLayout> offsets = asOffsets(coordinate);
    if (!offsets || offsets->shape != expected || offsets->offset != 0)
      return false;
    for (size_t axis = 0; axis < rank; ++axis)
      if (shape[axis] != 1 && offsets->strides[axis] != (axis == own ? 1 : 0))
        return false;
  }
  return true;
}

} // namespace nncc::compose
