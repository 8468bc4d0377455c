// Reductions, orderings and matrix products.

#include "compiler/import/Tensors.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

using enum Function;
using nn::sizeAlong;

static Value reduction(Node &node, Builder &b,
                       llvm::function_ref<Value(Value, const Shape &)> reduce) {
  Value input =
      b.cast(node.input(), node.type("dtype", node.type("out_dtype", typeOf(node.input()))));
  Shape listed = nn::resolveAxes(node.integers("axis"), rankOf(input)),
        axes = rowMajorOrder(rankOf(input));
  bool excludes = node.boolean("exclude");
  if (!listed.empty() || (node.isNumpy() && node.has("axis")))
    std::erase_if(axes, [&](int64_t axis) { return llvm::is_contained(listed, axis) == excludes; });
  Value result = reduce(input, axes);
  return node.boolean("keepdims") ? result
                                  : node.scalarAsVector(b, compose::squeeze(b, result, axes));
}

static void addReductions(OperatorTable &table) {
  static constexpr std::pair<const char *, Function> combiners[] = {
      {"sum sum_axis _np_sum _npi_sum", Add},
      {"prod _np_prod _npi_prod", Mul},
      {"max max_axis _np_max _npi_max _npi_amax", Max},
      {"min min_axis _np_min _npi_min _npi_amin", Min}};
  for (auto [names, combiner] : combiners)
    table.add(names, [combiner](Node &node, Builder &b) {
      return reduction(node, b,
                       [&](Value x, const Shape &axes) { return b.reduce(combiner, x, axes); });
    });
  table.add("mean _npi_mean", [](Node &node, Builder &b) {
    return reduction(node, b, [&](Value x, const Shape &axes) {
      return b.mean(node.isNumpy() ? b.cast(x, ElementType::F32) : x, axes);
    });
  });
  table.add("norm _npx_norm", [](Node &node, Builder &b) {
    bool isEuclidean = node.choice("ord", {"2", "1"}) == "2";
    return reduction(node, b, [&](Value x, const Shape &axes) {
      return isEuclidean ? b.map(Sqrt, b.reduce(Add, b.mul(x, x), axes))
                         : b.reduce(Add, b.map(Abs, x), axes);
    });
  });
  table.add("_np_cumsum cumsum _npi_cumsum", [](Node &node, Builder &b) {
    Value input = node.has("axis") ? node.input() : compose::ravel(b, node.input());
    return compose::scan(b, Add, b.cast(input, node.type("dtype", typeOf(input))),
                         node.integer("axis", 0));
  });
}

static Value argExtreme(Node &node, Builder &b, bool smallest) {
  bool isFlat = !node.has("axis");
  int64_t axis = node.integer("axis", 0);
  Value index =
      compose::topK(b, isFlat ? compose::ravel(b, node.input()) : node.input(), axis, 1, smallest)
          .second;
  if (!node.isNumpy())
    index = b.cast(index, typeOf(node.input()));
  if (node.boolean("keepdims"))
    return isFlat ? b.reshape(index, Shape(rankOf(node.input()), 1)) : index;
  return node.scalarAsVector(b, compose::squeeze(b, index, {axis}));
}

/// The first `count` values in order, or all if that is not positive, and their positions.
static std::pair<Value, Value> sorted(Node &node, Builder &b, int64_t count,
                                      bool ascendsByDefault) {
  Value input = node.isNone("axis") ? compose::ravel(b, node.input()) : node.input();
  int64_t axis = node.integer("axis", -1);
  auto [values, indices] = compose::topK(b, input, axis, count > 0 ? count : sizeAlong(input, axis),
                                         node.boolean("is_ascend", ascendsByDefault));
  return {values, b.cast(indices, node.type("dtype", ElementType::F32))};
}

static void addOrderings(OperatorTable &table) {
  table.add("argmax _npi_argmax",
            [](Node &node, Builder &b) { return argExtreme(node, b, false); });
  table.add("argmin _npi_argmin", [](Node &node, Builder &b) { return argExtreme(node, b, true); });
  table.add("argmax_channel", [](Node &node, Builder &b) {
    Value index = compose::topK(b, node.input(), 1, 1, /*smallest=*/false).second;
    return b.cast(compose::squeeze(b, index, {1}), typeOf(node.input()));
  });
  table.add("sort _npi_sort", [](Node &node, Builder &b) { return sorted(node, b, 0, true).first; })
      .numbersOutputs = true;
  table.add("argsort _npi_argsort",
            [](Node &node, Builder &b) { return sorted(node, b, 0, true).second; });
  table.add("topk _npx_topk", [](Node &node, Builder &b) -> Results {
    auto [values, indices] = sorted(node, b, node.integer("k", 1), false);
    if (node.choice("ret_typ", {"indices", "value", "both"}) == "indices")
      return indices;
    return {values, indices};
  });
}

