#include "dialects/nn/Builder.h"

#include "dialects/nn/RunTime.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::nn {

int64_t resolveAxis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "a tensor of rank {} has no axis {}", rank, axis);
  return axis < 0 ? axis + rank : axis;
}

Shape resolveAxes(Shape axes, int64_t rank) {
  for (int64_t &axis : axes)
    axis = resolveAxis(axis, rank);
  llvm::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is listed twice");
  return axes;
}

Shape axesFrom(int64_t first, int64_t rank) {
  Shape axes;
  for (int64_t axis = first; axis < rank; ++axis)
    axes.push_back(axis);
  return axes;
}

Size extentAlong(Value tensor, int64_t axis) {
  return sizesOf(tensor)[resolveAxis(axis, rankOf(tensor))];
}

int64_t sizeAlong(Value tensor, int64_t axis) { return extentAlong(tensor, axis).fixed(); }

static mlir::Type withShape(Value tensor, const Sizes &shape) {
  return tensorType(cast<mlir::ShapedType>(tensor.getType()).getElementType(), shape);
}

Value Builder::constant(const Array &array) {
  mlir::ElementsAttr value = toAttribute(ops.getContext(), array);
  return ops.create<ConstantOp>(location, value.getType(), value);
}

Value Builder::scalar(double value, ElementType type) {
  return constant(Array::of<double>(type, {}, {value}));
}

Value Builder::full(const Sizes &shape, double value, ElementType type) {
  return broadcast(scalar(value, type), shape);
}

Value Builder::integers(const Shape &values) {
  return constant(Array::of(ElementType::I64, {std::ssize(values)}, values));
}

Value Builder::valueOf(const Size &size) {
  return reshape(size.isFixed() ? integers({size.fixed()}) : iota(1, size), {});
}

Value Builder::iota(const Size &count, const Size &first) {
  return kernel<IotaOp>({}, {attribute("first", first), attribute("count", count)});
}

Value Builder::parameter(StringRef name, mlir::Type type) {
  return ops.create<ParameterOp>(location, type, name);
}

void Builder::assign(StringRef name, Value value) { ops.create<AssignOp>(location, name, value); }

void Builder::leaveToRun(const Size &value, const Size &other, bool isEquality) {
  addRequirement(ops.getInsertionBlock()->getParentOp(),
                 {nodeLabel(location), value, other, isEquality});
}

void Builder::requireAtMost(const Size &value, const Size &other) {
  if (isAtMost(value, other))
    return;
  require(!isAtMost(other + 1, value), "the size {} is over {}", value.str(), other.str());
  leaveToRun(value, other, /*isEquality=*/false);
}

static bool mayBeEqual(const Size &a, const Size &b) {
  return !isAtMost(a + 1, b) && !isAtMost(b + 1, a);
}

Size Builder::agree(const Size &a, const Size &b) {
  if (a == b)
    return a;
  require(mayBeEqual(a, b), "the sizes {} and {} must be equal", a.str(), b.str());
  const auto [first, second] = std::minmax(a, b, Size::Before());
  leaveToRun(first, second, /*isEquality=*/true);
  // Of two that fit, a fixed one comes first, and then the less deeply nested.
  return second.planned() < first.planned() ? second : first;
}

Sizes Builder::agreeToBroadcast(const Sizes &a, const Sizes &b) {
  Sizes result = a.size() < b.size() ? b : a;
  for (auto [size, other] :
       llvm::zip(llvm::reverse(result), llvm::reverse(a.size() < b.size() ? a : b))) {
    if (size == 1 || other == 1) {
      size *= other;
      continue;
    }
    if (size != other && !mayBeEqual(size, other))
      fail("the shapes {} and {} do not broadcast", a.str(), b.str());
    size = agree(size, other);
  }
  return result;
}

Value Builder::cut(Value input, int64_t axis, const Size &size) {
  Sizes shape = sizesOf(input);
  if (std::exchange(shape[resolveAxis(axis, shape.size())], size) == size)
    return input;
  return ops.create<SliceOp>(location, withShape(input, shape), input, Sizes(shape.size()),
                             Shape(shape.size(), 1));
}

Value Builder::cutToBroadcast(Value input, const Sizes &shape) {
  for (int64_t axis = -1; axis >= -rankOf(input); --axis)
    if (extentAlong(input, axis) != 1)
      input = cut(input, axis, shape.end()[axis]);
  return input;
}

Value Builder::reshape(Value input, const Sizes &shape) {
  const Size given = sizesOf(input).product(), wanted = shape.product();
  if (given != wanted) {
    if (!mayBeEqual(given, wanted) || given.planned() < wanted.planned())
      fail("cannot reshape {} to {}{}", sizesOf(input).str(), shape.str(),
           given.isFixed() && wanted.isFixed() ? "" : " with each symbol at its most");
    leaveToRun(given, wanted, /*isEquality=*/true);
    input = cut(reshape(input, {given}), 0, wanted);
  }
  return ops.createOrFold<ReshapeOp>(location, withShape(input, shape), input);
}

