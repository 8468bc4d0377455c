// What a `SizeReader` can tell of a tensor's elements from the op that makes it.

#include "compiler/import/SizeReader.h"
#include "runtime/core/Index.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace nncc {
namespace {

using Quantities = std::vector<Quantity>;
using Finder = llvm::function_ref<Quantities(Value)>;

/// Whether each of its elements is followed on its own.
bool isSmall(Value tensor) {
  constexpr int64_t mostElements = 64;
  return !varies(tensor) && plannedElementsOf(tensor) > 0 &&
         plannedElementsOf(tensor) <= mostElements;
}

Quantity anyAmong(const Quantities &all) {
  return std::accumulate(all.begin() + 1, all.end(), all[0], either);
}

Quantities rearrange(const Quantities &all, const Layout &view) {
  Quantities result;
  forEachIndex(view.shape,
               [&](Dims index) { result.push_back(all[view.offset + view.offsetOf(index)]); });
  return result;
}

Quantities ofConstant(Value tensor) {
  if (!isSmall(tensor)) {
    const std::optional<float> repeated = nn::getScalar(tensor);
    return {repeated ? Quantity::of(*repeated) : Quantity::anyOf(typeOf(tensor))};
  }
  const Array array = nn::evaluate(tensor);
  Quantities all;
  for (int64_t i = 0; i < array.elements(); ++i)
    all.push_back(array.type == ElementType::F32
                      ? Quantity::of(load<double>(array.type, array.data, i))
                      : Quantity::of(Size(load<int64_t>(array.type, array.data, i))));
  return all;
}

Quantities ofIota(nn::IotaOp op) {
  const Size first = op.getFirst();
  if (!isSmall(op))
    return {{{first.bounds().least, (first + op.getCount() - 1).bounds().most}}};
  Quantities all;
  for (int64_t i = 0; i < op.getCount().fixed(); ++i)
    all.push_back(Quantity::of(first + i));
  return all;
}

Quantities ofView(nn::ViewOp op, Finder find) {
  const Value input = op->getOperand(0);
  if (!isSmall(input) || !isSmall(op->getResult(0)))
    return {anyAmong(find(input))};
  const SizedLayout view = *op.getView(sizedLayoutOf(input));
  return view.isFixed() ? rearrange(find(input), view.planned())
                        : Quantities{anyAmong(find(input))};
}

Quantities ofMap(nn::MapOp op, Finder find) {
  // Nothing has been fused yet.
  const Function function = op.getProgram().getValue().instructions.at(0).function;
  std::vector<Quantities> operands;
  for (Value operand : op->getOperands())
    operands.push_back(
        isSmall(op) && isSmall(operand)
            ? rearrange(find(operand), rowMajorLayout(operand).broadcastTo(shapeOf(op)))
            : Quantities{anyAmong(find(operand))});
  Quantities all;
  for (int64_t i = 0; i < (isSmall(op) ? plannedElementsOf(op) : 1); ++i) {
    Quantities own;
    for (const Quantities &operand : operands)
      own.push_back(operand[i % operand.size()]);
    const bool onFloats = typeOf(op->getOperands().back()) == ElementType::F32;
    all.push_back(follow(function, own, onFloats).as(typeOf(op)));
  }
  return all;
}

/// The elements in one pass along `axis` and the axes after it.
int64_t runOf(Value tensor, int64_t axis) { return sizesOf(tensor).from(axis).product().fixed(); }

Quantities ofConcat(nn::ConcatOp op, Finder find) {
  Quantities all;
  if (!isSmall(op)) {
    for (Value piece : op.getInputs())
      all.push_back(anyAmong(find(piece)));
    return {anyAmong(all)};
  }
  for (int64_t outer = 0; std::ssize(all) < plannedElementsOf(op); ++outer)
    for (Value piece : op.getInputs()) {
      const int64_t run = runOf(piece, op.getAxis());
      llvm::append_range(all, ArrayRef(find(piece)).slice(outer * run, run));
    }
  return all;
}

Quantities ofGather(nn::GatherOp op, Finder find) {
  const Quantities input = find(op.getInput());
  if (!isSmall(op) || !isSmall(op.getInput()))
    return {anyAmong(input)};
  const int64_t size = nn::sizeAlong(op.getInput(), op.getAxis()),
                run = runOf(op.getInput(), op.getAxis() + 1);
  Quantities all;
  for (int64_t outer = 0; std::ssize(all) < plannedElementsOf(op); ++outer)
    for (const Quantity &index : find(op.getIndices())) {
      if (!index.exact->isFixed() || index.range.least < -size || index.range.most >= size)
        return {anyAmong(input)};
      const int64_t position = outer * size + (index.exact->fixed() + size) % size;
      llvm::append_range(all, ArrayRef(input).slice(position * run, run));
    }
  return all;
}

Quantities ofReduction(nn::ReduceOp op, Finder find) {
  const Function combiner = op.getCombiner();
  const bool onFloats = typeOf(op) == ElementType::F32;
  const Quantities input = find(op.getInput());
  Size count = 1;
  for (int64_t axis : op.getAxes())
    count *= nn::extentAlong(op.getInput(), axis);
  if (op.getAverage() || (onFloats && combiner == Function::Mul))
    return {};
  if (isSmall(op.getInput()) && plannedElementsOf(op) == 1)
    return {std::accumulate(
        input.begin() + 1, input.end(), input[0], [&](const auto &sum, const auto &next) {
          return follow(combiner, std::array{sum, next}, onFloats).as(typeOf(op));
        })};
  if (combiner == Function::Add)
    return {follow(Function::Mul, std::array{anyAmong(input), Quantity::of(count)}, onFloats)
                .as(typeOf(op))};
  const Quantity any{anyAmong(input).range};
  // With nothing to choose from, the result is an extreme value, which a run refuses as a size.
  return combiner != Function::Mul && isAtMost(1, count) ? Quantities{any} : Quantities();
}

} // namespace

