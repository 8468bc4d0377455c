// Operators that pick or place elements by index.

#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"
#include "runtime/core/Index.h"

namespace nncc::onnx {

using enum Function;
using nn::sizeAlong;

/// One index tensor for each leading axis, from indices that hold coordinates in their last axis.
static SmallVector<Value> coordinatesOf(Builder &b, Value indices, int64_t batchAxes) {
  SmallVector<Value> coordinates;
  for (int64_t axis = 0; axis < sizeAlong(indices, -1); ++axis)
    coordinates.push_back(compose::squeeze(b, b.slice(indices, -1, axis, 1), {-1}));
  require(!coordinates.empty(), "the indices hold no coordinates");
  Value like = coordinates[0];
  for (int64_t axis = 0; axis < batchAxes; ++axis)
    coordinates.insert(coordinates.begin() + axis, compose::positionsAlong(b, like, axis));
  return coordinates;
}

static SmallVector<Value> elementCoordinates(Node &node, Builder &b) {
  require(rankOf(node.input(0)) == rankOf(node.input(1)),
          "the data and the indices must have one rank");
  return compose::elementIndices(b, node.input(1), node.integer("axis", 0));
}

static Value scatter(Node &node, Builder &b, ValueRange coordinates) {
  std::string reduction = node.choice("reduction", {"none", "add", "mul", "min", "max"});
  Shape shape = shapeOf(node.input());
  Value positions = compose::ravel(b, compose::linearIndices(b, coordinates, shape));
  Value rows = compose::flatten(b, node.input(), coordinates.size());
  Value updates = b.reshape(node.input(2), {sizeAlong(positions, 0), sizeAlong(rows, 1)});
  Value result = b.kernel<nn::ScatterOp>(
      {rows, positions, updates},
      {b.attribute("axis", int64_t{0}),
       b.attribute("combiner", findFunction(reduction).value_or(Identity))});
  return b.reshape(result, shape);
}

static Value oneHot(Node &node, Builder &b) {
  auto depth = node.constantScalar<int64_t>(1);
  Value indices = b.cast(node.input(0), ElementType::I64), values = node.input(2);
  if (node.opset >= 11)
    indices =
        b.select(b.map(Less, {indices, 0}), b.add(indices, static_cast<double>(depth)), indices);
  return compose::oneHot(b, indices, depth, node.integer("axis", -1), b.slice(values, 0, 1, 1),
                         b.slice(values, 0, 0, 1));
}

/// column - row, for each element of the matrices in `input`.
static Value diagonalNumbers(Builder &b, Value input) {
  return b.sub(compose::positionsAlong(b, input, -1), compose::positionsAlong(b, input, -2));
}

static Value triangle(Node &node, Builder &b) {
  Value diagonals = diagonalNumbers(b, node.input());
  Value limit =
      node.optionalInput(1) ? b.reshape(node.input(1), {}) : b.scalar(0, ElementType::I64);
  Value isKept = node.flag("upper", true) ? b.map(LessEqual, {limit, diagonals})
                                          : b.map(LessEqual, {diagonals, limit});
  return b.select(isKept, node.input(), 0);
}

static Value nonZero(Node &node, Builder &b) {
  Array array = requireConstant(node.input(), "the shape of its result");
  Shape coordinates;
  int64_t position = 0, count = 0;
  forEachIndex(array.shape, [&](Dims index) {
    if (load<double>(array.type, array.data, position++) != 0) {
      llvm::append_range(coordinates, index);
      ++count;
    }
  });
  return b.transpose(b.reshape(b.integers(coordinates), {count, std::ssize(array.shape)}), {1, 0});
}

void addIndexOperators(OperatorTable &table) {
  table.add("Gather", [](Node &node, Builder &b) {
    return compose::gather(b, node.input(0), node.input(1), node.integer("axis", 0));
  });
  table.add("GatherElements", [](Node &node, Builder &b) {
    return compose::gatherPoints(b, node.input(), elementCoordinates(node, b));
  });
  table.add("GatherND", [](Node &node, Builder &b) {
    return compose::gatherPoints(b, node.input(0),
                                 coordinatesOf(b, node.input(1), node.integer("batch_dims", 0)));
  });
  for (const char *name : {"Scatter", "ScatterElements"})
    table.add(name,
              [](Node &node, Builder &b) { return scatter(node, b, elementCoordinates(node, b)); });
  table.add("ScatterND", [](Node &node, Builder &b) {
    return scatter(node, b, coordinatesOf(b, node.input(1), 0));
  });
  table.add("OneHot", oneHot);
  table.add("Trilu", triangle);
  table.add("EyeLike", [](Node &node, Builder &b) {
    Value isOne =
        b.map(Equal, {diagonalNumbers(b, node.input()), static_cast<double>(node.integer("k", 0))});
    return b.cast(isOne, node.type("dtype", typeOf(node.input())));
  });
  table.add("NonZero", nonZero, "The input must be constant");
}

} // namespace nncc::onnx
