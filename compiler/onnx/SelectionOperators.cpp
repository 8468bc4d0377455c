// Operators whose results have as many elements as the data calls for.

#include "compiler/import/Selection.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

using enum Function;
using compose::gather;
using compose::positionsOfTrue;
using compose::ravel;
using nn::extentAlong;

static Value nonZero(Node &node, Builder &b) {
  Value positions = positionsOfTrue(b, node.sizes, ravel(b, node.input()));
  if (rankOf(node.input()) == 0)
    return b.full({0, extentAlong(positions, 0)}, 0, ElementType::I64);
  return compose::stack(b, compose::unravel(b, positions, sizesOf(node.input())), 0);
}

static Value compress(Node &node, Builder &b) {
  const int64_t axis = node.integer("axis", 0);
  Value input = node.has("axis") ? node.input() : ravel(b, node.input());
  Value condition = compose::slice(b, node.input(1), 0, 0, extentAlong(input, axis));
  return gather(b, input, positionsOfTrue(b, node.sizes, condition), axis);
}

static Value sortingOrder(Builder &b, Value vector) {
  return compose::topK(b, vector, 0, extentAlong(vector, 0), /*smallest=*/true).second;
}

/// The order that sorts the rows of a matrix as words are sorted. Equal ones keep their order.
static Value orderOfRows(Builder &b, Value rows) {
  constexpr int64_t mostColumns = 1024;
  const int64_t columns = nn::sizeAlong(rows, 1);
  require(columns <= mostColumns, "it compares slices of at most {} elements, got {}", mostColumns,
          columns);
  Value order = b.iota(extentAlong(rows, 0));
  for (int64_t column = columns; column-- > 0;)
    order = gather(b, order,
                   sortingOrder(b, gather(b, compose::item(b, rows, 1, column), order, 0)), 0);
  return order;
}

static Data unique(Node &node, Builder &b) {
  const int64_t axis = node.integer("axis", 0);
  Value input = node.has("axis") ? node.input() : ravel(b, node.input());
  Value rows = compose::flatten(b, compose::moveAxis(b, input, axis, 0), 1);
  const Size total = extentAlong(rows, 0);
  Value order = orderOfRows(b, rows), places = b.iota(total);
  Value previous = gather(b, order, b.map(Max, {b.sub(places, 1), 0}), 0);
  Value differs = b.reduce(
      Max, b.map(NotEqual, {gather(b, rows, order, 0), gather(b, rows, previous, 0)}), {1});
  Value startsRun = b.map(Max, {ravel(b, differs), b.map(Equal, {places, 0})});

  Value runs = b.sub(compose::scan(b, Add, b.cast(startsRun, ElementType::I64), 0), 1);
  Value firsts = gather(b, order, positionsOfTrue(b, node.sizes, startsRun), 0);
  Value inverse = gather(b, runs, sortingOrder(b, order), 0);
  if (!node.flag("sorted", true)) {
    Value byAppearance = sortingOrder(b, firsts);
    firsts = gather(b, firsts, byAppearance, 0);
    inverse = gather(b, sortingOrder(b, byAppearance), inverse, 0);
  }
  Value counts = compose::scatterPoints(b, b.full(sizesOf(firsts), 0, ElementType::I64), inverse,
                                        b.full({total}, 1, ElementType::I64), Add);
  return SmallVector{gather(b, input, firsts, axis), firsts, inverse, counts};
}

void addSelectionOperators(OperatorTable &table) {
  table.add("NonZero", nonZero);
  table.add("Compress", compress);
  table.add("Unique", unique);
}

} // namespace nncc::onnx
