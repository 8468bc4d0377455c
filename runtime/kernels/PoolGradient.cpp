// The gradients of pooling, and the max pooling that records what its gradient needs.

#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Pool.h"

namespace nncc {

static ElementType tapType(const Window &window) {
  int64_t taps = elementCount(window.kernel);
  require(taps <= std::numeric_limits<int32_t>::max(), "a window has too many taps to number");
  return taps <= 256 ? ElementType::U8 : ElementType::I32;
}

static Contract checkArgMaxPool(const Call &call) {
  requireType(call.inputs[0], ElementType::F32, "tensor");
  Contract contract = kernels::maxPool.check(call);
  contract.results.push_back({tapType(Pooling(call).window), contract.results[0].shape});
  return contract;
}

static void runArgMaxPool(const Call &call, const Buffers &buffers) {
  Pooling pooling(call);
  const Layout &values = call.outputs[0], &taps = call.outputs[1];
  forEachIndex(values.shape, [&](Dims index) {
    const float *image = buffers.input() + pooling.input.offsetOf(index.first(2));
    float largest = std::numeric_limits<float>::lowest();
    std::optional<int64_t> chosen;
    pooling.forEachTap(index.subspan(2), [&](int64_t offset, int64_t tap) {
      // NaN ranks above every number.
      if (!chosen || image[offset] > largest ||
          (std::isnan(image[offset]) && !std::isnan(largest))) {
        largest = image[offset];
        chosen = tap;
      }
    });
    buffers.output()[values.offsetOf(index)] = largest;
    store(taps.type, buffers.outputs[1], taps.offsetOf(index), chosen.value_or(0));
  });
}

static Contract checkPoolGradient(const Call &call) {
  const Layout &gradient = call.inputs[0];
  requireType(gradient, ElementType::F32, "gradient");
  Shape shape = call.sizes("sizes", spatialRank(call), 0);
  shape.insert(shape.begin(), gradient.shape.begin(), gradient.shape.begin() + 2);
  Pooling pooling(call, Layout::rowMajor(ElementType::F32, shape));
  requireShape(gradient, pooling.window.slideOver(shape), "gradient");
  if (!pooling.isAverage) {
    requireType(call.inputs[1], tapType(pooling.window), "tensor of taps");
    requireShape(call.inputs[1], gradient.shape, "tensor of taps");
  }
  return {{{ElementType::F32, shape}}};
}

// Taps are compared, never used as offsets, so one that is out of range only loses its gradient.
static void runPoolGradient(const Call &call, const Buffers &buffers) {
  const Layout &output = call.outputs[0];
  Pooling pooling(call, output);
  std::fill_n(buffers.output(), output.elements(), 0);
  forEachIndex(call.inputs[0].shape, [&](Dims index) {
    float gradient = buffers.input()[call.inputs[0].offsetOf(index)];
    float *image = buffers.output() + output.offsetOf(index.first(2));
    pooling.forEachTap(index.subspan(2), [&](int64_t offset, int64_t tap) {
      if (pooling.isAverage)
        image[offset] += gradient / pooling.divisor(index.subspan(2));
      else if (tap == load<int64_t>(call.inputs[1].type, buffers.inputs[1],
                                    call.inputs[1].offsetOf(index)))
        image[offset] += gradient;
    });
  });
}

constexpr Kernel kernels::argMaxPool = {
    .name = "arg_max_pool",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"kernel", "strides", "dilations", "pads"},
    .check = checkArgMaxPool,
    .reference = runArgMaxPool,
};
constexpr Kernel kernels::maxPoolGradient = {
    .name = "max_pool_gradient",
    .minInputs = 2,
    .maxInputs = 2,
    .attributes = {"kernel", "strides", "dilations", "pads", "sizes"},
    .check = checkPoolGradient,
    .reference = runPoolGradient,
};
constexpr Kernel kernels::avgPoolGradient = {
    .name = "avg_pool_gradient",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"kernel", "strides", "dilations", "pads", "counted_pads", "sizes"},
    .check = checkPoolGradient,
    .reference = runPoolGradient,
};

} // namespace nncc