Value Builder::transpose(Value input, Shape permutation) {
  int64_t rank = rankOf(input);
  require(std::ssize(resolveAxes(permutation, rank)) == rank,
          "a permutation of {} axes does not suit a tensor of rank {}", permutation.size(), rank);
  for (int64_t &axis : permutation)
    axis = resolveAxis(axis, rank);
  return ops.createOrFold<TransposeOp>(
      location, withShape(input, sizesOf(input).permuted(permutation)), input, permutation);
}

Value Builder::transposeMatrices(Value input) {
  Shape order = rowMajorOrder(rankOf(input));
  std::swap(order.end()[-1], order.end()[-2]);
  return transpose(input, order);
}

Value Builder::slice(Value input, int64_t axis, const Size &start, const Size &size, int64_t step) {
  countOperation();
  Sizes shape = sizesOf(input), starts(shape.size());
  Shape steps(shape.size(), 1);
  axis = resolveAxis(axis, rankOf(input));
  if (size != 0) {
    const Size last = start + (size - 1) * step, low = step > 0 ? start : last,
               end = (step > 0 ? last : start) + 1;
    const bool fits =
        size.planned() == 0
            ? start.planned() >= 0 && start.planned() <= shape[axis].planned()
            : size.planned() > 0 && low.planned() >= 0 && end.planned() <= shape[axis].planned();
    require(fits, "cannot take {} elements from position {} of an axis of size {}", size.str(),
            start.str(), shape[axis].str());
    if (size.isFixed() && start.isFixed())
      requireAtMost(end, shape[axis]);
    starts[axis] = start;
    steps[axis] = step;
  }
  shape[axis] = size;
  return ops.createOrFold<SliceOp>(location, withShape(input, shape), input, starts, steps);
}

Value Builder::broadcast(Value input, const Sizes &shape) {
  const Sizes own = sizesOf(input), agreed = agreeToBroadcast(own, shape);
  auto isKept = [](const Size &size, const Size &wanted) { return wanted != 1 || size == 1; };
  require(std::ranges::equal(agreed, shape, isKept), "cannot broadcast {} to {}", own.str(),
          shape.str());
  input = cutToBroadcast(input, agreed);
  return ops.createOrFold<BroadcastOp>(location, withShape(input, agreed), input);
}

Value Builder::alongAxis(Value vector, int64_t axis, int64_t rank) {
  Sizes shape(rank - resolveAxis(axis, rank), 1);
  shape[0] = sizesOf(vector).product();
  return reshape(vector, shape);
}

Value Builder::map(Function function, ArrayRef<Operand> operands) {
  require(std::ssize(operands) == arityOf(function), "'{}' takes {} inputs, got {}",
          nameOf(function), arityOf(function), operands.size());
  std::optional<ElementType> type;
  for (const Operand &operand : operands.drop_front(function == Function::Select)) {
    if (!operand.value)
      continue;
    require(!type || *type == typeOf(operand.value), "the inputs have different types, {} and {}",
            nameOf(type.value_or(ElementType::F32)), nameOf(typeOf(operand.value)));
    type = typeOf(operand.value);
  }
  SmallVector<Value> inputs;
  for (const Operand &operand : operands)
    inputs.push_back(operand.value  ? operand.value
                     : operand.size ? cast(valueOf(*operand.size), type.value_or(ElementType::F32))
                                    : scalar(operand.number, type.value_or(ElementType::F32)));
  // A float condition must not drag integers through floats.
  if (function == Function::Select && typeOf(inputs[1]) != ElementType::F32)
    inputs[0] = cast(inputs[0], ElementType::Bool);
  return kernel<MapOp>(inputs, attribute("program", Program::of(function)),
                       isComparison(function) ? ElementType::Bool : typeOf(inputs.back()));
}

Value Builder::cast(Value input, ElementType type) {
  if (typeOf(input) == type)
    return input;
  if (type == ElementType::Bool)
    return map(Function::NotEqual, {input, 0.0});
  return kernel<MapOp>(input, attribute("program", Program::of(Function::Identity)), type);
}

Value Builder::spellOut(const Program &program, ValueRange inputs) {
  SmallVector<Value> results;
  auto valueFor = [&](Program::Argument argument) -> Value {
    return argument.kind == Program::Argument::Input    ? inputs[argument.index]
           : argument.kind == Program::Argument::Result ? results[argument.index]
                                                        : scalar(program.literals[argument.index]);
  };
  for (const auto &[function, arguments] : program.instructions)
    results.push_back(kernel<MapOp>(llvm::map_to_vector(arguments, valueFor),
                                    attribute("program", Program::of(function))));
  return results.empty() ? inputs[0] : results.back();
}

