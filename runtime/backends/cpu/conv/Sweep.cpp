#include "runtime/backends/cpu/conv/Sweep.h"

#include <numeric>

namespace nncc::cpu::conv {

Range Axis::outputsReading(int64_t tap) const {
  auto outputsBelow = [&](int64_t bound) {
    return std::min(ceilDiv(std::max<int64_t>(bound - source(0, tap), 0), stride), outputs);
  };
  return {outputsBelow(0), outputsBelow(inputs)};
}

Sweep::Position Sweep::positionOf(int64_t pixel) const {
  Position position{};
  for (size_t axis = axes.size(); axis-- > 0 && pixel > 0; pixel /= axes[axis].outputs)
    position[axis] = pixel % axes[axis].outputs;
  return position;
}

Sweep Sweep::of(const Window &window, const Layout &input, const Layout &output) {
  auto axisOf = [&](size_t axis) {
    return Axis{.inputs = input.shape[axis],
                .outputs = output.shape[axis],
                .inputStep = input.strides[axis],
                .outputStep = output.strides[axis]};
  };
  Sweep sweep;
  sweep.axes[Batch] = axisOf(0);
  int64_t tapStep = 1;
  for (size_t i = window.rank(); i-- > 0; tapStep *= window.kernel[i]) {
    Axis &axis = sweep.axes[sweep.axes.size() - window.rank() + i] = axisOf(i + 2);
    axis.taps = window.kernel[i];
    axis.stride = window.strides[i];
    axis.dilation = window.dilations[i];
    axis.origin = -window.padsBefore[i];
    axis.tapStep = tapStep;
  }
  return sweep;
}

/// Makes `sweep`, whose window slides over its output along one axis, a plain convolution that
/// gives every `stride`th of those outputs from `phase` on.
static Sweep phaseOf(Sweep sweep, Sweep::AxisName along, int64_t phase) {
  Axis &axis = sweep.axes[along];
  int64_t period = axis.stride / std::gcd(axis.stride, axis.dilation), last = axis.taps - 1;
  // The taps that land on this phase are `period` apart, and the last reads the earliest input.
  while (last >= 0 && (phase - axis.source(0, last)) % axis.stride != 0)
    --last;
  sweep.firstOutput += phase * axis.outputStep;
  sweep.firstTap += last * axis.tapStep;
  axis = {.inputs = axis.inputs,
          .outputs = ceilDiv(axis.outputs - phase, axis.stride),
          .taps = ceilDiv(last + 1, period),
          .dilation = axis.dilation / (axis.stride / period),
          .origin = (phase - axis.source(0, last)) / axis.stride,
          .inputStep = axis.inputStep,
          .outputStep = axis.outputStep * std::min(axis.stride, axis.outputs),
          .tapStep = -axis.tapStep * std::min(period, axis.taps)};
  return sweep;
}

std::vector<Sweep> Sweep::allOf(const LinearLayer &layer, const Layout &input,
                                const Layout &output) {
  std::vector sweeps = {of(layer.window, input, output)};
  if (layer.kind != LinearLayer::Transposed)
    return sweeps;
  for (AxisName along : {Depth, Height, Width})
    for (const Sweep &whole : std::exchange(sweeps, {}))
      for (int64_t phase = 0; phase < std::min(whole.axes[along].stride, whole.axes[along].outputs);
           ++phase)
        sweeps.push_back(phaseOf(whole, along, phase));
  return sweeps;
}

} // namespace nncc::cpu::conv
