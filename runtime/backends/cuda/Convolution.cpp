#include "runtime/backends/cuda/Convolution.h"

#include "runtime/kernels/Linear.h"

namespace nncc::cuda {

bool isProduct(const Geometry &window, const Operand &input, const Operand &output) {
  return window.taps() == 1 && window.inputs == window.outputs &&
         window.pads == Geometry::Triple{} && window.strides == Geometry::Triple{1, 1, 1} &&
         input.layout.elements() > 0 && input.layout.isChannelsLast() &&
         output.layout.isChannelsLast();
}

/// Whether padding both sides as the first is padded gives the window its number of positions.
static bool isSymmetric(const Geometry &window) {
  for (int axis = 0; axis < 3; ++axis) {
    int64_t room = window.inputs[axis] + 2 * window.pads[axis] -
                   (window.kernel[axis] - 1) * window.dilations[axis] - 1;
    if (room < 0 || room / window.strides[axis] + 1 != window.outputs[axis])
      return false;
  }
  return true;
}

static Operand channelsLast(Recipe &recipe, const Shape &shape) {
  return recipe.temporary(ElementType::F32, shape, channelsLastOrder(shape.size()));
}

/// A copy of exactly what the windows cover, after which they have no padding.
static Operand padded(Recipe &recipe, Sequence &staging, Geometry &window, Operand input) {
  Shape shape = input.layout.shape;
  for (int axis = 0; axis < 3; ++axis)
    shape[axis + 2] = (window.outputs[axis] - 1) * window.strides[axis] +
                      (window.kernel[axis] - 1) * window.dilations[axis] + 1;
  Operand copy = channelsLast(recipe, shape), inside = copy;
  Program zero;
  zero.append(Function::Identity, {zero.addLiteral(0)});
  addMap(staging, zero, copy, {});
  for (int axis = 0; axis < 3; ++axis) {
    int64_t before = std::exchange(window.pads[axis], 0),
            size = std::clamp<int64_t>(shape[axis + 2] - before, 0, window.inputs[axis]);
    inside = inside.sliced(axis + 2, before, size);
    input = input.sliced(axis + 2, 0, size);
    window.inputs[axis] = shape[axis + 2];
  }
  addCopy(staging, inside, input);
  return copy;
}

std::optional<Convolution> Convolution::of(Recipe &recipe, Sequence &staging,
                                           ConvolutionProblem::Result result, const Window &window,
                                           Operand input, Operand output, int64_t groups) {
  Geometry geometry = geometryOf(window, input, output);
  // cuDNN counts elements in 32 bits, and padding may add some.
  constexpr int64_t mostBytesEach = int64_t{1} << 32;
  if (input.layout.elements() == 0 || output.layout.elements() == 0 ||
      std::max(bytesEach(input), bytesEach(output)) >= mostBytesEach)
    return std::nullopt;
  if (result == ConvolutionProblem::Input
          ? !isSymmetric(geometry) || !input.layout.isChannelsLast()
          : result == ConvolutionProblem::Output && !output.layout.isChannelsLast())
    return std::nullopt;
  if (!isSymmetric(geometry))
    input = padded(recipe, staging, geometry, input);
  for (Operand *images : {&input, &output})
    if (!images->layout.isChannelsLast()) {
      Operand copy = channelsLast(recipe, images->layout.shape);
      addCopy(staging, copy, std::exchange(*images, copy));
    }
  const Shape &shape = input.layout.shape;
  return Convolution{
      {result, geometry, shape[0], shape[1], output.layout.shape[1], groups}, input, output, {}};
}

void Convolution::reserve(Recipe &recipe, bool isTraining) {
  const int64_t most = isTraining ? 256'000'000 : 64'000'000;
  int64_t weightBytes =
      problem.filters * problem.channels / problem.groups * problem.window.taps() * sizeof(float);
  auto wanted = [&](int64_t samples) {
    constexpr int64_t forTables = 1 << 20;
    return samples * (bytesEach(input) + bytesEach(output)) * 9 / 8 + 2 * weightBytes + forTables;
  };
  int64_t all = problem.batch, &samples = problem.batch;
  while (samples > 1 && (all % samples != 0 || wanted(samples) > most))
    --samples;
  attempt = recipe.library(problem, std::min(wanted(samples), most));
  recipe.name = "cudnn";
}

void planWeightGradient(Recipe &recipe, const Call &call) {
  WeightGradient described(call);
  Operand image = asVolumes(inputOf(call, 0)), gradient = asVolumes(inputOf(call, 1));
  const Shape &shape = described.weightShape;
  Operand sums = recipe.temporary(ElementType::F32, shape, channelsLastOrder(shape.size()));
  Geometry window = geometryOf(described.window, image, gradient);
  Sequence staging, own;
  own.launch(
      WeightGradientWork{
          {sums.with(*sums.layout.reshaped(Shape{shape[0], shape[1], window.taps()})).tensor(),
           image.tensor(), gradient.tensor()},
          window,
          shape[0],
          shape[0] / described.groups,
          shape[1],
          gradient.layout.elements() / shape[0]},
      sums.layout.elements());
  if (described.groups == 1 && isProduct(window, image, gradient)) {
    MatmulProblem problem{
        1,          shape[0],  shape[1], gradient.layout.elements() / shape[0], {shape[0], 0, true},
        {shape[1]}, {shape[1]}};
    recipe.name = "cublaslt";
    recipe.add(
        [=, attempt = recipe.library(problem, workspaceFor(problem))](const Buffers &buffers) {
          if (!attempt(buffers, {gradient.address(buffers), image.address(buffers),
                                 sums.address(buffers), nullptr}))
            own(buffers);
        });
    return addCopy(recipe, outputOf(call), sums);
  }
  std::optional<Convolution> convolution =
      Convolution::of(recipe, staging, ConvolutionProblem::Weight, described.window, image,
                      gradient, described.groups);
  if (convolution)
    convolution->reserve(recipe, /*isTraining=*/true);
  recipe.add([=](const Buffers &buffers) {
    staging(buffers);
    std::byte *total = sums.address(buffers), *earlier = nullptr;
    if (!convolution || !convolution->forEachCall(buffers, [&](void *x, void *dy) {
          return convolution->attempt(buffers,
                                      {x, dy, total, nullptr, std::exchange(earlier, total)});
        }))
      own(buffers);
  });
  addCopy(recipe, outputOf(call), sums);
}

} // namespace nncc::cuda
