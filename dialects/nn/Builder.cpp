#include "dialects/nn/Builder.h"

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

int64_t sizeAlong(Value tensor, int64_t axis) {
  return shapeOf(tensor)[resolveAxis(axis, rankOf(tensor))];
}

static mlir::Type withShape(Value tensor, const Shape &shape) {
  elementCount(shape);
  return cast<mlir::RankedTensorType>(tensor.getType()).clone(shape);
}

Value Builder::constant(const Array &array) {
  mlir::ElementsAttr value = toAttribute(ops.getContext(), array);
  return ops.create<ConstantOp>(location, value.getType(), value);
}

Value Builder::scalar(double value, ElementType type) {
  return constant(Array::of<double>(type, {}, {value}));
}

Value Builder::full(const Shape &shape, double value, ElementType type) {
  return broadcast(scalar(value, type), shape);
}

Value Builder::integers(const Shape &values) {
  return constant(Array::of(ElementType::I64, {std::ssize(values)}, values));
}

Value Builder::parameter(StringRef name, mlir::Type type) {
  return ops.create<ParameterOp>(location, type, name);
}

void Builder::assign(StringRef name, Value value) { ops.create<AssignOp>(location, name, value); }

Value Builder::reshape(Value input, const Shape &shape) {
  require(elementCount(shape) == elementCount(shapeOf(input)), "cannot reshape {} to {}",
          formatShape(shapeOf(input)), formatShape(shape));
  return ops.createOrFold<ReshapeOp>(location, withShape(input, shape), input);
}

Value Builder::transpose(Value input, Shape permutation) {
  int64_t rank = rankOf(input);
  require(std::ssize(resolveAxes(permutation, rank)) == rank,
          "a permutation of {} axes does not suit a tensor of rank {}", permutation.size(), rank);
  for (int64_t &axis : permutation)
    axis = resolveAxis(axis, rank);
  return ops.createOrFold<TransposeOp>(
      location, withShape(input, permuted(shapeOf(input), permutation)), input, permutation);
}

Value Builder::slice(Value input, int64_t axis, int64_t start, int64_t size, int64_t step) {
  countOperation();
  Shape shape = shapeOf(input), starts(shape.size()), steps(shape.size(), 1);
  axis = resolveAxis(axis, rankOf(input));
  if (size != 0) {
    int64_t last = checkedAdd(start, checkedMul(size - 1, step));
    require(size > 0 && std::min(start, last) >= 0 && std::max(start, last) < shape[axis],
            "cannot take {} elements from position {} of an axis of size {}", size, start,
            shape[axis]);
    starts[axis] = start;
    steps[axis] = step;
  }
  shape[axis] = size;
  return ops.createOrFold<SliceOp>(location, withShape(input, shape), input, starts, steps);
}

Value Builder::broadcast(Value input, const Shape &shape) {
  require(broadcastShapes(shapeOf(input), shape) == shape, "cannot broadcast {} to {}",
          formatShape(shapeOf(input)), formatShape(shape));
  return ops.createOrFold<BroadcastOp>(location, withShape(input, shape), input);
}

Value Builder::alongAxis(Value vector, int64_t axis, int64_t rank) {
  Shape shape(rank - resolveAxis(axis, rank), 1);
  shape[0] = elementCount(shapeOf(vector));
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
    inputs.push_back(operand.value ? operand.value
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

Value Builder::concat(ValueRange inputs, int64_t axis) {
  require(!inputs.empty(), "there is nothing to concatenate");
  axis = resolveAxis(axis, rankOf(inputs[0]));
  auto joined = kernel<ConcatOp>(inputs, attribute("axis", axis));
  SmallVector<Value> pieces =
      llvm::filter_to_vector(inputs, [&](Value x) { return sizeAlong(x, axis) > 0; });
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

Value Builder::standardize(Value input, MomentsOp moments, float epsilon, Operand scale,
                           Operand shift) {
  Value factor = div(scale, map(Function::Sqrt, add(moments.getVariance(), epsilon)));
  Value offset = shift.value ? shift.value : scalar(shift.number);
  return ops.create<AffineOp>(location, input.getType(), input, moments.getMean(), factor, offset);
}

Value Builder::softmax(Value input, const Shape &axes, bool takeLog) {
  auto op = kernel<SoftmaxOp>(input, attribute("axes", resolveAxes(axes, rankOf(input))));
  op.setLog(takeLog);
  return op;
}

Value Builder::normalize(Value input, const Shape &axes, float epsilon) {
  return kernel<NormalizeOp>(
      input, {attribute("axes", resolveAxes(axes, rankOf(input))), attribute("epsilon", epsilon)});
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
  Call call = makeCall(name.split('.').second, attributes);
  llvm::append_range(call.inputs, llvm::map_range(operands, rowMajorLayout));
  call.outputs = {Layout::rowMajor(resultType, {})};
  SmallVector<mlir::Type> types;
  for (const Contract::Result &result : inferResults(call).results)
    types.push_back(tensorType(ops.getContext(), result.type, result.shape));
  return ops.create(location, ops.getStringAttr(name), operands, types, attributes);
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
