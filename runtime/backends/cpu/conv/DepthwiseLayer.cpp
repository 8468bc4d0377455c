// Depthwise convolutions in float with any window and any weight, transposed ones too.
// `SlidingWindow` is faster on the common ones.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Depthwise.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace {

using namespace conv;
using enum LinearLayer::Input;

class DepthwiseLayer final : public Implementation {
public:
  DepthwiseLayer(const Call &call, const LinearLayer &layer)
      : sweeps(Sweep::allOf(layer, call.inputs[Data], call.outputs[0])),
        finish(Finish::of(call, layer)), activation(layer.activation), channels(layer.groups),
        weightStep(depthwisePacking(layer).blockSizes[0]),
        teams(teamsFor(inferResults(call).products, call.inputs[Weight].elements())) {
    name = "simd:depthwise_conv";
    if (isPackable(call)) {
      repacking = repackingTo(depthwisePacking(layer), call);
      return;
    }
    taps = tapOffsetsOf(call.inputs[Weight]);
    filterStep = call.inputs[Weight].strides[0];
    scratch = TeamScratch(std::ssize(taps) * weightStep);
    scratchBytes = teams * scratch.bytes;
  }

  void run(const Buffers &buffers) const override {
    const Finish bound = finish.boundTo(buffers);
    // The phases take turns on each piece, so that its input is fetched once.
    const int64_t pieces = sweeps.size() > 1 ? ceilDiv(sweeps[0].rows(), teams) : 1;
    runTeams(teams, [&](int team) {
      const Rows<const float> weights{packedWeights(buffers, team), weightStep};
      for (int64_t piece = team * pieces; piece < (team + 1) * pieces; ++piece)
        for (const Sweep &sweep : sweeps)
          convolveDepthwise(sweep, Range{0, sweep.rows()}.share(piece, teams * pieces), channels,
                            buffers.input(Data), weights, bound, activation);
    });
  }

private:
  const float *packedWeights(const Buffers &buffers, int team) const {
    if (taps.empty())
      return buffers.input(Weight);
    float *packed = scratch.of(team, buffers.scratch);
    packFilters({buffers.input(Weight), channels, filterStep, 1, 1, taps}, packed, weightStep);
    return packed;
  }

  /// The first is the largest.
  std::vector<Sweep> sweeps;
  Finish finish;
  Activation activation;
  int64_t channels, weightStep;
  int teams;
  /// Of a weight that is packed on each run.
  Shape taps;
  int64_t filterStep = 0;
  TeamScratch scratch;
};

} // namespace

Selection selectDepthwiseLayer(const Call &call, const LinearLayer &layer) {
  if (layer.isInteger || !isDepthwise(layer.groups, call.inputs[Data], call.outputs[0]) ||
      !Finish::suits(call, layer))
    return nullptr;
  return std::make_unique<DepthwiseLayer>(call, layer);
}

} // namespace nncc::cpu