/// Contracts the last axis of one operand, or its first if transposed, with the other's first.
static Value dot(Node &node, Builder &b) {
  node.ignore({"forward_stype"});
  Shape shape;
  auto asMatrix = [&](Value operand, bool contractsFirst) {
    Shape sizes = shapeOf(operand);
    require(!sizes.empty(), "an operand is a scalar");
    shape.insert(shape.end(), sizes.begin() + contractsFirst, sizes.end() - !contractsFirst);
    return compose::flatten(b, operand, contractsFirst ? 1 : sizes.size() - 1);
  };
  bool flipsA = node.boolean("transpose_a"), flipsB = node.boolean("transpose_b");
  Value lhs = asMatrix(node.input(0), flipsA), rhs = asMatrix(node.input(1), !flipsB);
  Value product = compose::matmul(b, compose::swapAxes(b, lhs, 0, flipsA),
                                  compose::swapAxes(b, rhs, 0, flipsB));
  return node.scalarAsVector(b, b.reshape(product, shape));
}

static Value batchDot(Node &node, Builder &b) {
  node.ignore({"forward_stype"});
  node.choice("axis", {"-2"});
  Value lhs = compose::swapAxes(b, node.input(0), -1, node.boolean("transpose_a") ? -2 : -1);
  Value rhs = compose::swapAxes(b, node.input(1), -1, node.boolean("transpose_b") ? -2 : -1);
  return b.mul(compose::matmul(b, lhs, rhs), node.real("alpha", 1));
}

/// One of the query, key and value that steps x batch x (heads x 3 x size) interleaves, as
/// batch x heads x steps x size.
static Value attentionPart(Node &node, Builder &b, int64_t part) {
  Value all = node.input(0);
  Value split = compose::reshapeInferring(
      b, all, {sizeAlong(all, 0), sizeAlong(all, 1), node.integer("heads"), 3, -1});
  return b.transpose(compose::squeeze(b, b.slice(split, 3, part, 1), {3}), {1, 2, 0, 3});
}

static void addProducts(OperatorTable &table) {
  table.add("dot", dot);
  table.add("batch_dot _npx_batch_dot", batchDot);
  table.add("_linalg_gemm2 linalg_gemm2", batchDot);
  table
      .add("_npi_matmul",
           [](Node &node, Builder &b) {
             Value lhs = node.input(0);
             return compose::matmul(b, lhs, node.input(1));
           })
      .outputNames = {"out"};
  table.add("_np_dot _npi_dot", [](Node &node, Builder &b) {
    Value lhs = node.input(0), rhs = node.input(1);
    require(rankOf(rhs) <= 2, "a second operand of rank {} is not supported", rankOf(rhs));
    return compose::matmul(b, lhs, rhs);
  });
  table.add("_contrib_interleaved_matmul_selfatt_qk _npx_interleaved_matmul_selfatt_qk",
            [](Node &node, Builder &b) {
              Value query = attentionPart(node, b, 0), key = attentionPart(node, b, 1);
              Value scores = compose::matmul(b, b.div(query, std::sqrt(sizeAlong(query, 3))),
                                             compose::swapAxes(b, key, 2, 3));
              return compose::reshapeInferring(b, scores,
                                               {-1, sizeAlong(query, 2), sizeAlong(query, 2)});
            });
  table.add("_contrib_interleaved_matmul_selfatt_valatt _npx_interleaved_matmul_selfatt_valatt",
            [](Node &node, Builder &b) {
              Value value = attentionPart(node, b, 2);
              Shape sizes = shapeOf(value);
              Value mixed = compose::matmul(
                  b, b.reshape(node.input(1), {sizes[0], sizes[1], sizes[2], sizes[2]}), value);
              return compose::reshapeInferring(b, b.transpose(mixed, {2, 0, 1, 3}),
                                               {sizes[2], sizes[0], -1});
            });
}

void addReductionOperators(OperatorTable &table) {
  addReductions(table);
  addOrderings(table);
  addProducts(table);
}

} // namespace nncc::mxnet