Quantities SizeReader::deduce(Value tensor, int depth) {
  if (nn::dependsOnlyOnConstants(tensor) &&
      (isSmall(tensor) || tensor.getDefiningOp<nn::ConstantOp>()))
    return ofConstant(tensor);
  constexpr int deepest = 64;
  if (depth > deepest || !tensor.getDefiningOp())
    return {};
  auto find = [&](Value operand) { return contentsOf(operand, depth + 1); };
  return llvm::TypeSwitch<Operation *, Quantities>(tensor.getDefiningOp())
      .Case([&](nn::IotaOp op) { return ofIota(op); })
      .Case([&](nn::MapOp op) { return ofMap(op, find); })
      .Case([&](nn::ConcatOp op) { return ofConcat(op, find); })
      .Case([&](nn::GatherOp op) { return ofGather(op, find); })
      .Case([&](nn::ReduceOp op) { return ofReduction(op, find); })
      .Case<nn::ReshapeOp, nn::TransposeOp, nn::SliceOp, nn::BroadcastOp>(
          [&](nn::ViewOp op) { return ofView(op, find); })
      .Case([&](nn::TopKOp op) -> Quantities {
        if (tensor == op.getValues())
          return {{anyAmong(find(op.getInput())).range}};
        return {{{0, nn::extentAlong(op.getInput(), op.getAxis()).bounds().most - 1}}};
      })
      .Default([](Operation *) { return Quantities(); });
}

Quantities SizeReader::contentsOf(Value tensor, int depth) {
  if (auto found = known.contents.find(tensor); found != known.contents.end())
    return found->second;
  Quantities all = deduce(tensor, depth);
  if (all.empty())
    all = {Quantity::anyOf(typeOf(tensor))};
  if (isSmall(tensor))
    all.resize(plannedElementsOf(tensor), Quantity(all[0]));
  for (auto [position, each] : llvm::enumerate(all)) {
    if (each.exact || !isSmall(tensor) || typeOf(tensor) == ElementType::F32)
      continue;
    auto endOf = [](double end) -> int64_t {
      return std::clamp<double>(end, -Symbol::unbounded, Symbol::unbounded);
    };
    const Symbol unknown{text("?{}", unknownCount++), endOf(each.range.least),
                         endOf(each.range.most)};
    known.unknowns[unknown] = {tensor, static_cast<int64_t>(position)};
    each = Quantity::of(Size::of(unknown));
  }
  return known.contents[tensor] = all;
}

} // namespace nncc