Value Builder::concat(ValueRange inputs, int64_t axis) {
  require(!inputs.empty(), "there is nothing to concatenate");
  axis = resolveAxis(axis, rankOf(inputs[0]));
  auto joined = kernel<ConcatOp>(inputs, attribute("axis", axis));
  SmallVector<Value> pieces = llvm::filter_to_vector(
      ValueRange(joined.getInputs()), [&](Value x) { return extentAlong(x, axis) != 0; });
  if (!pieces.empty())
    joined.getInputsMutable().assign(pieces);
  return joined;
}

Value Builder::reduce(Function combiner, Value input, const Shape &axes) {
  return kernel<ReduceOp>(input, {attribute("axes", resolveAxes(axes, rankOf(input))),
                                  attribute("combiner", combiner)});
}

Value Builder::mean(Value input, const Shape &axes) {
  auto sum = reduce(Function::Add, input, axes).getDefiningOp<ReduceOp>();
  sum.setAverage(true);
  return sum;
}

Value Builder::sum(Value input, const Shape &axes) {
  if (axes.empty())
    return input;
  return kernel<MapSumOp>(input, {attribute("program", Program::of(Function::Identity)),
                                  attribute("axes", resolveAxes(axes, rankOf(input))),
                                  attribute("sums", Shape{0})})
      .getResult(0);
}

MomentsOp Builder::moments(Value input, const Shape &axes) {
  return kernel<MomentsOp>(input, attribute("axes", resolveAxes(axes, rankOf(input))));
}

Value Builder::standardize(Value input, MomentsOp moments, float epsilon, const Operand &scale,
                           const Operand &shift) {
  Value factor = div(scale, map(Function::Sqrt, add(moments.getVariance(), epsilon)));
  Value offset = shift.value ? shift.value : scalar(shift.number);
  return ops.create<AffineOp>(location, input.getType(), input, moments.getMean(), factor, offset);
}

Value Builder::softmax(Value input, const Shape &axes, bool takeLog) {
  auto op = kernel<SoftmaxOp>(input, attribute("axes", resolveAxes(axes, rankOf(input))));
  op.setLog(takeLog);
  return op;
}

Value Builder::normalize(Value input, const Shape &axes, float epsilon, bool centres) {
  auto op = kernel<NormalizeOp>(
      input, {attribute("axes", resolveAxes(axes, rankOf(input))), attribute("epsilon", epsilon)});
  op.setUncentred(!centres);
  return op;
}

Value Builder::dense(Value input, Value weight, Value bias) {
  return kernel<DenseOp>({input, weight, bias ? bias : full({sizeAlong(weight, 0)}, 0)});
}

void Builder::countOperation() {
  require(--operationsLeft >= 0, "the model needs more than {} operations, which is the limit",
          limits::operations);
}

Operation *Builder::createKernel(StringRef name, ValueRange operands, Attributes attributes,
                                 ElementType resultType) {
  countOperation();
  SizeQuery query{*this, operands, attributes};
  std::optional<Sizes> sizes;
  auto isVarying = [](mlir::NamedAttribute each) { return isa<SizesAttr>(each.getValue()); };
  if (llvm::any_of(operands, varies) || llvm::any_of(attributes, isVarying))
    sizes = mlir::OperationName(name, ops.getContext()).getInterface<KernelOp>()->inferSizes(query);

  Call call = makeCall(name.split('.').second, attributes);
  llvm::append_range(call.inputs, llvm::map_range(query.operands, rowMajorLayout));
  call.outputs = {Layout::rowMajor(resultType, {})};
  SmallVector<mlir::Type> types;
  const Contract contract = inferResults(call);
  for (const auto &[type, shape] : contract.results) {
    const bool isLikeFirst = sizes && shape == sizes->planned();
    require(isLikeFirst || !sizes || !types.empty(), "its sizes cannot vary in this way");
    types.push_back(tensorType(ops.getContext(), type, isLikeFirst ? *sizes : Sizes(shape)));
  }
  return ops.create(location, ops.getStringAttr(name), query.operands, types, attributes);
}

mlir::NamedAttribute Builder::attribute(StringRef name, int64_t value) {
  return {name, ops.getI64IntegerAttr(value)};
}
mlir::NamedAttribute Builder::attribute(StringRef name, float value) {
  return {name, ops.getF32FloatAttr(value)};
}
mlir::NamedAttribute Builder::attribute(StringRef name, const Shape &values) {
  return {name, ops.getDenseI64ArrayAttr(values)};
}
mlir::NamedAttribute Builder::attribute(StringRef name, const std::vector<float> &values) {
  return {name, ops.getDenseF32ArrayAttr(values)};
}
mlir::NamedAttribute Builder::attribute(StringRef name, Function function) {
  return {name, FunctionAttr::get(ops.getContext(), function)};
}
mlir::NamedAttribute Builder::attribute(StringRef name, const Program &program) {
  return {name, ProgramAttr::get(ops.getContext(), program)};
}

} // namespace nncc::nn
