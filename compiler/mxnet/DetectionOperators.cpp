#include "compiler/import/Control.h"
#include "compiler/import/Layers.h"
#include "compiler/import/Tensors.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

using enum Function;
using nn::extentAlong;
using nn::sizeAlong;

static Value regionsOf(Node &node) {
  Value regions = node.input(1);
  require(rankOf(regions) == 2 && sizeAlong(regions, 1) == 5,
          "expected regions with 5 columns, got {}", sizesOf(regions).str());
  return regions;
}

/// The largest in each of `bins` parts of [first, last] along `axis`, or minus infinity.
static Value poolBins(Builder &b, Value image, int64_t axis, int64_t bins, Value first,
                      Value last) {
  Value width = b.div(b.map(Max, {b.add(b.sub(last, first), 1), 1}), Size(bins));
  Value numbers = b.alongAxis(compose::range(b, 0, 1, bins, ElementType::F32), axis, 4);
  Value begin = b.add(b.map(Floor, b.mul(numbers, width)), first);
  Value end = b.add(b.map(Ceil, b.mul(b.add(numbers, 1), width)), first);
  image = compose::unsqueeze(b, image, {axis});
  Value places = compose::positionsAlong(b, image, axis + 1, ElementType::F32);
  Value isInside = b.map(Min, {b.map(LessEqual, {begin, places}), b.map(Less, {places, end})});
  return compose::squeeze(b, b.reduce(Max, b.select(isInside, image, -INFINITY), {axis + 1}),
                          {axis + 1});
}

/// One region at a time, since each looks at the whole image.
static Value roiPooling(Node &node, Builder &b) {
  const Value regions = regionsOf(node);
  const Shape bins = node.perAxis("pooled_size", 2, 1);
  const double scale = node.real("spatial_scale");
  require(rankOf(node.input()) == 4, "expected a batch of images, got {}",
          sizesOf(node.input()).str());
  auto poolRegion = [&](const Size &number, ValueRange) {
    Value region = compose::item(b, regions, 0, number),
          corners = b.map(RoundAway, b.mul(region, scale));
    Value pooled = compose::gather(b, node.input(),
                                   b.cast(compose::item(b, region, 0, 0), ElementType::I64), 0);
    for (int64_t axis : {1, 2})
      pooled = poolBins(b, pooled, axis, bins[axis - 1], compose::item(b, corners, 0, 3 - axis),
                        compose::item(b, corners, 0, 5 - axis));
    return compose::Trip{{}, {b.select(b.map(Equal, {pooled, -INFINITY}), 0, pooled)}};
  };
  return compose::loop(b, node.network.sizes, {extentAlong(regions, 0), 1, {}, poolRegion})[0];
}

