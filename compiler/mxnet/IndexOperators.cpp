// Operators that pick elements by index, and those that make tensors from nothing.

#include "compiler/import/Tensors.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

using enum Function;
using nn::sizeAlong;

/// MXNet's indices are usually floats, and by default stray ones are clipped.
static Value toIndices(Builder &b, Value given, int64_t size, const std::string &mode) {
  Value indices = b.cast(given, ElementType::I64);
  if (mode == "raise")
    return indices;
  return mode == "wrap" ? b.map(Mod, {indices, static_cast<double>(size)})
                        : b.map(Clip, {indices, 0, size - 1.0});
}

static Value embedding(Node &node, Builder &b) {
  node.ignore({"dtype", "sparse_grad"});
  int64_t rows = node.integer("input_dim");
  Value table = node.weight(1, {rows, node.integer("output_dim")}, WeightRole::Matrix);
  return compose::gather(b, table, toIndices(b, node.input(0), rows, "clip"), 0);
}

static Value take(Node &node, Builder &b) {
  int64_t axis = node.integer("axis", 0);
  std::string mode = node.choice("mode", {"clip", "wrap", "raise"});
  return compose::gather(b, node.input(0),
                         toIndices(b, node.input(1), sizeAlong(node.input(0), axis), mode), axis);
}

static Value pick(Node &node, Builder &b) {
  Value input = node.input(0);
  int64_t axis = nn::resolveAxis(node.integer("axis", -1), rankOf(input));
  Shape shape = shapeOf(input);
  int64_t size = std::exchange(shape[axis], 1);
  Value indices =
      toIndices(b, b.reshape(node.input(1), shape), size, node.choice("mode", {"clip", "wrap"}));
  Value picked = compose::gatherPoints(b, input, compose::elementIndices(b, indices, axis));
  return node.boolean("keepdims") ? picked
                                  : node.scalarAsVector(b, compose::squeeze(b, picked, {axis}));
}

static Value gatherNd(Node &node, Builder &b) {
  Value indices = node.input(1);
  auto coordinates = llvm::map_to_vector(llvm::seq(sizeAlong(indices, 0)), [&](int64_t axis) {
    return compose::squeeze(b, b.slice(indices, 0, axis, 1), {0});
  });
  return node.scalarAsVector(b, compose::gatherPoints(b, node.input(0), coordinates));
}

static Value where(Node &node, Builder &b) {
  Value condition = node.input(0), x = node.input(1);
  // The classic operator also takes one condition for each row.
  if (node.source.op == "where" && rankOf(condition) == 1)
    condition = b.alongAxis(condition, 0, rankOf(x));
  return b.select(condition, x, node.input(2));
}

/// Each item's length, shaped to broadcast along the batch axis, or null if the node has none.
static Value sequenceLengths(Node &node, Builder &b, int64_t stepAxis) {
  require(stepAxis == 0 || stepAxis == 1, "axis must be 0 or 1, got {}", stepAxis);
  if (!node.boolean("use_sequence_length"))
    return nullptr;
  Value lengths = node.weight(1, {sizeAlong(node.input(), 1 - stepAxis)}, WeightRole::State);
  return b.cast(lengths, ElementType::I64);
}

static void addSequenceOperators(OperatorTable &table) {
  table.add("SequenceMask _npx_sequence_mask", [](Node &node, Builder &b) {
    int64_t axis = node.integer("axis", 0);
    double filler = node.real("value", 0);
    Value input = node.input(), lengths = sequenceLengths(node, b, axis);
    if (!lengths)
      return input;
    Value isInside = b.map(Less, {compose::positionsAlong(b, input, axis),
                                  b.alongAxis(lengths, 1 - axis, rankOf(input))});
    return b.select(isInside, input, filler);
  });
  table.add("SequenceLast _npx_sequence_last", [](Node &node, Builder &b) {
    int64_t axis = node.integer("axis", 0);
    Value lengths = sequenceLengths(node, b, axis),
          input = compose::swapAxes(b, node.input(), 0, axis);
    if (!lengths)
      return compose::gather(b, input, b.scalar(-1, ElementType::I64), 0);
    return compose::gatherPoints(b, input,
                                 {b.sub(lengths, 1), compose::positionsAlong(b, lengths, 0)});
  });
  table.add("SequenceReverse _npx_sequence_reverse", [](Node &node, Builder &b) {
    node.choice("axis", {"0"});
    Value input = node.input(), lengths = sequenceLengths(node, b, 0);
    if (!lengths)
      return compose::reverse(b, input, 0);
    Value steps = b.alongAxis(compose::positionsAlong(b, input, 0), 0, 2);
    Value sources = b.select(b.map(Less, {steps, lengths}), b.sub(b.sub(lengths, 1), steps), steps);
    return compose::gatherPoints(b, input, {sources, compose::positionsAlong(b, lengths, 0)});
  });
}

