#include "compiler/import/Resize.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {
namespace {

/// What becomes of one axis.
struct AxisResize {
  int64_t axis, from, to;
  /// The ratio that coordinates follow, which need not be `to / from`.
  double scale;
  /// The part of the input that `tf_crop_and_resize` keeps, as fractions.
  double start = 0, end = 1;
};

struct Method {
  std::string mode, transform = "asymmetric", rounding = "floor";
  compose::Interpolation interpolation = {};
  bool antialiases = false;
  float outsideValue = 0;
  /// Where scale x size has a fraction, PyTorch goes by the whole size, and ONNX's tests do not.
  bool followsPyTorch = false;
};

double sourceCoordinate(const AxisResize &resize, const std::string &transform, double x) {
  auto [axis, from, to, scale, start, end] = resize;
  double length = scale * from, last = from - 1;
  if (transform == "asymmetric")
    return x / scale;
  if (transform == "align_corners")
    return length == 1 ? 0 : x * last / (length - 1);
  if (transform == "tf_crop_and_resize")
    return start * last + (end - start) * last * (length == 1 ? 0.5 : x / (length - 1));
  if (transform == "tf_half_pixel_for_nn")
    return (x + 0.5) / scale;
  if (transform == "pytorch_half_pixel" && to == 1)
    return 0;
  double shift = transform == "half_pixel_symmetric" ? from / 2.0 * (1 - to / length) : 0;
  return shift + (x + 0.5) / scale - 0.5;
}

double roundToElement(double coordinate, const std::string &rounding) {
  // Scales are floats, so what is meant as a whole number or a half can be a little off.
  double nearestHalf = std::round(2 * coordinate) / 2;
  if (std::abs(coordinate - nearestHalf) <= 2e-7 * std::abs(coordinate))
    coordinate = nearestHalf;
  if (rounding.starts_with("round"))
    return rounding == "round_prefer_floor" ? std::ceil(coordinate - 0.5)
                                            : std::floor(coordinate + 0.5);
  return rounding == "floor" ? std::floor(coordinate) : std::ceil(coordinate);
}

Value resizeAxis(Builder &b, Value input, AxisResize resize, Method method) {
  if (method.followsPyTorch && (method.transform == "align_corners" || resize.from == resize.to) &&
      resize.from > 0)
    resize.scale = static_cast<double>(resize.to) / resize.from;
  if (resize.scale == 1 && resize.from == resize.to && resize.start == 0 && resize.end == 1)
    return input;
  std::vector<double> coordinates(elementCount(Shape{resize.to}));
  std::vector<uint8_t> isOutside;
  for (auto [index, coordinate] : llvm::enumerate(coordinates)) {
    coordinate = sourceCoordinate(resize, method.transform, index);
    isOutside.push_back(method.transform == "tf_crop_and_resize" &&
                        (coordinate < 0 || coordinate > resize.from - 1));
    if (method.mode == "nearest")
      coordinate = std::clamp<double>(roundToElement(coordinate, method.rounding), 0,
                                      std::max<int64_t>(resize.from - 1, 0));
  }
  if (method.antialiases && method.mode != "nearest")
    method.interpolation.stretch = std::max(1 / resize.scale, 1.0);
  Value result = compose::interpolate(b, input, resize.axis, coordinates, method.interpolation);
  if (!llvm::is_contained(isOutside, 1))
    return result;
  Value mask = b.constant(Array::of(ElementType::Bool, {resize.to}, isOutside));
  return b.select(b.alongAxis(mask, resize.axis, rankOf(input)), method.outsideValue, result);
}

Value resizeAxes(Builder &b, Value input, std::vector<AxisResize> resizes, const Method &method) {
  // Inner axes first, while there are fewer of their short rows.
  std::ranges::sort(resizes, std::greater{}, &AxisResize::axis);
  for (const AxisResize &resize : resizes)
    input = resizeAxis(b, input, resize, method);
  return input;
}

std::vector<AxisResize> byScales(Value input, const Shape &axes, const std::vector<float> &scales) {
  require(scales.size() == axes.size(), "expected {} scales, got {}", axes.size(), scales.size());
  std::vector<AxisResize> resizes;
  for (auto [axis, scale] : llvm::zip(axes, scales)) {
    require(scale > 0, "a scale must be positive, got {}", scale);
    int64_t from = nn::sizeAlong(input, axis);
    resizes.push_back({axis, from, convert<int64_t>(from * scale), scale});
  }
  return resizes;
}

std::vector<AxisResize> bySizes(Value input, const Shape &axes, const Shape &sizes,
                                const std::string &policy) {
  require(sizes.size() == axes.size() && !axes.empty(), "expected {} sizes, got {}", axes.size(),
          sizes.size());
  std::vector<AxisResize> resizes;
  for (auto [axis, to] : llvm::zip(axes, sizes)) {
    int64_t from = nn::sizeAlong(input, axis);
    resizes.push_back({axis, from, to, from == to ? 1 : static_cast<double>(to) / from});
  }
  if (policy == "stretch")
    return resizes;
  auto [lowest, highest] = std::ranges::minmax(resizes, {}, &AxisResize::scale);
  for (AxisResize &resize : resizes) {
    resize.scale = policy == "not_larger" ? lowest.scale : highest.scale;
    resize.to = convert<int64_t>(resize.scale * resize.from + 0.5);
  }
  return resizes;
}

/// Upsample, and Resize in opset 10.
Value upsample(Node &node, Builder &b) {
  std::vector<float> scales =
      node.has("scales") ? node.reals("scales") : node.constantInput(1).values<float>();
  Method method{node.choice("mode", {"nearest", "linear", "bilinear"})};
  Value result = node.input();
  for (const AxisResize &resize : byScales(result, rowMajorOrder(rankOf(result)), scales)) {
    // The standard is silent on shrinking, where ONNX Runtime rounds up.
    method.rounding = resize.scale < 1 ? "ceil" : "floor";
    result = resizeAxis(b, result, resize, method);
  }
  return result;
}

Value resize(Node &node, Builder &b) {
  if (node.opset < 11)
    return upsample(node, b);
  Method method{
      node.choice("mode", {"nearest", "linear", "cubic"}),
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
  method.interpolation = {method.mode == "cubic" ? compose::Interpolation::Cubic
                                                 : compose::Interpolation::Linear,
                          node.real("cubic_coeff_a", -0.75), 1, node.flag("exclude_outside")};
  method.followsPyTorch = node.producer == "pytorch";
  method.antialiases = node.flag("antialias");
  method.outsideValue = node.real("extrapolation_value", 0);

  Value input = node.input();
  Shape axes = node.has("axes") ? node.integers("axes") : rowMajorOrder(rankOf(input));
  for (int64_t &axis : axes)
    axis = nn::resolveAxis(axis, rankOf(input));
  std::string policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Shape sizes = node.listFrom(3, "").value_or(Shape());
  std::vector<AxisResize> resizes =
      sizes.empty() ? byScales(input, axes, node.constantInput(2).values<float>())
                    : bySizes(input, axes, sizes, policy);
  if (method.transform == "tf_crop_and_resize") {
    std::vector<double> region = node.constantInput(1).values<double>();
    require(region.size() == 2 * axes.size(), "expected {} values in roi, got {}", 2 * axes.size(),
            region.size());
    for (auto [i, each] : llvm::enumerate(resizes))
      std::tie(each.start, each.end) = std::pair(region[i], region[axes.size() + i]);
  }
  return resizeAxes(b, input, resizes, method);
}

} // namespace

void addResizeOperators(OperatorTable &table) {
  table.add("Resize", resize);
  table.add("Upsample", upsample);
}

} // namespace nncc::onnx