static Value roiAlign(Node &node, Builder &b) {
  require(!node.boolean("position_sensitive"), "position_sensitive is not supported");
  Value images = node.input(0), regions = regionsOf(node);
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

static std::vector<double> realsOr(Node &node, const std::string &name,
                                   const std::vector<double> &fallback) {
  const std::vector<double> values = node.has(name) ? node.reals(name) : fallback;
  require(fallback.size() == 1 ? !values.empty() : values.size() == fallback.size(),
          "'{}' cannot have {} values", name, values.size());
  return values;
}

static Value clipIfAsked(Node &node, Builder &b, Value boxes, bool fallback) {
  return node.boolean("clip", fallback) ? b.map(Clip, {boxes, 0, 1}) : boxes;
}

static Value priorBoxes(Node &node, Builder &b) {
  const std::vector<double> sizes = realsOr(node, "sizes", {1}),
                            ratios = realsOr(node, "ratios", {1}),
                            steps = realsOr(node, "steps", {-1, -1}),
                            offsets = realsOr(node, "offsets", {0.5, 0.5});
  const int64_t height = sizeAlong(node.input(), 2), width = sizeAlong(node.input(), 3);
  // Every size has the first ratio, and every other ratio the first size.
  std::vector<double> corners;
  for (size_t kind = 0; kind + 1 < sizes.size() + ratios.size(); ++kind) {
    const bool isOfSizes = kind < sizes.size();
    const double size = sizes[isOfSizes ? kind : 0],
                 stretch = std::sqrt(ratios[isOfSizes ? 0 : kind + 1 - sizes.size()]);
    const double across = size * height / width * stretch / 2, down = size / stretch / 2;
    corners.insert(corners.end(), {-across, -down, across, down});
  }
  auto centres = [&](int64_t axis, int64_t count) {
    const double step = steps[0] > 0 && steps[1] > 0 ? steps[axis] : 1.0 / count;
    Value along = b.alongAxis(
        compose::range(b, offsets[axis] * step, step, count, ElementType::F32), axis, 4);
    return b.broadcast(along, {height, width, 1, 1});
  };
  Value x = centres(1, width), y = centres(0, height);
  Value boxes =
      b.add(b.concat({x, y, x, y}, 3),
            b.constant(Array::of(ElementType::F32, {std::ssize(corners) / 4, 4}, corners)));
  return compose::reshapeInferring(b, clipIfAsked(node, b, boxes, false), {1, -1, 4});
}

static Value decodeBoxes(Node &node, Builder &b, const Size &count) {
  const std::vector<double> variances = realsOr(node, "variances", {0.1, 0.1, 0.2, 0.2});
  Value offsets = b.mul(compose::reshapeInferring(b, node.input(1), {-1, count, 4}),
                        b.constant(Array::of(ElementType::F32, {4}, variances)));
  Value anchors = b.reshape(node.input(2), {count, 4});
  Value low = b.slice(anchors, 1, 0, 2), high = b.slice(anchors, 1, 2, 2), size = b.sub(high, low);
  Value centre = b.add(b.mul(b.slice(offsets, 2, 0, 2), size), b.div(b.add(low, high), 2));
  Value half = b.div(b.mul(b.map(Exp, b.slice(offsets, 2, 2, 2)), size), 2);
  return clipIfAsked(node, b, b.concat({b.sub(centre, half), b.add(centre, half)}, 2), true);
}

/// MXNet leaves a suppressed row in its place, with the class -1.
static Value detectBoxes(Node &node, Builder &b) {
  require(node.integer("background_id", 0) == 0 && rankOf(node.input()) == 3,
          "expected images x classes x anchors, with the background first");
  const int64_t count = sizeAlong(node.input(), 2), limit = node.integer("nms_topk", -1);
  const auto overlap = static_cast<float>(node.real("nms_threshold", 0.5));
  const bool suppresses = overlap > 0 && overlap <= 1,
             isAcrossClasses = node.boolean("force_suppress");
  auto [scores, classes] =
      compose::topK(b, compose::slice(b, compose::swapAxes(b, node.input(), 1, 2), 2, 1, {}), 2, 1,
                    /*smallest=*/false);
  Value isFound = b.map(LessEqual, {node.real("threshold", 0.01), scores});
  Value rows = b.select(
      isFound,
      b.concat({b.cast(classes, ElementType::F32), scores, decodeBoxes(node, b, count)}, 2), -1);
  Value images = b.alongAxis(b.iota(extentAlong(rows, 0)), 0, 2);
  auto sortedBy = [&](Value column) {
    Value order =
        compose::topK(b, compose::squeeze(b, column, {2}), 1, count, /*smallest=*/false).second;
    return compose::gatherPoints(b, rows, {images, order});
  };
  Value foundFirst = sortedBy(b.cast(isFound, ElementType::F32)),
        sorted = sortedBy(b.slice(rows, 2, 1, 1));
  if (!suppresses)
    return foundFirst;

  // Each row gets its own place as a further column, which tells which have survived.
  Value places =
      b.broadcast(compose::positionsAlong(b, sorted, 1, ElementType::F32), sizesOf(scores));
  const int64_t considered = limit > 0 ? std::min(limit, count) : count;
  auto op = b.kernel<nn::BoxNmsOp>(
      b.concat({sorted, places}, 2),
      {b.attribute("overlap_threshold", std::nextafter(overlap, 0.0f)),
       b.attribute("score_threshold", -1.0f), b.attribute("limit", considered),
       b.attribute("box_column", int64_t{2}), b.attribute("score_column", int64_t{1}),
       b.attribute("class_column", int64_t{0}), b.attribute("background_class", int64_t{-1})});
  op.setAcrossClasses(isAcrossClasses);
  // The place -1 is a spare one at the end.
  Value kinds = compose::scatterPoints(b, b.full({extentAlong(sorted, 0), count + 1}, -1),
                                       {images, compose::item(b, op, 2, 6)},
                                       compose::item(b, op, 2, 0), Identity);
  // Beyond the limit, the rows that were found keep the order that they had.
  Value rest = b.select(b.map(Less, {places, Size(considered)}), sorted, foundFirst);
  return b.concat({compose::unsqueeze(b, b.slice(kinds, 1, 0, count), {2}), b.slice(rest, 2, 1, 5)},
                  2);
}

void addDetectionOperators(OperatorTable &table) {
  table.add("ROIPooling _npx_roi_pooling", roiPooling);
  table.add("_contrib_ROIAlign", roiAlign);
  table.add("_contrib_box_nms _contrib_box_non_maximum_suppression _npx_box_nms", boxNms)
      .numbersOutputs = true;
  table.add("_contrib_MultiBoxPrior _npx_multibox_prior", priorBoxes);
  table.add("_contrib_MultiBoxDetection _npx_multibox_detection", detectBoxes);
}

} // namespace nncc::mxnet
