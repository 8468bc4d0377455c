// Resizing.

#include "compiler/import/Layers.h"
#include "compiler/import/Resize.h"
#include "compiler/import/Tensors.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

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
    const int64_t factor =
        floorDiv(nn::extentAlong(node.input(), 2) * scale, nn::extentAlong(image, 2)).fixed();
    image = compose::enlarge(b, compose::enlarge(b, image, 3, factor), 2, factor);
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

void addVisionOperators(OperatorTable &table) {
  table.add("UpSampling", upSampling);
  table.add("_contrib_BilinearResize2D", bilinearResize);
}

} // namespace nncc::mxnet
