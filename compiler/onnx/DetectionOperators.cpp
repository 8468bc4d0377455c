#include "compiler/import/Layers.h"
#include "compiler/import/Selection.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

using enum Function;
using nn::extentAlong;

static Value roiAlign(Node &node, Builder &b) {
  bool isAligned =
      node.opset >= 16 && node.choice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  return compose::roiAlign(b, node.input(0), node.input(1), node.input(2),
                           {{node.integer("output_height", 1), node.integer("output_width", 1)},
                            node.real("spatial_scale", 1),
                            node.integer("sampling_ratio", 0),
                            isAligned,
                            node.choice("mode", {"avg", "max"}) == "max"});
}

/// For each image and class, a row for each box: its number, its score and its coordinates.
static Value candidatesOf(Builder &b, Value boxes, Value scores, bool isCentred) {
  require(rankOf(boxes) == 3 && rankOf(scores) == 3 && extentAlong(boxes, 2) == 4,
          "expected images x boxes x 4 and images x classes x boxes, got {} and {}",
          sizesOf(boxes).str(), sizesOf(scores).str());
  if (!isCentred) {
    // Any two opposite corners may be given.
    Value one = b.slice(boxes, 2, 0, 2), other = b.slice(boxes, 2, 2, 2);
    boxes = b.concat({b.map(Min, {one, other}), b.map(Max, {one, other})}, 2);
  }
  Sizes shape = sizesOf(scores);
  shape[2] = b.agree(shape[2], extentAlong(boxes, 1));
  require(shape[2].most() <= 1 << 24, "it takes at most 2^24 boxes, got {}", shape[2].most());
  auto spread = [&](Value part) {
    return b.broadcast(part, {shape[0], shape[1], shape[2], extentAlong(part, -1)});
  };
  Value numbers = b.alongAxis(b.cast(b.iota(shape[2]), ElementType::F32), 2, 4);
  Value rows = b.concat({spread(numbers), spread(compose::unsqueeze(b, scores, {3})),
                         spread(compose::unsqueeze(b, boxes, {1}))},
                        3);
  return b.reshape(rows, {extentAlong(rows, 0) * shape[1], extentAlong(rows, 2), 6});
}

static Value suppressNonMaxima(Node &node, Builder &b) {
  auto setting = [&](size_t index, float fallback) {
    return node.optionalInput(index) ? node.constantScalar<float>(index) : fallback;
  };
  const bool isCentred = node.flag("center_point_box");
  Value rows = candidatesOf(b, node.input(0), node.input(1), isCentred);
  const Size boxes = extentAlong(rows, 1);
  auto op = b.kernel<nn::BoxNmsOp>(
      rows,
      {b.attribute("overlap_threshold", setting(3, 0)),
       b.attribute("score_threshold", setting(4, -INFINITY)), b.attribute("limit", boxes),
       b.attribute("box_column", int64_t{2}), b.attribute("score_column", int64_t{1}),
       b.attribute("class_column", int64_t{-1}), b.attribute("background_class", int64_t{-1})});
  op.setCentred(isCentred);

  Size wanted = node.optionalInput(2) ? node.sizes.readOne(node.input(2)) : 0;
  wanted = wanted.isFixed() ? std::clamp<int64_t>(wanted.fixed(), 0, boxes.most())
                            : node.sizes.settle(clamp(wanted, 0, boxes.most()));
  Value numbers = compose::slice(b, compose::item(b, op, 2, 0), 1, 0, wanted);
  Value all = compose::ravel(b, numbers);
  Value kept = compose::positionsOfTrue(b, node.sizes, b.map(LessEqual, {0, all}));
  SmallVector<Value> columns = compose::unravel(
      b, kept,
      {extentAlong(node.input(1), 0), extentAlong(node.input(1), 1), extentAlong(numbers, 1)});
  columns[2] = b.cast(compose::gather(b, all, kept, 0), ElementType::I64);
  return compose::stack(b, columns, 1);
}

void addDetectionOperators(OperatorTable &table) {
  table.add("RoiAlign", roiAlign);
  table.add("NonMaxSuppression", suppressNonMaxima, "The two thresholds must be constant");
}

} // namespace nncc::onnx
