// Reductions, orderings and matrix products.

#include "compiler/import/Einsum.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

using enum Function;
using nn::extentAlong;

static Value sumOfSquares(Builder &b, Value x, const Shape &axes) {
  return b.reduce(Add, b.mul(x, x), axes);
}

static Value logSumExp(Builder &b, Value x, const Shape &axes) {
  // Taking out the largest element keeps the exponentials finite, unless it is infinite itself.
  constexpr float highest = std::numeric_limits<float>::max();
  Value largest = b.map(Clip, {b.reduce(Max, x, axes), -highest, highest});
  return b.add(b.map(Log, b.reduce(Add, b.map(Exp, b.sub(x, largest)), axes)), largest);
}

template <Function combiner>
static Value plain(Builder &b, Value x, const Shape &axes) {
  return b.reduce(combiner, x, axes);
}

static void addReductions(OperatorTable &table) {
  static constexpr std::pair<const char *, Value (*)(Builder &, Value, const Shape &)>
      reductions[] = {
          {"ReduceSum", plain<Add>},
          {"ReduceProd", plain<Mul>},
          {"ReduceMin", plain<Min>},
          {"ReduceMax", plain<Max>},
          {"ReduceMean", [](Builder &b, Value x, const Shape &axes) { return b.mean(x, axes); }},
          {"ReduceL1", [](Builder &b, Value x,
                          const Shape &axes) { return b.reduce(Add, b.map(Abs, x), axes); }},
          {"ReduceL2", [](Builder &b, Value x,
                          const Shape &axes) { return b.map(Sqrt, sumOfSquares(b, x, axes)); }},
          {"ReduceLogSum", [](Builder &b, Value x,
                              const Shape &axes) { return b.map(Log, b.reduce(Add, x, axes)); }},
          {"ReduceLogSumExp", logSumExp},
          {"ReduceSumSquare", sumOfSquares}};
  for (auto [name, reduce] : reductions)
    table.add(name, [reduce](Node &node, Builder &b) {
      Shape axes = node.listFrom(1, "axes").value_or(Shape());
      if (!node.flag("noop_with_empty_axes") && axes.empty())
        axes = rowMajorOrder(rankOf(node.input()));
      Value result = reduce(b, node.input(), axes);
      return node.flag("keepdims", true) ? result : compose::squeeze(b, result, axes);
    });
}

static Value argExtreme(Node &node, Builder &b, bool smallest) {
  int64_t axis = node.integer("axis", 0);
  bool takesLast = node.flag("select_last_index");
  Value input = takesLast ? compose::reverse(b, node.input(), axis) : node.input();
  Value index = compose::topK(b, input, axis, 1, smallest).second;
  if (takesLast)
    index = b.sub(extentAlong(input, axis) - 1, index);
  return node.flag("keepdims", true) ? index : compose::squeeze(b, index, {axis});
}

static Value cumulative(Node &node, Builder &b, Function combiner) {
  auto axis = node.constantScalar<int64_t>(1);
  bool isReversed = node.flag("reverse");
  Value x = isReversed ? compose::reverse(b, node.input(), axis) : node.input();
  if (node.flag("exclusive") && extentAlong(x, axis) != 0)
    x = compose::pad(b, x, axis, 1, -1, compose::PadMode::Constant,
                     b.scalar(combiner == Mul, typeOf(x)));
  x = compose::scan(b, combiner, x, axis);
  return isReversed ? compose::reverse(b, x, axis) : x;
}

/// Before opset 13, the softmax family worked on all the axes from `axis` on.
static Shape softmaxAxes(Node &node) {
  int64_t rank = rankOf(node.input()),
          axis = nn::resolveAxis(node.integer("axis", node.opset < 13 ? 1 : -1), rank);
  return node.opset < 13 ? nn::axesFrom(axis, rank) : Shape{axis};
}

static Value hardmax(Node &node, Builder &b) {
  Shape axes = softmaxAxes(node);
  Value x = axes.size() > 1 ? compose::flatten(b, node.input(), axes[0]) : node.input();
  int64_t axis = axes.size() > 1 ? 1 : axes[0];
  Value isLargest = b.map(
      Equal, {compose::topK(b, x, axis, 1, false).second, compose::positionsAlong(b, x, axis)});
  return b.reshape(b.cast(isLargest, typeOf(x)), sizesOf(node.input()));
}

static Value gemm(Node &node, Builder &b) {
  node.ignore({"broadcast"});
  require(rankOf(node.input(0)) == 2 && rankOf(node.input(1)) == 2, "expected two matrices");
  Value lhs = compose::swapAxes(b, node.input(0), 0, node.flag("transA"));
  Value rhs = compose::swapAxes(b, node.input(1), 0, node.flag("transB"));
  float alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  Value product = b.mul(compose::matmul(b, lhs, rhs), alpha);
  return node.optionalInput(2) && beta != 0 ? b.add(product, b.mul(node.input(2), beta)) : product;
}

void addReductionOperators(OperatorTable &table) {
  addReductions(table);
  table.add("ArgMax", [](Node &node, Builder &b) { return argExtreme(node, b, false); });
  table.add("ArgMin", [](Node &node, Builder &b) { return argExtreme(node, b, true); });
  table.add("TopK", [](Node &node, Builder &b) {
    node.ignore({"sorted"});
    const int64_t axis = node.integer("axis", -1);
    const Size size = extentAlong(node.input(), axis);
    Size count = node.has("k") ? node.integer("k") : node.sizes.readOne(node.input(1));
    count = node.sizes.settle(count, 0, size.planned());
    auto [values, indices] =
        compose::topK(b, node.input(), axis, count, !node.flag("largest", true));
    return SmallVector{values, indices};
  });
  table.add("CumSum", [](Node &node, Builder &b) { return cumulative(node, b, Add); });
  table.add("CumProd", [](Node &node, Builder &b) { return cumulative(node, b, Mul); });
  table.add("Softmax",
            [](Node &node, Builder &b) { return b.softmax(node.input(), softmaxAxes(node)); });
  table.add("LogSoftmax", [](Node &node, Builder &b) {
    return b.softmax(node.input(), softmaxAxes(node), true);
  });
  table.add("Hardmax", hardmax);
  table.add("Gemm", gemm);
  table.add("Det", [](Node &node, Builder &b) {
    return compose::squeeze(b, b.kernel<nn::DeterminantOp>(node.input()).getResult(), {-2, -1});
  });
  table.add("MatMul", [](Node &node, Builder &b) {
    return compose::matmul(b, node.input(0), node.input(1));
  });
  table.add("Einsum", [](Node &node, Builder &b) {
    return compose::einsum(b, node.string("equation"), node.inputs());
  });
}

} // namespace nncc::onnx
