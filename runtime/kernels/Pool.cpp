#include "runtime/kernels/Pool.h"

#include "runtime/core/Function.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

Pooling::Pooling(const Call &call, Layout input)
    : input(std::move(input)), window(Window::of(call, call.sizes("kernel", spatialRank(call), 1))),
      isAverage(call.kernel == kernels::avgPool.name ||
                call.kernel == kernels::avgPoolGradient.name),
      inputZero(call.real("input_zero", 0)), outputScale(call.real("output_scale", 1)),
      outputZero(call.real("output_zero", 0)) {
  elementCount(window.kernel);
  if (isAverage)
    countedPads = call.sizes("counted_pads", 2 * window.rank(), 0);
}

int64_t Pooling::countedTaps(size_t axis, int64_t position) const {
  auto [first, end] = window.tapsWithin(axis, position, -countedPads[axis],
                                        input.shape[axis + 2] + countedPads[window.rank() + axis]);
  return std::max<int64_t>(end - first, 1);
}

int64_t Pooling::divisor(Dims position) const {
  int64_t count = 1;
  for (size_t axis = 0; axis < window.rank(); ++axis)
    count *= countedTaps(axis, position[axis]);
  return count;
}

static Contract checkPool(const Call &call) {
  Pooling pooling(call);
  if (pooling.isAverage ? pooling.input.type != ElementType::U8 : sizeOf(pooling.input.type) > 1) {
    requireType(pooling.input, ElementType::F32, "tensor");
    require(pooling.inputZero == 0 && pooling.outputScale == 1 && pooling.outputZero == 0,
            "floats have no zero point or scale");
  }
  return {{{pooling.input.type, pooling.window.slideOver(pooling.input.shape)}}};
}

static void runPool(const Call &call, const Buffers &buffers) {
  Pooling pooling(call);
  const Layout &output = call.outputs[0];
  forEachIndex(output.shape, [&](Dims index) {
    int64_t image = pooling.input.offsetOf(index.first(2));
    double sum = 0;
    std::optional<float> largest;
    pooling.forEachSource(index.subspan(2), [&](int64_t offset) {
      auto value = load<float>(output.type, buffers.inputs[0], image + offset);
      sum += value - pooling.inputZero;
      largest = apply(Function::Max, largest.value_or(value), value);
    });
    float result =
        pooling.isAverage
            ? sum / pooling.divisor(index.subspan(2)) * pooling.outputScale + pooling.outputZero
            : largest.value_or(std::numeric_limits<float>::lowest());
    storeNearest(output.type, buffers.outputs[0], output.offsetOf(index), result);
  });
}

static Reaches reachPool(const Call &call, size_t axis) {
  std::optional<Reach> reach = Pooling(call).window.reachAlong(axis);
  return reach ? Reaches({*reach}) : std::nullopt;
}

static void narrowAverage(Call &call, size_t axis, Range results, Range sources) {
  narrowPadding(call, axis, results, sources);
  if (axis < 2)
    return;
  const Shape &pads = call.integers("pads");
  Shape &counted = call.attributes.at("counted_pads").integers;
  for (size_t side : {axis - 2, axis - 2 + pads.size() / 2})
    counted[side] = std::min(counted[side], pads[side]);
}

constexpr Kernel kernels::maxPool = {
    .name = "max_pool",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"kernel", "strides", "dilations", "pads"},
    .check = checkPool,
    .reference = runPool,
    .reach = reachPool,
    .narrowAttributes = narrowPadding,
};
constexpr Kernel kernels::avgPool = {
    .name = "avg_pool",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"kernel", "strides", "dilations", "pads", "counted_pads", "input_zero",
                   "output_scale", "output_zero"},
    .check = checkPool,
    .reference = runPool,
    .reach = reachPool,
    .narrowAttributes = narrowAverage,
};

} // namespace nncc
