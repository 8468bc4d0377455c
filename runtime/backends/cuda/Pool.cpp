// Windows in the device's terms, and pooling.

#include "runtime/kernels/Pool.h"
#include "runtime/backends/cuda/Cuda.h"
#include "runtime/backends/cuda/specialize/Specialize.h"

namespace nncc::cuda {

/// The values of the last axes, with `filler` for those that are missing.
static Geometry::Triple tripleOf(Dims values, int64_t filler) {
  Geometry::Triple triple = {filler, filler, filler};
  std::ranges::copy(values, triple.end() - values.size());
  return triple;
}

Operand asVolumes(Operand images) {
  Layout &layout = images.layout;
  size_t missing = 5 - layout.rank();
  layout.shape.insert(layout.shape.begin() + 2, missing, 1);
  layout.strides.insert(layout.strides.begin() + 2, missing, 0);
  return images;
}

Geometry geometryOf(const Window &window, const Operand &inputs, const Operand &outputs) {
  return {tripleOf(Dims(inputs.layout.shape).subspan(2), 1),
          tripleOf(Dims(outputs.layout.shape).subspan(2), 1),
          tripleOf(window.kernel, 1),
          tripleOf(window.strides, 1),
          tripleOf(window.dilations, 1),
          tripleOf(window.padsBefore, 0)};
}

static Pooling poolingOf(const Call &call, const nncc::Pooling &described, const Operand &inputs,
                         const Operand &outputs) {
  size_t rank = described.window.rank();
  Shape counted = described.isAverage ? call.integers("counted_pads") : Shape(2 * rank);
  return {geometryOf(described.window, inputs, outputs), tripleOf(Dims(counted).first(rank), 0),
          tripleOf(Dims(counted).last(rank), 0), inputs.layout.shape[1], described.isAverage};
}

/// Whether some window is all padding.
static bool hasEmptyWindows(const nncc::Pooling &described, Dims outputShape) {
  for (size_t axis = 0; axis < described.window.rank(); ++axis)
    for (int64_t position = 0; position < outputShape[axis + 2]; ++position) {
      auto [first, end] =
          described.window.tapsWithin(axis, position, 0, described.input.shape[axis + 2]);
      if (first >= end)
        return true;
    }
  return false;
}

void planPool(Recipe &recipe, const Call &call) {
  const nncc::Pooling described(call);
  const Operand input = asVolumes(inputOf(call, 0)), output = asVolumes(outputOf(call)),
                taps = call.outputs.size() > 1 ? asVolumes(outputOf(call, 1)) : Operand();
  const PoolWork work{{output.tensor(), input.tensor(), taps.tensor()},
                      poolingOf(call, described, input, output),
                      described.inputZero,
                      described.outputScale,
                      described.outputZero};
  recipe.specialize(
      [&] {
        if (canSpecialize(output.layout) && !hasEmptyWindows(described, call.outputs[0].shape))
          specializePool(recipe, work, output, input, taps);
      },
      [&] { recipe.launch(work, output.layout.elements()); });
}

void planPoolGradient(Recipe &recipe, const Call &call) {
  const Operand gradient = asVolumes(inputOf(call, 0)), output = asVolumes(outputOf(call)),
                taps = call.inputs.size() > 1 ? asVolumes(inputOf(call, 1)) : Operand();
  const Pooling pooling = poolingOf(call, nncc::Pooling(call, call.outputs[0]), output, gradient);
  recipe.specialize(
      [&] { specializePoolGradient(recipe, pooling, output, gradient, taps); },
      [&] {
        recipe.launch(
            PoolGradientWork{{output.tensor(), gradient.tensor(), taps.tensor()}, pooling},
            output.layout.elements());
      });
}

} // namespace nncc::cuda
