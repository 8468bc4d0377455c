#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Linear.h"

namespace nncc {

using enum WeightGradient::Input;

Shape weightGradientOrder(size_t rank) {
  Shape order = rowMajorOrder(rank);
  std::swap(order[0], order[1]);
  std::ranges::rotate(order, order.begin() + 2);
  return order;
}

WeightGradient::WeightGradient(const Call &call)
    : groups(call.sizes("groups", 1, 1)[0]),
      window(Window::of(call, call.sizes("kernel", spatialRank(call), 1))) {
  const Shape &image = call.inputs[Image].shape, &gradient = call.inputs[Gradient].shape;
  if (gradient.size() != image.size() || gradient[0] != image[0])
    fail("a {} gradient does not suit a {} image", formatShape(gradient), formatShape(image));
  require(image[1] % groups == 0 && gradient[1] % groups == 0,
          "the group count must divide the {} input and {} output channels, got {}", image[1],
          gradient[1], groups);
  weightShape = {gradient[1], image[1] / groups};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    require(checkedMul(gradient[axis + 2], window.strides[axis]) < maxElements,
            "a window cannot have stride {}", window.strides[axis]);
    weightShape.push_back(window.kernel[axis]);
  }
}

static Contract checkWeightGradient(const Call &call) {
  for (const Layout &input : call.inputs)
    requireType(input, ElementType::F32, "tensor");
  const WeightGradient layer(call);
  const Shape &shape = layer.weightShape;
  bool isDepthwise = layer.groups > 1 && shape[1] == 1;
  double products =
      static_cast<double>(call.inputs[Gradient].elements()) * elementCount(Dims(shape).subspan(1));
  return {.results = {{ElementType::F32, shape}},
          .work = isDepthwise ? Work::DepthwiseProducts : Work::FloatProducts,
          .products = products};
}

static void runWeightGradient(const Call &call, const Buffers &buffers) {
  WeightGradient layer(call);
  const Shape &shape = layer.weightShape;
  const Layout &image = call.inputs[Image], &gradient = call.inputs[Gradient];
  Shape positions = gradient.shape;
  positions[1] = 1;
  forEachIndex(shape, [&](const Index &weight) {
    double sum = 0;
    forEachIndex(positions, [&](Index position) {
      Index source = position;
      position[1] = weight[0];
      source[1] = weight[0] / (shape[0] / layer.groups) * shape[1] + weight[1];
      for (size_t axis = 2; axis < image.rank(); ++axis) {
        source[axis] = layer.window.source(axis - 2, position[axis], weight[axis]);
        if (source[axis] < 0 || source[axis] >= image.shape[axis])
          return;
      }
      sum += static_cast<double>(buffers.input(Image)[image.offsetOf(source)]) *
             buffers.input(Gradient)[gradient.offsetOf(position)];
    });
    buffers.output()[call.outputs[0].offsetOf(weight)] = sum;
  });
}

constexpr Kernel kernels::convWeightGradient = {
    .name = "conv_weight_gradient",
    .minInputs = 2,
    .maxInputs = 2,
    .attributes = {"kernel", "strides", "dilations", "pads", "groups"},
    .check = checkWeightGradient,
    .reference = runWeightGradient,
};

} // namespace nncc
