// Operators that read or write images at computed places.

#include "compiler/import/Resize.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/LayerOperators.h"

namespace nncc::onnx {

using enum Function;
using compose::Tap;
using nn::extentAlong;
using nn::sizeAlong;

/// Sums over every choice of one tap for each spatial axis. `images` have their channels last,
/// `chosen` indexes their leading axes, and what lies beyond the edges counts as zero.
static Value sample(Builder &b, Value images, SmallVector<Value> chosen,
                    ArrayRef<SmallVector<Tap>> taps) {
  if (taps.empty())
    return compose::gatherPoints(b, images, chosen);
  const Size last = extentAlong(images, chosen.size()) - 1;
  Value sum;
  chosen.emplace_back();
  for (auto [position, weight] : taps.front()) {
    Value inside = b.map(Clip, {position, 0, last});
    chosen.back() = inside;
    Value share = b.select(b.map(Equal, {position, inside}), weight, 0);
    Value term =
        b.mul(sample(b, images, chosen, taps.drop_front()), compose::unsqueeze(b, share, {-1}));
    sum = sum ? b.add(sum, term) : term;
  }
  return sum;
}

static Value reflect(Builder &b, Value x, const Builder::Operand &low, const Size &span) {
  const Size period = max(2 * span, 1);
  Value phase = b.map(Mod, {b.sub(x, low), period});
  return b.add(b.map(Min, {phase, b.sub(period, phase)}), low);
}

static Value sampleGrid(Node &node, Builder &b) {
  const Value images = node.input(0), grid = node.input(1);
  const int64_t axes = rankOf(images) - 2;
  require(axes > 0 && rankOf(grid) == axes + 2 && extentAlong(grid, -1) == axes,
          "a {} grid does not suit {} images", sizesOf(grid).str(), sizesOf(images).str());
  const std::string mode =
                        node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"}),
                    padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool alignsCorners = node.flag("align_corners");
  SmallVector<SmallVector<Tap>> taps;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Size size = extentAlong(images, axis + 2), span = size - alignsCorners;
    const double edge = alignsCorners ? 0 : -0.5;
    // The grid lists the last axis first.
    Value x =
        b.add(b.mul(b.mul(b.add(compose::item(b, grid, -1, axes - 1 - axis), 1), 0.5), span), edge);
    taps.push_back(mode == "nearest" ? SmallVector{Tap{b.map(RoundEven, x), b.scalar(1)}}
                                     : compose::tapsAround(b, x,
                                                           {mode.ends_with("cubic")
                                                                ? compose::Interpolation::Cubic
                                                                : compose::Interpolation::Linear}));
    for (Tap &tap : taps.back()) {
      if (padding == "reflection")
        tap.position = reflect(b, tap.position, edge, span);
      if (padding != "zeros")
        tap.position = b.map(Clip, {tap.position, 0, size - 1});
    }
  }
  Value numbers = b.alongAxis(b.iota(extentAlong(images, 0)), 0, axes + 1);
  Value channelsLast = compose::moveAxis(b, b.cast(images, ElementType::F32), 1, -1);
  return b.cast(compose::moveAxis(b, sample(b, channelsLast, {numbers}, taps), -1, 1),
                typeOf(images));
}

/// Kernel positions x results: where along one spatial axis each window reads, as int64s. There is
/// an axis for the kernel, and then one for each spatial axis.
static Value windowPositions(Builder &b, const Shape &kernel, const compose::Sliding &sliding,
                             const Sizes &results, size_t axis) {
  const int64_t rank = std::ssize(kernel) + 1;
  Value within = b.map(
      Mod, {b.div(b.iota(elementCount(kernel)), Size(elementCount(Dims(kernel).subspan(axis + 1)))),
            Size(kernel[axis])});
  Value starts =
      b.sub(b.mul(b.iota(results[axis]), Size(sliding.strides[axis])), sliding.pads[axis]);
  return b.add(b.alongAxis(b.mul(within, Size(sliding.dilations[axis])), 0, rank),
               b.alongAxis(starts, axis + 1, rank));
}

static Value convolveDeformably(Node &node, Builder &b) {
  const Value images = node.input(0), weight = node.input(1), offsets = node.input(2);
  const Shape kernel = readKernel(node, weight);
  const compose::Sliding sliding = readSliding(node, images, kernel);
  const int64_t axes = std::ssize(kernel), taps = elementCount(kernel),
                channels = sizeAlong(images, 1), sets = node.integer("offset_group", 1);
  require(sets > 0 && channels % sets == 0 && rankOf(offsets) == axes + 2,
          "the offsets do not suit {} channels", channels);
  const Size batch = extentAlong(images, 0);
  const Sizes results = sizesOf(offsets).from(2);
  auto shaped = [&](Value x, Sizes leading, const Sizes &spatial) {
    llvm::append_range(leading, spatial);
    return b.reshape(x, leading);
  };

  SmallVector<SmallVector<Tap>> around;
  for (int64_t axis = 0; axis < axes; ++axis) {
    Value shift = compose::item(b, shaped(offsets, {batch, sets, taps, axes}, results), 3, axis);
    Value regular = b.cast(windowPositions(b, kernel, sliding, results, axis), ElementType::F32);
    around.push_back(compose::tapsAround(b, b.add(regular, shift), {}));
  }
  Value inSets = compose::moveAxis(
      b, shaped(images, {batch, sets, channels / sets}, sizesOf(images).from(2)), 2, -1);
  Value patches = sample(
      b, inSets, {b.alongAxis(b.iota(batch), 0, axes + 3), b.alongAxis(b.iota(sets), 1, axes + 3)},
      around);
  patches = compose::moveAxis(b, patches, -1, 2);
  if (Value mask = node.optionalInput(4))
    patches = b.mul(patches, shaped(mask, {batch, sets, 1, taps}, results));

  const Sizes point(axes, 1);
  return compose::convolution(
      b, shaped(patches, {batch, channels * taps}, results),
      shaped(weight, {sizeAlong(weight, 0), sizeAlong(weight, 1) * taps}, point),
      node.optionalInput(3), {point.fixed(), point.fixed(), Sizes(2 * axes)},
      node.integer("group", 1));
}

