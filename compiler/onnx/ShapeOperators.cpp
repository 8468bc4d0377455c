// Operators that make tensors or only rearrange their elements.

#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

using enum Function;
using nn::extentAlong;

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

static Value rangeAtRunTime(Node &node, Builder &b) {
  const Value start = b.reshape(node.input(0), {}), step = b.reshape(node.input(2), {});
  const Value distance = b.sub(b.reshape(node.input(1), {}), start);
  const bool isFloat = typeOf(start) == ElementType::F32;
  Size count;
  if (isFloat) {
    count = node.sizes.readOne(b.map(Ceil, b.div(distance, step)));
  } else {
    const Size delta = node.sizes.readOne(step);
    require(delta != 0, "delta cannot be 0");
    const Size sign = 1 - 2 * indicateLess(delta, 0);
    count = ceilDiv(node.sizes.readOne(distance) * sign, delta * sign);
  }
  Value positions = b.cast(b.iota(node.sizes.settle(max(count, 0))), typeOf(start));
  return b.add(b.mul(positions, step), start);
}

static Value range(Node &node, Builder &b) {
  node.ignore({"stash_type"});
  if (!llvm::all_of(node.inputs(), nn::dependsOnlyOnConstants))
    return rangeAtRunTime(node, b);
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
    return b.broadcast(filler, node.sizesFrom(0).value_or(Sizes()));
  });
  table.add("Range", range);
  table.add("Shape", [](Node &node, Builder &b) {
    const int64_t rank = rankOf(node.input());
    const auto [first, count] =
        compose::resolveSlice(rank, node.integer("start", 0), node.integer("end", rank), 1);
    return compose::vectorOf(b, sizesOf(node.input()).part(first.fixed(), (first + count).fixed()));
  });
  table.add("Size",
            [](Node &node, Builder &b) { return b.valueOf(sizesOf(node.input()).product()); });
}

static Value reshape(Node &node, Builder &b) {
  Sizes shape = node.sizesFrom(1, "shape").value_or(Sizes());
  bool allowsZero = node.flag("allowzero");
  for (auto [axis, size] : llvm::enumerate(shape))
    if (size == 0 && !allowsZero)
      size = extentAlong(node.input(), axis);
  return compose::reshapeInferring(b, node.input(), shape);
}

static Data split(Node &node, Builder &b) {
  const int64_t axis = node.integer("axis", 0),
                count = node.integer("num_outputs", node.outputCount);
  require(count > 0 && count <= 1 << 20, "cannot split into {} parts", count);
  const Size total = extentAlong(node.input(), axis);
  Sizes sizes = node.formulasFrom(1, "split").value_or(Sizes());
  if (sizes.empty()) {
    const Size chunk = ceilDiv(total, count);
    for (int64_t part = 0; part < count; ++part)
      sizes.push_back(clamp(total - chunk * part, 0, chunk));
  }
  if (llvm::all_of(sizes, [&](const Size &size) { return node.sizes.isSettled(size); }))
    return compose::split(b, node.input(), axis, sizes);
  SmallVector<Value> parts;
  Size start = 0;
  for (const Size &given : sizes) {
    const Size size = node.sizes.settle(given, 0, total.most());
    parts.push_back(compose::sliceFrom(b, node.input(), axis, b.valueOf(start), size));
    start += size;
  }
  b.agree(start, total);
  return parts;
}

static Value sliceAxis(Node &node, Builder &b, Value input, int64_t axis, Size start,
                       const Size &end, int64_t step) {
  const Size size = extentAlong(input, axis);
  // Unlike Python, ONNX starts at the first element if `start` lies before it.
  if (step < 0)
    start =
        max(start.isFixed() ? Size(std::clamp(start.fixed(), -maxElements, maxElements)) : start,
            -size);
  if (node.sizes.isSettled(start) && node.sizes.isSettled(end))
    return compose::slice(b, input, axis, start, end, step);
  const auto [first, formula] = compose::resolveSlice(size, start, end, step);
  const Size count = node.sizes.settle(formula, 0, size.most());
  if (first.isFixed() && step > 0 && first.fixed() + (count.planned() - 1) * step < size.planned())
    return b.slice(input, axis, first, count, step);
  return compose::sliceFrom(b, input, axis, node.sizes.valueOf(first), count, step);
}

static Value slice(Node &node, Builder &b) {
  Sizes starts = node.formulasFrom(1, "starts").value_or(Sizes()),
        ends = node.formulasFrom(2, "ends").value_or(Sizes());
  Shape axes = node.listFrom(3, "axes").value_or(rowMajorOrder(starts.size()));
  Shape steps = node.listFrom(4, "steps").value_or(Shape(starts.size(), 1));
  require(llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}),
          "starts, ends, axes and steps differ in length");
  Value result = node.input();
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps))
    result = sliceAxis(node, b, result, axis, start, end, step);
  return result;
}

static Value pad(Node &node, Builder &b) {
  using enum compose::PadMode;
  Value result = node.input();
  Sizes pads = node.sizesFrom(1, node.opset < 2 ? "paddings" : "pads").value_or(Sizes());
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
    if (!axes.empty())
      return compose::squeeze(b, node.input(), axes);
    // The rank is fixed, so an axis that varies stays, and must not have size 1.
    for (const Size &size : sizesOf(node.input()))
      if (!size.isFixed())
        b.requireAtMost(1, max(size - 1, 1 - size));
    return compose::squeeze(b, node.input(), compose::unitAxes(node.input()));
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
    return b.broadcast(node.input(), b.agreeToBroadcast(sizesOf(node.input()),
                                                        node.sizesFrom(1).value_or(Sizes())));
  });
  table.add("Tile", [](Node &node, Builder &b) {
    Sizes repeats = node.sizesFrom(1).value_or(Sizes());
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
