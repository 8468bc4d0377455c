#include "compiler/import/Resize.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {
namespace {

using enum Function;

/// What becomes of one axis.
struct AxisResize {
  int64_t axis;
  Size from, to;
  /// The ratio that coordinates follow, if that is not `to / from`.
  std::optional<double> scale = {};
  /// The same as a tensor, if only a run knows it.
  Value measuredScale = {};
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

/// A float tensor with the operators of a number, so that one formula serves for both.
struct Real {
  Builder &b;
  Value value;

  friend Real operator+(Real x, const auto &y) { return {x.b, x.b.add(x.value, operandOf(y))}; }
  friend Real operator-(Real x, const auto &y) { return {x.b, x.b.sub(x.value, operandOf(y))}; }
  friend Real operator*(Real x, const auto &y) { return {x.b, x.b.mul(x.value, operandOf(y))}; }
  friend Real operator/(Real x, const auto &y) { return {x.b, x.b.div(x.value, operandOf(y))}; }
  static Builder::Operand operandOf(Real x) { return x.value; }
  static Builder::Operand operandOf(double x) { return x; }
};

/// `value`, or `fallback` if `count` is 1.
double unlessSingle(double count, double value, double fallback) {
  return count == 1 ? fallback : value;
}
Real unlessSingle(Real count, Real value, double fallback) {
  return {count.b, count.b.select(count.b.map(Equal, {count.value, 1}), fallback, value.value)};
}

template <typename T>
T sourceCoordinate(const AxisResize &resize, const std::string &transform, T x, T from, T to,
                   T scale) {
  const T length = resize.scale || resize.measuredScale ? scale * from : to, last = from - 1;
  if (transform == "asymmetric")
    return x / scale;
  if (transform == "align_corners")
    return unlessSingle(length, x * last / (length - 1), 0);
  if (transform == "tf_crop_and_resize")
    return last * resize.start +
           last * (resize.end - resize.start) * unlessSingle(length, x / (length - 1), 0.5);
  if (transform == "tf_half_pixel_for_nn")
    return (x + 0.5) / scale;
  const T centred = (x + 0.5) / scale - 0.5;
  if (transform == "pytorch_half_pixel")
    return unlessSingle(to, centred, 0);
  return transform == "half_pixel_symmetric" ? centred - from / 2 * (to / length - 1) : centred;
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

Value roundToElement(Builder &b, Value coordinates, const std::string &rounding) {
  Value nearestHalf = b.mul(b.map(RoundEven, b.mul(coordinates, 2)), 0.5);
  Value isNear = b.map(LessEqual, {b.map(Abs, b.sub(coordinates, nearestHalf)),
                                   b.mul(b.map(Abs, coordinates), 2e-7)});
  coordinates = b.select(isNear, nearestHalf, coordinates);
  if (rounding.starts_with("round"))
    return rounding == "round_prefer_floor" ? b.map(Ceil, b.sub(coordinates, 0.5))
                                            : b.map(Floor, b.add(coordinates, 0.5));
  return b.map(rounding == "floor" ? Floor : Ceil, coordinates);
}

Value resizeByTable(Builder &b, Value input, const AxisResize &resize, Method method) {
  const int64_t from = resize.from.fixed(), to = resize.to.fixed();
  const double scale = resize.scale.value_or(static_cast<double>(to) / from);
  std::vector<double> coordinates(elementCount(Shape{to}));
  std::vector<uint8_t> isOutside;
  for (auto [index, coordinate] : llvm::enumerate(coordinates)) {
    coordinate = sourceCoordinate<double>(resize, method.transform, index, from, to, scale);
    isOutside.push_back(method.transform == "tf_crop_and_resize" &&
                        (coordinate < 0 || coordinate > from - 1));
    if (method.mode == "nearest")
      coordinate = std::clamp<double>(roundToElement(coordinate, method.rounding), 0,
                                      std::max<int64_t>(from - 1, 0));
  }
  if (method.antialiases && method.mode != "nearest")
    method.interpolation.stretch = std::max(1 / scale, 1.0);
  Value result = compose::interpolate(b, input, resize.axis, coordinates, method.interpolation);
  if (!llvm::is_contained(isOutside, 1))
    return result;
  Value mask = b.constant(Array::of(ElementType::Bool, {to}, isOutside));
  return b.select(b.alongAxis(mask, resize.axis, rankOf(input)), method.outsideValue, result);
}

/// The factor by which it repeats each element, if that is all that it does at any size.
std::optional<int64_t> repeatsOf(const AxisResize &resize, const Method &method) {
  const std::optional<Size> factor = resize.to.exactQuotient(resize.from);
  const bool keepsPlaces =
      method.transform == "asymmetric"
          ? method.rounding == "floor"
          : llvm::is_contained({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"},
                               method.transform) &&
                method.rounding.starts_with("round");
  if (method.mode != "nearest" || !keepsPlaces || !factor || !factor->isFixed() ||
      resize.measuredScale)
    return std::nullopt;
  return factor->fixed();
}

Value resizeAtRunTime(Builder &b, Value input, const AxisResize &resize, const Method &method) {
  if (std::optional<int64_t> repeats = repeatsOf(resize, method))
    return compose::enlarge(b, input, resize.axis, *repeats);
  if (method.antialiases || method.transform == "tf_crop_and_resize")
    throw Refusal(
        "antialias and tf_crop_and_resize need fixed sizes; give those with --dim or --shape");
  auto real = [&](Value x) { return Real{b, b.cast(x, ElementType::F32)}; };
  const Real from = real(b.valueOf(resize.from)), to = real(b.valueOf(resize.to));
  const Real scale = resize.measuredScale ? real(resize.measuredScale)
                     : resize.scale       ? real(b.scalar(*resize.scale))
                                          : to / from;
  Value coordinates =
      sourceCoordinate(resize, method.transform, real(b.iota(resize.to)), from, to, scale).value;
  auto inside = [&](Value positions) { return b.map(Clip, {positions, 0, resize.from - 1}); };
  auto pick = [&](Value positions) {
    return compose::gather(b, input, b.cast(inside(positions), ElementType::I64), resize.axis);
  };
  if (method.mode == "nearest")
    return pick(roundToElement(b, coordinates, method.rounding));

  input = b.cast(input, ElementType::F32);
  SmallVector<compose::Tap> taps = compose::tapsAround(b, coordinates, method.interpolation);
  Value total, sum;
  for (auto &[position, weight] : taps) {
    if (method.interpolation.excludesOutside)
      weight = b.select(b.map(Equal, {position, inside(position)}), weight, 0);
    total = total ? b.add(total, weight) : weight;
  }
  for (auto [position, weight] : taps) {
    Value term =
        b.mul(pick(position), b.alongAxis(b.div(weight, total), resize.axis, rankOf(input)));
    sum = sum ? b.add(sum, term) : term;
  }
  return sum;
}

Value resizeAxis(Builder &b, Value input, AxisResize resize, const Method &method) {
  if (method.followsPyTorch && (method.transform == "align_corners" || resize.from == resize.to)) {
    resize.scale.reset();
    resize.measuredScale = nullptr;
  }
  if (resize.scale.value_or(1) == 1 && !resize.measuredScale && resize.from == resize.to &&
      resize.start == 0 && resize.end == 1)
    return input;
  return resize.from.isFixed() && resize.to.isFixed() && !resize.measuredScale
             ? resizeByTable(b, input, resize, method)
             : resizeAtRunTime(b, input, resize, method);
}

Value resizeAxes(Builder &b, Value input, std::vector<AxisResize> resizes, const Method &method) {
  // Inner axes first, while there are fewer of their short rows.
  std::ranges::sort(resizes, std::greater{}, &AxisResize::axis);
  Value result = input;
  for (const AxisResize &resize : resizes)
    result = resizeAxis(b, result, resize, method);
  return b.cast(result, typeOf(input));
}

std::vector<AxisResize> byScales(Node &node, Builder &b, const Shape &axes, Value scales) {
  require(sizesOf(scales) == Sizes{std::ssize(axes)}, "expected {} scales, got {}", axes.size(),
          sizesOf(scales).str());
  std::vector<AxisResize> resizes;
  for (auto [index, axis] : llvm::enumerate(axes)) {
    const Size from = nn::extentAlong(node.input(), axis);
    Value scale = compose::item(b, scales, 0, index);
    AxisResize &resize = resizes.emplace_back(axis, from);
    resize.to = node.sizes.settle(node.sizes.readOne(b.mul(scale, from)), /*least=*/1);
    if (const Interval range = node.sizes.rangeOf(scale); range.least == range.most)
      resize.scale = range.least;
    else
      resize.measuredScale = scale;
    require(resize.scale.value_or(1) > 0, "a scale must be positive, got {}",
            resize.scale.value_or(1));
  }
  return resizes;
}

std::vector<AxisResize> bySizes(Value input, const Shape &axes, const Sizes &sizes,
                                const std::string &policy) {
  require(sizes.size() == axes.size() && !axes.empty(), "expected {} sizes, got {}", axes.size(),
          sizes.size());
  std::vector<AxisResize> resizes;
  for (auto [axis, to] : llvm::zip(axes, sizes))
    resizes.push_back({axis, nn::extentAlong(input, axis), to});
  if (policy == "stretch")
    return resizes;
  for (AxisResize &resize : resizes)
    resize.scale =
        resize.from == resize.to ? 1 : static_cast<double>(resize.to.fixed()) / resize.from.fixed();
  auto [lowest, highest] = std::ranges::minmax(resizes, {}, &AxisResize::scale);
  for (AxisResize &resize : resizes) {
    resize.scale = policy == "not_larger" ? lowest.scale : highest.scale;
    resize.to = convert<int64_t>(*resize.scale * resize.from.fixed() + 0.5);
  }
  return resizes;
}

/// Upsample, and Resize in opset 10.
Value upsample(Node &node, Builder &b) {
  const std::vector<float> listed = node.reals("scales");
  Value scales = node.has("scales")
                     ? b.constant(Array::of(ElementType::F32, {std::ssize(listed)}, listed))
                     : node.input(1);
  Method method{node.choice("mode", {"nearest", "linear", "bilinear"})};
  Value result = node.input();
  const std::vector<AxisResize> resizes = byScales(node, b, rowMajorOrder(rankOf(result)), scales);
  for (const AxisResize &resize : llvm::reverse(resizes)) {
    // The standard is silent on shrinking, where ONNX Runtime rounds up.
    method.rounding = resize.scale.value_or(1) < 1 ? "ceil" : "floor";
    result = resizeAxis(b, result, resize, method);
  }
  return b.cast(result, typeOf(node.input()));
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
  Sizes sizes = node.sizesFrom(3, "", /*least=*/1).value_or(Sizes());
  std::vector<AxisResize> resizes =
      sizes.empty() ? byScales(node, b, axes, node.input(2)) : bySizes(input, axes, sizes, policy);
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
