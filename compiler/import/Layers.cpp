#include "compiler/import/Layers.h"

#include "compiler/import/Resize.h"

namespace nncc::compose {

using enum Function;

static SmallVector<mlir::NamedAttribute> windowAttributes(Builder &b, const Sliding &sliding) {
  return {b.attribute("strides", sliding.strides),
          b.attribute("dilations", sliding.dilations),
          {"pads", toAttribute(b.ops.getContext(), sliding.pads)}};
}

Value convolution(Builder &b, Value input, Value weight, Value bias, const Sliding &sliding,
                  int64_t groups) {
  auto attributes = windowAttributes(b, sliding);
  attributes.push_back(b.attribute("groups", groups));
  return b.kernel<nn::ConvOp>({input, weight, bias ? bias : b.full({nn::sizeAlong(weight, 0)}, 0)},
                              attributes);
}

/// Puts `dilation - 1` zeros between the elements along `axis`.
static Value dilate(Builder &b, Value weight, int64_t axis, int64_t dilation) {
  Shape shape = shapeOf(weight), split = shape;
  split.insert(split.begin() + axis + 1, 1);
  Value column = b.reshape(weight, split);
  split[axis + 1] = dilation - 1;
  shape[axis] = checkedMul(shape[axis], dilation);
  Value spread = b.reshape(b.concat({column, b.full(split, 0)}, axis + 1), shape);
  return b.slice(spread, axis, 0, shape[axis] - dilation + 1);
}

Value transposedConvolution(Builder &b, Value input, Value weight, Value bias, Sliding sliding,
                            const Shape &outputPadding, int64_t groups) {
  Shape shape = shapeOf(weight);
  require(shape.size() == sliding.dilations.size() + 2 && groups > 0 && shape[0] % groups == 0,
          "a {} weight does not suit {} spatial axes and {} groups", formatShape(shape),
          sliding.dilations.size(), groups);
  Value grouped = b.reshape(
      weight, {groups, shape[0] / groups, shape[1], elementCount(Dims(shape).subspan(2))});
  std::tie(shape[0], shape[1]) = std::pair(shape[1] * groups, shape[0] / groups);
  weight = b.reshape(b.transpose(grouped, {0, 2, 1, 3}), shape);

  // oneDNN has no fast kernel for strides and dilations together.
  if (llvm::any_of(sliding.strides, [](int64_t stride) { return stride > 1; }))
    for (auto [axis, dilation] : llvm::enumerate(sliding.dilations))
      if (dilation > 1)
        weight = dilate(b, weight, axis + 2, std::exchange(dilation, 1));

  auto attributes = windowAttributes(b, sliding);
  attributes.append({b.attribute("groups", groups), b.attribute("output_padding", outputPadding)});
  return b.kernel<nn::ConvTransposeOp>({input, weight, bias ? bias : b.full({shape[0]}, 0)},
                                       attributes);
}

static Sizes padsWithOverhang(const Pooling &pooling) {
  Sizes pads = pooling.sliding.pads;
  for (auto [pad, overhang] : llvm::zip(llvm::reverse(pads), llvm::reverse(pooling.overhang)))
    pad += overhang;
  return pads;
}

static SmallVector<mlir::NamedAttribute> poolAttributes(Builder &b, const Pooling &pooling) {
  auto attributes = windowAttributes(
      b, {pooling.sliding.strides, pooling.sliding.dilations, padsWithOverhang(pooling)});
  attributes.push_back(b.attribute("kernel", pooling.kernel));
  return attributes;
}

/// The result if rounding up leaves some axis with no window, which the kernels refuse. Else null.
static Value emptyResultOf(Builder &b, Value input, const Pooling &pooling) {
  const auto &[kernel, sliding, overhang, roundsUp] = pooling;
  const Sizes pads = padsWithOverhang(pooling);
  Sizes shape = sizesOf(input);
  if (shape.size() != kernel.size() + 2 || !roundsUp)
    return nullptr;
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    shape[axis + 2] = floorDiv(shape[axis + 2] + pads[axis] + pads[kernel.size() + axis] -
                                   Size(kernel[axis] - 1) * sliding.dilations[axis] - 1,
                               sliding.strides[axis]) +
                      1;
  return llvm::is_contained(shape.from(2), 0) ? b.full(shape, 0, typeOf(input)) : nullptr;
}

Value maxPool(Builder &b, Value input, const Pooling &pooling) {
  if (Value empty = emptyResultOf(b, input, pooling))
    return empty;
  return b.kernel<nn::MaxPoolOp>(input, poolAttributes(b, pooling));
}

static Value averageCounting(Builder &b, Value input, const Pooling &pooling,
                             const Sizes &countedPads) {
  if (Value empty = emptyResultOf(b, input, pooling))
    return empty;
  auto attributes = poolAttributes(b, pooling);
  attributes.emplace_back("counted_pads", toAttribute(b.ops.getContext(), countedPads));
  return b.kernel<nn::AvgPoolOp>(input, attributes);
}

Value averagePool(Builder &b, Value input, const Pooling &pooling, bool countPadding) {
  const Sizes &pads = pooling.sliding.pads;
  return averageCounting(b, input, pooling, countPadding ? pads : Sizes(pads.size()));
}

Value sumPool(Builder &b, Value input, const Pooling &pooling) {
  return b.mul(averageCounting(b, input, pooling, padsWithOverhang(pooling)),
               static_cast<double>(elementCount(pooling.kernel)));
}

Value adaptiveAveragePool(Builder &b, Value input, const Shape &sizes) {
  require(rankOf(input) == std::ssize(sizes) + 2, "expected an input with {} spatial axes, got {}",
          sizes.size(), sizesOf(input).str());
  if (elementCount(sizes) == 1)
    return b.mean(input, nn::axesFrom(2, rankOf(input)));
  for (int64_t axis = 2; axis < rankOf(input); ++axis) {
    int64_t from = nn::sizeAlong(input, axis), to = sizes[axis - 2];
    require(from > 0 && to > 0, "cannot pool {} elements into {}", from, to);
    Taps taps(to);
    for (int64_t result = 0; result < to; ++result) {
      int64_t begin = result * from / to, end = ceilDiv((result + 1) * from, to);
      for (int64_t source = begin; source < end; ++source)
        taps[result][source] = 1.0 / (end - begin);
    }
    input = resample(b, input, axis, taps);
  }
  return input;
}

int64_t checkStatistics(Value input, ValueRange statistics, int64_t axis) {
  for (Value statistic : statistics)
    require(shapeOf(statistic) == Shape{nn::sizeAlong(input, axis)},
            "expected one statistic for each of the {} channels, got {}",
            nn::sizeAlong(input, axis), formatShape(shapeOf(statistic)));
  return nn::resolveAxis(axis, rankOf(input));
}

Value batchNorm(Builder &b, Value input, Value scale, Value bias, Value mean, Value variance,
                int64_t axis, float epsilon) {
  axis = checkStatistics(input, {scale, bias, mean, variance}, axis);
  return b.ops.create<nn::BatchNormOp>(b.location, input.getType(), input, scale, bias, mean,
                                       variance, axis, llvm::APFloat(epsilon));
}

Value groupNorm(Builder &b, Value input, int64_t groups, float epsilon) {
  int64_t channels = nn::sizeAlong(input, 1);
  require(groups > 0 && channels % groups == 0,
          "the group count must divide the {} channels, got {}", channels, groups);
  Sizes split = sizesOf(input);
  split[1] = channels / groups;
  split.insert(split.begin() + 1, groups);
  return b.reshape(b.normalize(b.reshape(input, split), nn::axesFrom(2, split.size()), epsilon),
                   sizesOf(input));
}

Value scaleAndShift(Builder &b, Value input, Value scale, Value bias, int64_t axis) {
  for (Value vector : {scale, bias})
    require(shapeOf(vector) == Shape{nn::sizeAlong(input, axis)},
            "expected {} scales and biases, got {}", nn::sizeAlong(input, axis),
            formatShape(shapeOf(vector)));
  Value scaled = b.mul(input, b.alongAxis(scale, axis, rankOf(input)));
  return b.add(scaled, b.alongAxis(bias, axis, rankOf(input)));
}

Value localResponseNorm(Builder &b, Value input, int64_t size, float alpha, float beta,
                        float bias) {
  int64_t channels = nn::sizeAlong(input, 1);
  require(size > 0 && size <= 2 * channels + 1024, "the window cannot have size {}", size);
  auto zeros = [&](int64_t count) {
    Sizes shape = sizesOf(input);
    shape[1] = count;
    return b.full(shape, 0);
  };
  Value squares = b.concat({zeros((size - 1) / 2), b.mul(input, input), zeros(size / 2)}, 1);
  Value sum = b.slice(squares, 1, 0, channels);
  for (int64_t shift = 1; shift < size; ++shift)
    sum = b.add(sum, b.slice(squares, 1, shift, channels));
  Value base = b.add(b.mul(sum, alpha / size), bias);
  // The usual exponent needs only square roots.
  if (beta == 0.75f)
    return b.div(input, b.map(Sqrt, b.mul(base, b.map(Sqrt, base))));
  return b.mul(input, b.map(Pow, {base, -beta}));
}

Value selu(Builder &b, Value input, float alpha, float gamma) {
  return b.mul(b.map(Elu, {input, alpha}), gamma);
}

Value softsign(Builder &b, Value input) { return b.div(input, b.add(b.map(Abs, input), 1)); }

Value roiAlign(Builder &b, Value images, Value boxes, Value imageNumbers, const RoiAlign &options) {
  auto op = b.kernel<nn::RoiAlignOp>({images, boxes, b.cast(imageNumbers, ElementType::I64)},
                                     {b.attribute("bins", options.bins),
                                      b.attribute("scale", options.scale),
                                      b.attribute("samples", options.samples)});
  op.setAligned(options.isAligned);
  op.setLargest(options.takesLargest);
  return op;
}

} // namespace nncc::compose