/// Each window's positions among the elements of one image of that size, and whether they lie in
/// it.
static std::pair<Value, Value> placesInImage(Builder &b, const Sizes &image, const Shape &kernel,
                                             const compose::Sliding &sliding, const Sizes &results,
                                             bool isColumnMajor = false) {
  Value places = b.valueOf(0), isInside = b.scalar(1, ElementType::Bool);
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    Value position = windowPositions(b, kernel, sliding, results, axis),
          inside = b.map(Clip, {position, 0, image[axis] - 1});
    places = b.add(
        places,
        b.mul(inside, (isColumnMajor ? image.part(0, axis) : image.from(axis + 1)).product()));
    isInside = b.map(Min, {isInside, b.map(Equal, {position, inside})});
  }
  return {places, isInside};
}

static Value foldColumns(Node &node, Builder &b) {
  const Sizes image = node.sizesFrom(1).value_or(Sizes());
  const Shape kernel = node.listFrom(2, "").value_or(Shape());
  const size_t axes = kernel.size();
  require(image.size() == axes && axes > 0 && rankOf(node.input()) == 3,
          "expected columns with 3 axes, and two shapes of one rank");
  const compose::Sliding sliding{node.perAxis("strides", axes, 1),
                                 node.perAxis("dilations", axes, 1),
                                 node.perAxis("pads", 2 * axes, 0)};
  Sizes windows;
  for (size_t axis = 0; axis < axes; ++axis)
    windows.push_back(floorDiv(image[axis] + sliding.pads[axis] + sliding.pads[axes + axis] -
                                   checkedMul(kernel[axis] - 1, sliding.dilations[axis]) - 1,
                               sliding.strides[axis]) +
                      1);
  auto [places, isInside] = placesInImage(b, image, kernel, sliding, windows);
  Sizes shape = {extentAlong(node.input(), 0),
                 floorDiv(extentAlong(node.input(), 1), elementCount(kernel))};
  Value columns = b.reshape(node.input(), {shape.product(), sizesOf(places).product()});
  Value shares = b.transpose(b.select(compose::ravel(b, isInside), columns, 0), {1, 0});
  Value sums = compose::scatterPoints(
      b, b.full({image.product(), shape.product()}, 0, typeOf(columns)), places, shares, Add);
  llvm::append_range(shape, image);
  return b.reshape(b.transpose(sums, {1, 0}), shape);
}

Value placesOfMaxima(Builder &b, Value input, const compose::Pooling &pooling, bool isColumnMajor) {
  const Sizes image = sizesOf(input).from(2), shape = sizesOf(compose::maxPool(b, input, pooling));
  auto placesIn = [&](bool byColumns) {
    return placesInImage(b, image, pooling.kernel, pooling.sliding, shape.from(2), byColumns);
  };
  auto [places, isInside] = placesIn(false);
  Value windows =
      compose::gather(b, compose::flatten(b, b.cast(input, ElementType::F32), 2), places, 1);
  Value best =
      compose::topK(b, b.select(isInside, windows, -INFINITY), 1, 1, /*smallest=*/false).second;
  Value isBest = b.map(Equal, {best, compose::positionsAlong(b, windows, 1)});
  Value within =
      b.reduce(Add, b.select(isBest, isColumnMajor ? placesIn(true).first : places, 0), {1});
  return b.reshape(b.add(within, b.mul(compose::positionsAlong(b, within, 0), image.product())),
                   shape);
}

static Value unpool(Node &node, Builder &b) {
  const Shape kernel = node.integers("kernel_shape");
  const compose::Sliding sliding = readSliding(node, node.input(), kernel);
  Sizes shape = sizesOf(node.input());
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    shape[axis + 2] = (shape[axis + 2] - 1) * sliding.strides[axis] + kernel[axis] -
                      sliding.pads[axis] - sliding.pads[kernel.size() + axis];
  // The standard and ONNX Runtime disagree on what the indices would count in.
  require(node.sizesFrom(2).value_or(shape) == shape,
          "output_shape must be the {} that the windows give", shape.str());
  Value zeros = b.full({shape.product()}, 0, typeOf(node.input()));
  return b.reshape(compose::scatterPoints(b, zeros, node.input(1), node.input(), Identity), shape);
}

void addSamplingOperators(OperatorTable &table) {
  table.add("GridSample", sampleGrid);
  table.add("DeformConv", convolveDeformably);
  table.add("Col2Im", foldColumns);
  table.add("MaxUnpool", unpool, "No output_shape other than the one that the windows give");
}

} // namespace nncc::onnx
