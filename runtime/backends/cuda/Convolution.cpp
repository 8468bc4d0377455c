#include "runtime/backends/cuda/Convolution.h"

#include <utility>

namespace nncc::cuda {

using enum ConvolutionProblem::Result;

bool isProduct(const Geometry &window, const Operand &input, const Operand &output) {
  return window.taps() == 1 && window.inputs == window.outputs &&
         window.pads == Geometry::Triple{} && window.strides == Geometry::Triple{1, 1, 1} &&
         input.layout.elements() > 0 && input.layout.isChannelsLast() &&
         output.layout.isChannelsLast();
}

Operand pixelsOf(const Operand &image) {
  const int64_t channels = image.layout.shape[1];
  Layout matrix =
      Layout::rowMajor(image.layout.type, Shape{image.layout.elements() / channels, channels});
  matrix.offset = image.layout.offset;
  return image.with(matrix);
}

bool takesChannelsLast(const Operand &first, const Operand &second) {
  for (const Layout &image : {first.layout, second.layout})
    if (image.isChannelsLast() != image.isRowMajor())
      return image.isChannelsLast();
  return true;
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

namespace {

/// An input with its padding written out, as far as the windows or the input itself reach.
struct Padded {
  /// Afterwards `window` has no padding.
  Padded(Recipe &recipe, Geometry &window, const Operand &input, ElementType type, Dims order) {
    Shape shape = input.layout.shape;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t covered = (window.outputs[axis] - 1) * window.strides[axis] +
                              (window.kernel[axis] - 1) * window.dilations[axis] + 1;
      shape[axis + 2] = std::clamp(window.pads[axis] + window.inputs[axis], covered,
                                   covered + window.strides[axis] - 1);
    }
    whole = recipe.temporary(type, shape, order);
    inside = whole;
    reached = input;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t before = std::exchange(window.pads[axis], 0),
                    size = std::clamp<int64_t>(shape[axis + 2] - before, 0, window.inputs[axis]);
      inside = inside.sliced(axis + 2, before, size);
      reached = reached.sliced(axis + 2, 0, size);
      window.inputs[axis] = shape[axis + 2];
    }
  }

  /// `inside` is the part of `whole` that holds `reached` of the input.
  Operand whole, inside, reached;
};

} // namespace

Shape Convolution::order() const {
  return problem.isChannelsLast ? channelsLastOrder(5) : rowMajorOrder(5);
}

std::optional<Convolution> Convolution::of(Recipe &recipe, ConvolutionProblem::Result result,
                                           const Window &window, Operand input, Operand output,
                                           int64_t groups, bool isChannelsLast) {
  // cuDNN counts elements in 32 bits, and padding may add some.
  constexpr int64_t mostElementsEach = int64_t{1} << 30;
  const int64_t batch = input.layout.shape[0];
  if (input.layout.elements() == 0 || output.layout.elements() == 0 ||
      std::max(input.layout.elements(), output.layout.elements()) / batch >= mostElementsEach)
    return std::nullopt;

  const ElementType type = factorTypeFor(recipe.precision);
  Convolution convolution;
  convolution.problem = {.result = result,
                         .window = geometryOf(window, input, output),
                         .batch = batch,
                         .channels = input.layout.shape[1],
                         .filters = output.layout.shape[1],
                         .groups = groups,
                         .type = type,
                         .isChannelsLast = isChannelsLast};
  const Shape order = convolution.order();
  auto stage = [&](const Operand &image, bool isWritten) {
    if (!isWritten)
      return arranged(recipe, image, type, order);
    const bool suits = image.layout.type == type && image.layout.isDense(order);
    convolution.sums = suits ? image : recipe.temporary(type, image.layout.shape, order);
    return convolution.sums;
  };

  if (isSymmetric(convolution.problem.window)) {
    convolution.input = stage(input, result == Input);
  } else {
    const Padded padded(recipe, convolution.problem.window, input, type, order);
    convolution.input = padded.whole;
    if (result != Input) {
      Program zero;
      zero.append(Function::Identity, {zero.addLiteral(0)});
      addMap(recipe, zero, padded.whole, {});
      addCopy(recipe, padded.inside, padded.reached);
    } else if (padded.inside.layout.shape == input.layout.shape) {
      convolution.sums = padded.inside;
    } else {
      return std::nullopt;
    }
  }
  convolution.output = stage(output, result == Output);
  return convolution;
}

// The rule for the workspace in which cuDNN's best engines run. `tools/dev gpu-check` holds it
// against the engines that cuDNN offers for several GPUs.

static int64_t mostWorkspace(bool isTraining) { return isTraining ? 256'000'000 : 64'000'000; }

