// The common depthwise convolutions with a constant weight, in float or int8.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Depthwise.h"
#include "runtime/backends/cpu/conv/Sliding.h"
#include "runtime/backends/cpu/conv/Teams.h"

namespace nncc::cpu {
namespace {

using namespace conv;
using enum LinearLayer::Input;
using enum Sweep::AxisName;

class SlidingLayer final : public Implementation {
public:
  SlidingLayer(const Call &call, const LinearLayer &layer)
      : sweep(Sweep::of(layer.window, call.inputs[Data], call.outputs[0])),
        finish(Finish::of(call, layer)), activation(layer.activation), channels(layer.groups),
        elementBytes(sizeOf(call.inputs[Data].type)), padValue(layer.padValue),
        teams(usefulWorkers(call.outputs[0].elements())) {
    name = layer.isInteger ? "simd:int8_depthwise_conv" : "simd:depthwise_conv";
    Packing packing = depthwisePacking(layer);
    weightStep = packing.blockSizes[0];
    repacking = repackingTo(packing, call);
  }

  void run(const Buffers &buffers) const override {
    const Finish bound = finish.boundTo(buffers);
    const Axis &batch = sweep.axes[Batch], &height = sweep.axes[Height], &width = sweep.axes[Width];
    runTeams(teams, [&](int team) {
      Range rows = Range{0, sweep.rows()}.share(team, teams);
      forEachImage(rows, height.outputs, [&](int64_t image, Range own) {
        int64_t place = image * height.outputs * width.outputs * channels;
        slide({height, width, channels,
               buffers.input<std::byte>(Data) + image * batch.inputStep * elementBytes,
               buffers.inputs[Weight], weightStep, elementBytes == 1, padValue, place, bound},
              own);
      });
      if (activation.needsPass())
        activation.applyTo(buffers.output() + rows.begin * width.outputs * channels,
                           rows.size() * width.outputs * channels);
    });
  }

private:
  Sweep sweep;
  Finish finish;
  Activation activation;
  int64_t channels, weightStep = 0, elementBytes;
  uint8_t padValue;
  int teams;
};

} // namespace

Selection selectSlidingLayer(const Call &call, const LinearLayer &layer) {
  if (layer.kind != LinearLayer::Convolution || !SlidingWindow::suits(layer.window) ||
      !isDepthwise(layer.groups, call.inputs[Data], call.outputs[0]) ||
      !call.outputs[0].isChannelsLast() || !isPackable(call) || !Finish::suits(call, layer))
    return nullptr;
  return std::make_unique<SlidingLayer>(call, layer);
}

} // namespace nncc::cpu
