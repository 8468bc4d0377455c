#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

static Contract checkResample(const Call &call) {
  requireType(call.inputs[0], ElementType::F32, "tensor");
  Shape shape = call.inputs[0].shape;
  const Shape &sources = call.integers("sources");
  size_t axis = call.axis(), taps = call.sizes("taps", 1, 1)[0];
  require(sources.size() % taps == 0 && call.attribute("weights").floats.size() == sources.size(),
          "expected {} sources and as many weights for each result", taps);
  for (int64_t source : sources)
    require(source >= 0 && source < shape[axis], "the source {} is outside an axis of size {}",
            source, shape[axis]);
  shape[axis] = sources.size() / taps;
  return {{{ElementType::F32, shape}}};
}

static void runResample(const Call &call, const Buffers &buffers) {
  const Shape &sources = call.integers("sources");
  const std::vector<float> &weights = call.attribute("weights").floats;
  size_t axis = call.axis();
  int64_t taps = call.integer("taps");
  forEachIndex(call.outputs[0].shape, [&](const Index &position) {
    Index source = position;
    double sum = 0;
    for (int64_t tap = position[axis] * taps; tap < (position[axis] + 1) * taps; ++tap) {
      source[axis] = sources[tap];
      sum += double{weights[tap]} * buffers.input()[call.inputs[0].offsetOf(source)];
    }
    buffers.output()[call.outputs[0].offsetOf(position)] = sum;
  });
}

constexpr Kernel kernels::resample = {
    .name = "resample",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axis", "taps", "sources", "weights"},
    .check = checkResample,
    .reference = runResample,
    .reach = reachBesideAxis,
};

} // namespace nncc