static Value arange(Node &node, Builder &b) {
  node.ignore({"infer_range"});
  double start = node.real("start", 0), step = node.real("step", 1),
         stop = node.real("stop", start);
  require(step != 0, "step cannot be 0");
  if (!node.has("stop"))
    start = 0;
  Value values = compose::range(b, start, step, convert<int64_t>(std::ceil((stop - start) / step)),
                                node.type("dtype", ElementType::F32));
  return compose::repeat(b, values, 0, node.integer("repeat", 1));
}

static Value arangeLike(Node &node, Builder &b) {
  Shape shape = node.has("axis") ? Shape{sizeAlong(node.input(), node.integer("axis"))}
                                 : shapeOf(node.input());
  int64_t count = elementCount(shape);
  Value values =
      compose::range(b, node.real("start", 0), node.real("step", 1), count, typeOf(node.input()));
  return b.reshape(b.slice(compose::repeat(b, values, 0, node.integer("repeat", 1)), 0, 0, count),
                   shape);
}

static Value filled(Node &node, Builder &b, double value) {
  Shape shape = node.integers("shape");
  // A recurrent cell's first state leaves its batch size open, and broadcasting fills that in.
  std::ranges::replace(shape, node.symbol.hasNumpyShapes ? -1 : 0, 1);
  return b.full(shape, value, node.type("dtype", ElementType::F32));
}

static Value filledLike(Node &node, Builder &b, double value) {
  return b.full(sizesOf(node.input()), value, node.type("dtype", typeOf(node.input())));
}

static void addCreationOperators(OperatorTable &table) {
  table.add("_arange _npi_arange", arange);
  table.add("_contrib_arange_like _npx_arange_like", arangeLike);
  table.add("_zeros _npi_zeros", [](Node &node, Builder &b) { return filled(node, b, 0); });
  table.add("_ones _npi_ones", [](Node &node, Builder &b) { return filled(node, b, 1); });
  table.add("_full _npi_full",
            [](Node &node, Builder &b) { return filled(node, b, node.real("value")); });
  table.add("zeros_like _np_zeros_like",
            [](Node &node, Builder &b) { return filledLike(node, b, 0); });
  table.add("ones_like _np_ones_like",
            [](Node &node, Builder &b) { return filledLike(node, b, 1); });
  table.add("_npi_full_like",
            [](Node &node, Builder &b) { return filledLike(node, b, node.real("fill_value")); });
  table.add("shape_array _npx_shape_array",
            [](Node &node, Builder &b) { return compose::vectorOf(b, sizesOf(node.input())); });
  table.add("size_array", [](Node &node, Builder &b) {
    return compose::vectorOf(b, {sizesOf(node.input()).product()});
  });
}

void addIndexOperators(OperatorTable &table) {
  table.add("Embedding _contrib_SparseEmbedding _npx_embedding", embedding);
  table.add("take _npi_take", take);
  table.add("pick _npx_pick", pick);
  table.add("gather_nd _npi_gather_nd _npx_gather_nd", gatherNd);
  table.add("where _npi_where", where);
  table.add("one_hot _npx_one_hot", [](Node &node, Builder &b) {
    ElementType type = node.type("dtype", ElementType::F32);
    Value on = b.scalar(node.real("on_value", 1), type),
          off = b.scalar(node.real("off_value", 0), type);
    return compose::oneHot(b, node.input(), node.integer("depth"), -1, on, off);
  });
  addSequenceOperators(table);
  addCreationOperators(table);
}

} // namespace nncc::mxnet