static int64_t imageWorkspaceFor(const ConvolutionProblem &problem) {
  // In float32, engines transpose the images or round them to TF32, unless they go forwards or
  // backwards with the channels first.
  const bool copiesImages =
      problem.type == ElementType::F32 && (problem.isChannelsLast || problem.result == Weight);
  auto copyOf = [&](int64_t channels, const Geometry::Triple &sizes) -> int64_t {
    // Tensor cores take whole vectors of channels.
    const int64_t size = sizeOf(problem.type),
                  lanes = problem.isChannelsLast ? widestAccess / size : 1,
                  padded = ceilDiv(channels / problem.groups, lanes) * lanes * problem.groups;
    if (!copiesImages && padded == channels)
      return 0;
    return problem.batch * padded * elementCount(sizes) * size * 9 / 8;
  };
  return copyOf(problem.channels, problem.window.inputs) +
         copyOf(problem.filters, problem.window.outputs);
}

/// For the parts of sums that are shared out, because the results alone would not fill a GPU.
static int64_t partsWorkspaceFor(const ConvolutionProblem &problem, int64_t weightBytes) {
  const int64_t inputs = problem.batch * problem.channels * elementCount(problem.window.inputs),
                outputs = problem.batch * problem.filters * elementCount(problem.window.outputs);
  constexpr int64_t partsOfGradient = 8, mostForGradient = 32 << 20, mostForImage = 12 << 20;
  // In float32 the images' copies leave room enough.
  if (problem.type == ElementType::F32)
    return problem.result == Weight ? std::min(partsOfGradient * weightBytes, mostForGradient) : 0;
  if (problem.result == Weight)
    return std::min(
        std::max(partsOfGradient * weightBytes, (inputs + outputs) * sizeOf(problem.type)),
        mostForGradient);
  return std::min((problem.result == Output ? outputs : inputs) * sizeOf(ElementType::F32),
                  mostForImage);
}

static int64_t otherWorkspaceFor(const ConvolutionProblem &problem, bool isTraining) {
  // Some engines keep a table with an entry for each pixel.
  const int64_t forTables = (256 << 10) + sizeof(int64_t) * elementCount(problem.window.inputs);
  // Winograd's method has 25 values for 9 taps.
  const int64_t taps = problem.window.taps(),
                bytes = problem.filters * problem.channels / problem.groups * taps * sizeof(float),
                forCopies = (taps == 9 ? 3 : 2) * bytes;
  return std::min(forTables + std::max(forCopies, partsWorkspaceFor(problem, bytes)),
                  mostWorkspace(isTraining) * 3 / 4);
}

bool Convolution::isCountable(int64_t samples) const {
  const int64_t largest = std::max(input.layout.elements(), output.layout.elements());
  return std::in_range<int32_t>(largest / problem.batch * samples);
}

int64_t Convolution::samplesEach(bool isTraining) const {
  ConvolutionProblem part = problem;
  auto suits = [&] {
    return problem.batch % part.batch == 0 && isCountable(part.batch) &&
           imageWorkspaceFor(part) <=
               mostWorkspace(isTraining) - otherWorkspaceFor(part, isTraining);
  };
  while (part.batch > 1 && !suits())
    --part.batch;
  return part.batch;
}

std::vector<Recipe::Operands> Convolution::callsOn(int64_t samples, const Operand &weight,
                                                   const Fused &fused) const {
  std::vector<Recipe::Operands> calls;
  for (int64_t first = 0; first < problem.batch; first += samples) {
    const Operand x = input.sliced(0, first, samples), y = output.sliced(0, first, samples);
    Recipe::Operands &call = calls.emplace_back();
    switch (problem.result) {
    case Output:
      call = {x, weight, y};
      break;
    case Input:
      call = {weight, y, x};
      break;
    case Weight:
      call = {x, y, weight};
      break;
    }
    if (fused.fusion.addsResidual)
      call.residual = fused.residual.sliced(0, first, samples);
    if (fused.fusion.addsBias)
      call.bias = fused.bias;
  }
  return calls;
}

bool Convolution::run(Recipe &recipe, const Operand &weight, bool isTraining, const Fused &fused,
                      const Recipe::Around &around) const {
  ConvolutionProblem whole = problem;
  whole.fusion = fused.fusion;
  ConvolutionProblem part = whole;
  part.batch = samplesEach(isTraining);
  const int64_t workspace = std::min(imageWorkspaceFor(part) + otherWorkspaceFor(part, isTraining),
                                     mostWorkspace(isTraining));
  // Newer GPUs often need less than the rule allows for.
  if (part.batch < whole.batch && isCountable(whole.batch) &&
      recipe.suitsBestEngine(whole, callsOn(whole.batch, weight, fused), workspace))
    part = whole;
  return recipe.callLibrary(part, callsOn(part.batch, weight, fused), workspace, around);
}

} // namespace nncc::cuda
