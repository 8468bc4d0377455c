// Operators that make tensors or only rearrange their elements.

#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

using nn::sizeAlong;

static Value constant(Node &node, Builder &b) {
  if (node.has("value_int"))
    return b.reshape(b.integers({node.integer("value_int")}), {});
  if (node.has("value_ints"))
    return b.integers(node.integers("value_ints"));
  if (node.has("value_float"))
    return b.scalar(node.real("value_float"));
  if (std::vector<float> values = node.reals("value_floats"); node.has("value_floats"))
    return b.constant(Array::of(ElementType::F32, {std::ssize(values)}, values));
  return b.constant(node.tensor("value"));
}

static Value range(Node &node, Builder &b) {
  node.ignore({"stash_type"});
  auto start = node.constantScalar<double>(0), limit = node.constantScalar<double>(1),
       step = node.constantScalar<double>(2);
  require(step != 0, "delta cannot be 0");
  // The count is defined in the inputs' own type.
  double steps = typeOf(node.input()) == ElementType::F32
                     ? static_cast<float>(limit - start) / static_cast<float>(step)
                     : (limit - start) / step;
  return compose::range(b, start, step, convert<int64_t>(std::ceil(steps)), typeOf(node.input()));
}

static void addCreationOperators(OperatorTable &table) {
  table.add("Constant", constant);
  table.add("ConstantOfShape", [](Node &node, Builder &b) {
    Value filler =
        node.has("value") ? b.reshape(b.constant(node.tensor("value")), {}) : b.scalar(0);
    return b.broadcast(filler, node.listFrom(0, "").value_or(Shape()));
  });
  table.add("Range", range);
  table.add("Shape", [](Node &node, Builder &b) {
    Value all = b.integers(shapeOf(node.input()));
    return compose::slice(b, all, 0, node.integer("start", 0),
                          node.integer("end", rankOf(node.input())));
  });
  table.add("Size", [](Node &node, Builder &b) {
    return b.scalar(elementCount(shapeOf(node.input())), ElementType::I64);
  });
}

static Value reshape(Node &node, Builder &b) {
  Shape shape = node.listFrom(1, "shape").value_or(Shape());
  bool allowsZero = node.flag("allowzero");
  for (auto [axis, size] : llvm::enumerate(shape))
    if (size == 0 && !allowsZero)
      size = sizeAlong(node.input(), axis);
  return compose::reshapeInferring(b, node.input(), shape);
}

static Data split(Node &node, Builder &b) {
  int64_t axis = node.integer("axis", 0), total = sizeAlong(node.input(), axis);
  int64_t count = node.integer("num_outputs", node.outputCount);
  require(count > 0 && count <= 1 << 20, "cannot split into {} parts", count);
  Shape sizes = node.listFrom(1, "split").value_or(Shape());
  if (sizes.empty()) {
    sizes = compose::chunkSizes(total, std::max<int64_t>(ceilDiv(total, count), 1));
    sizes.resize(count);
  }
  return compose::split(b, node.input(), axis, sizes);
}

static Value slice(Node &node, Builder &b) {
  Shape starts = node.listFrom(1, "starts").value_or(Shape()),
        ends = node.listFrom(2, "ends").value_or(Shape());
  Shape axes = node.listFrom(3, "axes").value_or(rowMajorOrder(starts.size()));
  Shape steps = node.listFrom(4, "steps").value_or(Shape(starts.size(), 1));
  require(llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}),
          "starts, ends, axes and steps differ in length");
  Value result = node.input();
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps))
    // Unlike Python, ONNX starts at the first element if `start` lies before it.
    result = compose::slice(b, result, axis, std::max(start, -sizeAlong(result, axis)), end, step);
  return result;
}

static Value pad(Node &node, Builder &b) {
  using enum compose::PadMode;
  Value result = node.input();
  Shape pads = node.listFrom(1, node.opset < 2 ? "paddings" : "pads").value_or(Shape());
  Shape axes = node.listFrom(3, "").value_or(rowMajorOrder(rankOf(result)));
  require(pads.size() == 2 * axes.size(), "expected {} pads, got {}", 2 * axes.size(), pads.size());
  std::string mode = node.choice("mode", {"constant", "edge", "reflect", "wrap"});
  Value filler = node.optionalInput(2) ? b.reshape(node.input(2), {})
                                       : b.scalar(node.real("value", 0), typeOf(result));
  for (auto [i, axis] : llvm::enumerate(axes))
    result = compose::pad(b, result, axis, pads[i], pads[axes.size() + i],
                          mode == "edge"      ? Edge
                          : mode == "reflect" ? Reflect
                          : mode == "wrap"    ? Wrap
                                              : Constant,
                          filler);
  return result;
}

void addShapeOperators(OperatorTable &table) {
  addCreationOperators(table);
  table.add("Reshape", reshape);
  table.add("Flatten", [](Node &node, Builder &b) {
    int64_t axis = node.integer("axis", 1);
    return compose::flatten(b, node.input(), axis < 0 ? axis + rankOf(node.input()) : axis);
  });
  table.add("Squeeze", [](Node &node, Builder &b) {
    Shape axes = node.listFrom(1, "axes").value_or(Shape());
    return compose::squeeze(b, node.input(), axes.empty() ? compose::unitAxes(node.input()) : axes);
  });
  table.add("Unsqueeze", [](Node &node, Builder &b) {
    return compose::unsqueeze(b, node.input(), node.listFrom(1, "axes").value_or(Shape()));
  });
  table.add("Transpose", [](Node &node, Builder &b) {
    return compose::transpose(b, node.input(), node.integers("perm"));
  });
  table.add("Concat", [](Node &node, Builder &b) {
    return b.concat(node.inputs(), node.integer("axis", 1));
  });
  table.add("Split", split);
  table.add("Slice", slice);
  table.add("Pad", pad);
  table.add("Expand", [](Node &node, Builder &b) {
    return b.broadcast(node.input(), broadcastShapes(shapeOf(node.input()),
                                                     node.listFrom(1, "").value_or(Shape())));
  });
  table.add("Tile", [](Node &node, Builder &b) {
    Shape repeats = node.constantInput(1).values<int64_t>();
    require(std::ssize(repeats) == rankOf(node.input()) && !node.optionalInput(2),
            "expected one repeat count for each axis");
    return compose::tile(b, node.input(), repeats);
  });
  table.add("DepthToSpace", [](Node &node, Builder &b) {
    return compose::depthToSpace(b, node.input(), node.integer("blocksize"),
                                 node.choice("mode", {"DCR", "CRD"}) == "DCR");
  });
  table.add("SpaceToDepth", [](Node &node, Builder &b) {
    return compose::spaceToDepth(b, node.input(), node.integer("blocksize"));
  });
}

} // namespace nncc::onnx
