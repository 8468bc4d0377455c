// Resizing and detection.

#include "compiler/import/Layers.h"
#include "compiler/import/Resize.h"
#include "compiler/import/Tensors.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

using enum Function;
using nn::sizeAlong;

static Value upSampling(Node &node, Builder &b) {
  node.ignore({"num_args", "num_filter"});
  int64_t scale = node.integer("scale"), channels = sizeAlong(node.input(), 1);
  require(scale > 0 && scale < 1 << 20, "scale must be positive, got {}", scale);
  bool sums = node.choice("multi_input_mode", {"concat", "sum"}) == "sum";
  if (node.choice("sample_type", {"nearest", "bilinear"}) == "bilinear") {
    int64_t kernel = 2 * scale - scale % 2;
    Value weight = node.weight(1, {channels, 1, kernel, kernel}, WeightRole::Matrix);
    return compose::transposedConvolution(b, node.input(), weight, nullptr,
                                          {{scale, scale}, {1, 1}, Shape(4, scale / 2)}, {0, 0},
                                          channels);
  }
  SmallVector<Value> images = node.inputs();
  Value sum;
  for (Value &image : images) {
    int64_t factor = apply(Div, sizeAlong(node.input(), 2) * scale, sizeAlong(image, 2));
    image = compose::repeat(b, compose::repeat(b, image, 3, factor), 2, factor);
    sum = sums && sum ? b.add(sum, image) : image;
  }
  return sums ? sum : b.concat(images, 1);
}

static int64_t resizedLength(Node &node, int64_t axis) {
  std::string mode = node.choice("mode", {"size", "like", "odd_scale", "to_even_down", "to_even_up",
                                          "to_odd_down", "to_odd_up"});
  std::string side = axis == 2 ? "height" : "width";
  int64_t size = sizeAlong(node.input(), axis);
  auto scaled = [&](int64_t length) {
    return convert<int64_t>(static_cast<float>(node.real("scale_" + side)) * length);
  };
  if (mode == "size")
    return node.has("scale_height") ? scaled(size) : node.integer(side, 1);
  if (mode == "like")
    return sizeAlong(node.input(1), axis);
  if (mode == "odd_scale")
    return scaled(size - size % 2) + size % 2;
  bool isRight = (size % 2 == 1) == mode.starts_with("to_odd");
  return isRight ? size : mode.ends_with("up") ? size + 1 : size - 1;
}

static Value bilinearResize(Node &node, Builder &b) {
  node.ignore({"height", "width", "scale_height", "scale_width"});
  bool alignsCorners = node.boolean("align_corners", true);
  Value result = node.input();
  for (int64_t axis : {3, 2}) {
    double from = sizeAlong(result, axis);
    std::vector<double> coordinates(elementCount(Shape{resizedLength(node, axis)}));
    double to = coordinates.size();
    for (size_t i = 0; i < coordinates.size() && to > 1; ++i)
      coordinates[i] = alignsCorners ? i * (from - 1) / (to - 1) : (i + 0.5) * from / to - 0.5;
    result = compose::interpolate(b, result, axis, coordinates, {});
  }
  return result;
}

static Value roiAlign(Node &node, Builder &b) {
  require(!node.boolean("position_sensitive"), "position_sensitive is not supported");
  Value images = node.input(0), regions = node.input(1);
  require(rankOf(regions) == 2 && sizeAlong(regions, 1) == 5,
          "expected regions with 5 columns, got {}", formatShape(shapeOf(regions)));
  return compose::roiAlign(
      b, images, b.slice(regions, 1, 1, 4), compose::ravel(b, b.slice(regions, 1, 0, 1)),
      {node.integers("pooled_size"), static_cast<float>(node.real("spatial_scale")),
       std::max<int64_t>(node.integer("sample_ratio", -1), 0), node.boolean("aligned"), false});
}

/// Converts the boxes in `rows` from corners to centres and sizes, or back.
static Value convertBoxes(Builder &b, Value rows, int64_t column, bool toCentres) {
  SmallVector<Value> parts =
      compose::split(b, rows, 2, {column, 2, 2, sizeAlong(rows, 2) - column - 4});
  Value first = parts[1], second = parts[2];
  // MXNet leaves a row alone if it starts below zero, as the suppressed ones do.
  Value isKept = b.map(Less, {b.slice(first, 2, 0, 1), 0});
  parts[1] = b.select(isKept, first,
                      toCentres ? b.div(b.add(first, second), 2) : b.sub(first, b.div(second, 2)));
  parts[2] =
      b.select(isKept, second, toCentres ? b.sub(second, first) : b.add(first, b.div(second, 2)));
  return b.concat(parts, 2);
}

static Value boxNms(Node &node, Builder &b) {
  Value input = node.input();
  int64_t rows = sizeAlong(input, -2), limit = node.integer("topk", -1),
          column = node.integer("coord_start", 2);
  bool centredIn = node.choice("in_format", {"corner", "center"}) == "center";
  bool centredOut = node.choice("out_format", {"corner", "center"}) == "center";
  auto op = b.kernel<nn::BoxNmsOp>(
      compose::reshapeInferring(b, input, {-1, rows, sizeAlong(input, -1)}),
      {b.attribute("overlap_threshold", static_cast<float>(node.real("overlap_thresh", 0.5))),
       b.attribute("score_threshold", static_cast<float>(node.real("valid_thresh", 0))),
       b.attribute("limit", limit < 0 ? rows : std::min(limit, rows)),
       b.attribute("box_column", column),
       b.attribute("score_column", node.integer("score_index", 1)),
       b.attribute("class_column", node.integer("id_index", -1)),
       b.attribute("background_class", node.integer("background_id", -1))});
  op.setCentred(centredIn);
  op.setAcrossClasses(node.boolean("force_suppress"));
  if (limit == 0)
    return input;
  return b.reshape(centredIn == centredOut ? Value(op) : convertBoxes(b, op, column, centredOut),
                   shapeOf(input));
}

void addVisionOperators(OperatorTable &table) {
  table.add("UpSampling", upSampling);
  table.add("_contrib_BilinearResize2D", bilinearResize);
  table.add("_contrib_ROIAlign", roiAlign);
  table.add("_contrib_box_nms _contrib_box_non_maximum_suppression _npx_box_nms", boxNms)
      .numbersOutputs = true;
}

} // namespace nncc::mxnet
