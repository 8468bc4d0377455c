// Operators that pick or place elements by index.

#include "compiler/import/Positions.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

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

/// Drops the axes after `axis` if the indices are only expanded along them, to address whole rows.
static Value withoutRepeats(Builder &b, Value data, Value indices, int64_t axis) {
  auto expanded = indices.getDefiningOp<nn::BroadcastOp>();
  const Sizes shape = sizesOf(indices);
  if (!expanded || rankOf(expanded.getInput()) != rankOf(indices) ||
      sizesOf(expanded.getInput()).from(axis + 1).product() != 1 ||
      shape.from(axis + 1) != sizesOf(data).from(axis + 1))
    return indices;
  return b.broadcast(b.reshape(expanded.getInput(), sizesOf(expanded.getInput()).part(0, axis + 1)),
                     shape.part(0, axis + 1));
}

static SmallVector<Value> elementCoordinates(Node &node, Builder &b) {
  require(rankOf(node.input(0)) == rankOf(node.input(1)),
          "the data and the indices must have one rank");
  const int64_t axis = nn::resolveAxis(node.integer("axis", 0), rankOf(node.input()));
  return compose::elementIndices(b, withoutRepeats(b, node.input(0), node.input(1), axis), axis);
}

/// A loss picks one class of each row. As a sum, that keeps the rows apart, so they can be cut into
/// parts, and its gradient needs no tensor of zeros.
static Value pickBySum(Builder &b, Value data, Value indices, int64_t axis) {
  Value classes = b.iota(nn::extentAlong(data, axis));
  // Looking each index up among the classes checks it.
  Value isPicked =
      b.map(Equal, {b.cast(compose::gather(b, classes, indices, 0), ElementType::F32),
                    b.cast(b.alongAxis(classes, axis, rankOf(data)), ElementType::F32)});
  return b.reduce(Add, b.select(isPicked, data, 0.0), {axis});
}

static Value gatherElements(Node &node, Builder &b) {
  const Value data = node.input(0), indices = node.input(1);
  const int64_t axis = nn::resolveAxis(node.integer("axis", 0), rankOf(data));
  Sizes oneOfEach = sizesOf(data);
  constexpr int64_t exactInFloat = 1 << 24;
  const bool isShort = std::exchange(oneOfEach[axis], 1).planned() <= exactInFloat;
  if (node.mode.hasVariables && typeOf(data) == ElementType::F32 && isShort &&
      sizesOf(indices) == oneOfEach)
    return pickBySum(b, data, indices, axis);
  return compose::gatherPoints(b, data, elementCoordinates(node, b));
}

static Value scatter(Node &node, Builder &b, ValueRange coordinates) {
  std::string reduction = node.choice("reduction", {"none", "add", "mul", "min", "max"});
  return compose::scatterPoints(b, node.input(), coordinates, node.input(2),
                                findFunction(reduction).value_or(Identity));
}

/// Writes each sample's new tokens into its cache, from that sample's own position.
static Value scatterIntoCache(Node &node, Builder &b) {
  const Value cache = node.input(0), update = node.input(1);
  const int64_t axis = nn::resolveAxis(node.integer("axis", -2), rankOf(cache));
  require(axis > 0 && rankOf(update) == rankOf(cache),
          "expected two tensors of one rank, and an axis after the batch");
  SmallVector<Value> coordinates;
  for (int64_t each = 0; each <= axis; ++each) {
    Value positions = b.iota(nn::extentAlong(update, each));
    coordinates.push_back(b.alongAxis(positions, each, axis + 1));
  }
  if (Value starts = node.optionalInput(2))
    coordinates[axis] = b.add(coordinates[axis], b.alongAxis(starts, 0, axis + 1));
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    coordinates[axis] = b.map(Mod, {coordinates[axis], nn::extentAlong(cache, axis)});
  return compose::scatterPoints(b, cache, coordinates, update, Identity);
}

static Value reverseSequences(Node &node, Builder &b) {
  const int64_t timeAxis = node.integer("time_axis", 0), batchAxis = node.integer("batch_axis", 1);
  require((timeAxis == 0 || timeAxis == 1) && batchAxis == 1 - timeAxis && rankOf(node.input()) > 1,
          "time_axis and batch_axis must be the first two axes");
  SmallVector<Value> coordinates;
  for (int64_t axis : {0, 1})
    coordinates.push_back(b.alongAxis(b.iota(nn::extentAlong(node.input(), axis)), axis, 2));
  const Value steps = coordinates[timeAxis], lengths = b.alongAxis(node.input(1), batchAxis, 2);
  coordinates[timeAxis] =
      b.select(b.map(Less, {steps, lengths}), b.sub(b.sub(lengths, 1), steps), steps);
  return compose::gatherPoints(b, node.input(), coordinates);
}

static Value oneHot(Node &node, Builder &b) {
  const Size depth = node.sizes.settle(node.sizes.readOne(node.input(1)));
  Value indices = b.cast(node.input(0), ElementType::I64), values = node.input(2);
  if (node.opset >= 11)
    indices = b.select(b.map(Less, {indices, 0}), b.add(indices, depth), indices);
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

void addIndexOperators(OperatorTable &table) {
  table.add("Gather", [](Node &node, Builder &b) {
    return compose::gather(b, node.input(0), node.input(1), node.integer("axis", 0));
  });
  table.add("GatherElements", gatherElements);
  table.add("GatherND", [](Node &node, Builder &b) {
    return compose::gatherPoints(b, node.input(0),
                                 coordinatesOf(b, node.input(1), node.integer("batch_dims", 0)));
  });
  for (const char *name : {"Scatter", "ScatterElements"})
    table.add(name,
              [](Node &node, Builder &b) { return scatter(node, b, elementCoordinates(node, b)); });
  table.add("ScatterND", [](Node &node, Builder &b) {
    // That is how PyTorch assigns to a slice, such as a decoder's mask, that is in fact the whole.
    if (node.choice("reduction", {"none", "add", "mul", "min", "max"}) == "none" &&
        compose::listsEveryPosition(node.input(1), sizesOf(node.input())))
      return b.reshape(node.input(2), sizesOf(node.input()));
    return scatter(node, b, coordinatesOf(b, node.input(1), 0));
  });
  table.add("OneHot", oneHot);
  table.add("Trilu", triangle);
  table.add("EyeLike", [](Node &node, Builder &b) {
    Value isOne =
        b.map(Equal, {diagonalNumbers(b, node.input()), static_cast<double>(node.integer("k", 0))});
    return b.cast(isOne, node.type("dtype", typeOf(node.input())));
  });
  table.add("TensorScatter", scatterIntoCache);
  table.add("ReverseSequence", reverseSequences);
}

} // namespace nncc::onnx
