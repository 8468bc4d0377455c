#pragma once

#include "dialects/Limits.h"
#include "dialects/nn/Constants.h"
#include "dialects/nn/Dialect.h"

namespace nncc::nn {

/// Makes `nn` ops at a builder's insertion point, inferring their types. A malformed op is never
/// left in the IR: its method throws `Error`. An axis may be negative, to count from the last.
class Builder {
public:
  /// A tensor, or a number or a size that takes the type of the tensors beside it.
  struct Operand {
    Operand(Value value) : value(value) {}
    template <typename T>
    Operand(mlir::detail::TypedValue<T> value) : value(value) {}
    Operand(double number) : number(number) {}
    template <std::same_as<Size> T>
    Operand(const T &size)
        : number(size.offset), size(size.isFixed() ? std::nullopt : std::optional(size)) {}
    Value value;
    double number = 0;
    std::optional<Size> size;
  };
  using Attributes = ArrayRef<mlir::NamedAttribute>;

  Builder(mlir::OpBuilder &builder, Location location) : ops(builder), location(location) {}

  Value constant(const Array &array);
  Value scalar(double value, ElementType type = ElementType::F32);
  Value full(const Sizes &shape, double value, ElementType type = ElementType::F32);
  /// A constant of rank 1.
  Value integers(const Shape &values);
  /// int64s: a scalar, and first, first + 1, ... as a vector.
  Value valueOf(const Size &size);
  Value iota(const Size &count, const Size &first = 0);

  Value parameter(StringRef name, mlir::Type type);
  void assign(StringRef name, Value value);

  Value reshape(Value input, const Sizes &shape);
  Value transpose(Value input, Shape permutation);
  /// Exchanges the last two axes.
  Value transposeMatrices(Value input);
  /// If the start or the size varies, the caller must see to it that they fit at every size.
  Value slice(Value input, int64_t axis, const Size &start, const Size &size, int64_t step = 1);
  Value broadcast(Value input, const Sizes &shape);
  /// Shapes a vector so that it broadcasts along `axis` of a tensor of rank `rank`.
  Value alongAxis(Value vector, int64_t axis, int64_t rank);

  // What cannot be proved of sizes is left for each run to check. These throw if it cannot hold.
  void requireAtMost(const Size &value, const Size &other);
  /// The one of two sizes, which must be equal, that both fit at the planned sizes.
  Size agree(const Size &a, const Size &b);
  /// What two shapes broadcast to. A size that varies is not taken to be 1.
  Sizes agreeToBroadcast(const Sizes &a, const Sizes &b);
  /// Gives an axis the size that it has agreed on.
  Value cut(Value input, int64_t axis, const Size &size);
  /// The same, for each axis that does not have size 1.
  Value cutToBroadcast(Value input, const Sizes &shape);

  /// The operands have one type, apart from a condition. A comparison gives booleans.
  Value map(Function function, ArrayRef<Operand> operands);
  Value map(Function function, Value operand) {
    return map(function, ArrayRef<Operand>(Operand(operand)));
  }
  Value add(const Operand &a, const Operand &b) { return map(Function::Add, {a, b}); }
  Value sub(const Operand &a, const Operand &b) { return map(Function::Sub, {a, b}); }
  Value mul(const Operand &a, const Operand &b) { return map(Function::Mul, {a, b}); }
  Value div(const Operand &a, const Operand &b) { return map(Function::Div, {a, b}); }
  Value select(Value condition, const Operand &a, const Operand &b) {
    return map(Function::Select, {condition, a, b});
  }
  Value cast(Value input, ElementType type);
  /// A program on floats, as maps of one function each.
  Value spellOut(const Program &program, ValueRange inputs);

  Value concat(ValueRange inputs, int64_t axis);
  Value reduce(Function combiner, Value input, const Shape &axes);
  Value mean(Value input, const Shape &axes);
  /// The sum of all elements, as a scalar.
  Value total(Value input) {
    return reshape(reduce(Function::Add, input, rowMajorOrder(rankOf(input))), {});
  }
  /// As `reduce` with additions, for floats, in the form that absorbs the maps before it.
  Value sum(Value input, const Shape &axes);
  MomentsOp moments(Value input, const Shape &axes);
  /// (input - mean) / sqrt(variance + epsilon) * scale + shift, in the form that trains.
  Value standardize(Value input, MomentsOp moments, float epsilon, const Operand &scale,
                    const Operand &shift);
  Value softmax(Value input, const Shape &axes, bool takeLog = false);
  Value normalize(Value input, const Shape &axes, float epsilon, bool centres = true);
  /// `input`, whose gradient goes to `surrogate` instead.
  Value straightThrough(Value input, Value surrogate) {
    return ops.create<StraightThroughOp>(location, input.getType(), input, surrogate);
  }
  /// A null bias stands for zeros.
  Value dense(Value input, Value weight, Value bias = {});

  /// Any kernel op. `resultType` matters only to kernels that leave it open.
  template <typename Op>
  Op kernel(ValueRange operands, Attributes attributes = {},
            ElementType resultType = ElementType::F32) {
    return llvm::cast<Op>(createKernel(Op::getOperationName(), operands, attributes, resultType));
  }

  mlir::NamedAttribute attribute(StringRef name, int64_t value);
  mlir::NamedAttribute attribute(StringRef name, float value);
  mlir::NamedAttribute attribute(StringRef name, const Shape &values);
  template <std::same_as<Size> T>
  mlir::NamedAttribute attribute(StringRef name, const T &size) {
    return size.isFixed() ? attribute(name, size.fixed())
                          : mlir::NamedAttribute(name, SizesAttr::get(ops.getContext(), {size}));
  }
  mlir::NamedAttribute attribute(StringRef name, const std::vector<float> &values);
  mlir::NamedAttribute attribute(StringRef name, Function function);
  mlir::NamedAttribute attribute(StringRef name, const Program &program);

  mlir::OpBuilder &ops;
  Location location;

private:
  Operation *createKernel(StringRef name, ValueRange operands, Attributes attributes,
                          ElementType resultType);
  void leaveToRun(const Size &value, const Size &other, bool isEquality);
  /// One node can become any number of kernels and slices.
  void countOperation();

  int64_t operationsLeft = limits::operations;
};

/// `axis` as a position from the first. Throws if a tensor of that rank has no such axis.
int64_t resolveAxis(int64_t axis, int64_t rank);
/// The same for several, sorted. Throws if one repeats.
Shape resolveAxes(Shape axes, int64_t rank);
/// The axes from `first` to the last.
Shape axesFrom(int64_t first, int64_t rank);
Size extentAlong(Value tensor, int64_t axis);
/// The same, but it throws if that varies.
int64_t sizeAlong(Value tensor, int64_t axis);

} // namespace nncc::nn
