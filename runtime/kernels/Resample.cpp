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

/// Along its own axis, it has a reach if it enlarges by a whole factor and reads only what is near.
static Reaches reachResample(const Call &call, size_t axis) {
  if (axis != call.axis())
    return reachByBroadcasting(call, axis);
  const int64_t size = call.inputs[0].shape[axis], results = call.outputs[0].shape[axis];
  if (results % size != 0)
    return std::nullopt;
  const Shape &sources = call.integers("sources");
  const int64_t repeats = results / size, taps = call.integer("taps");
  int64_t behind = 0, ahead = 0;
  for (int64_t tap = 0; tap < std::ssize(sources); ++tap) {
    behind = std::max(behind, tap / taps - (sources[tap] + 1) * repeats + 1);
    ahead = std::max(ahead, sources[tap] * repeats - tap / taps);
  }
  constexpr int64_t near = 4;
  if (std::max(behind, ahead) > near * repeats)
    return std::nullopt;
  return std::vector<Reach>{{axis, 1, behind + ahead + 1, behind, repeats}};
}

static void narrowResample(Call &call, size_t axis, Range results, Range read) {
  if (axis != call.axis())
    return;
  const int64_t taps = call.integer("taps");
  auto keepPart = [&]<typename List>(List &table) {
    table = List(table.begin() + results.begin * taps, table.begin() + results.end * taps);
  };
  keepPart(call.attributes.at("weights").floats);
  Shape &sources = call.attributes.at("sources").integers;
  keepPart(sources);
  for (int64_t &source : sources)
    source -= std::max<int64_t>(read.begin, 0);
}

constexpr Kernel kernels::resample = {
    .name = "resample",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axis", "taps", "sources", "weights"},
    .check = checkResample,
    .reference = runResample,
    .reach = reachResample,
    .narrowAttributes = narrowResample,
    .hasUnevenParts = true,
};

} // namespace nncc
