// A float convolution with a few filters, on a row-major image. The lanes hold pixels: a row of
// results is a weighted sum of shifted rows of the input.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Tiling.h"
#include "runtime/backends/cpu/conv/Finish.h"
#include "runtime/backends/cpu/conv/Pack.h"

namespace nncc::cpu {
namespace {

using namespace conv;
using enum LinearLayer::Input;
using enum Sweep::AxisName;

constexpr int64_t longestRun = 1024;

/// Adds weighted rows to some sums, a batch of rows at a time.
class Blender {
public:
  Blender(float *sums, int64_t length) : sums(sums), length(length) {}

  void add(const float *row, float weight) {
    if (count == rows.size())
      flush();
    rows[count] = row;
    weights[count++] = weight;
  }
  void flush() {
    simd::blendRows(sums, std::span(rows).first(count), weights.data(), /*accumulate=*/true,
                    length);
    count = 0;
  }

private:
  float *sums;
  int64_t length;
  std::array<const float *, 32> rows;
  std::array<float, 32> weights;
  size_t count = 0;
};

class FloatPlanes final : public Implementation {
public:
  FloatPlanes(const Call &call, const LinearLayer &layer)
      : sweeps(Sweep::allOf(layer, call.inputs[Data], call.outputs[0])),
        activation(layer.activation), weight(call.inputs[Weight]), taps(tapOffsetsOf(weight)),
        channelStep(call.inputs[Data].strides[1]), filterStep(call.outputs[0].strides[1]),
        filtersEachGroup(weight.shape[0] / layer.groups) {
    name = "simd:planar_conv";
  }

  void run(const Buffers &buffers) const override {
    const int64_t runsEachRow = ceilDiv(sweeps[0].axes[Width].outputs, longestRun);
    const int64_t effort =
        std::min(sweeps[0].axes[Width].outputs, longestRun) * weight.elements() / 4;
    parallelFor(sweeps[0].rows() * runsEachRow, effort, [&](int64_t item, int64_t end) {
      for (; item < end; ++item)
        for (const Sweep &sweep : sweeps)
          computeRun(buffers, sweep, item / runsEachRow, item % runsEachRow * longestRun);
    });
  }

private:
  /// A later phase may have no such run.
  void computeRun(const Buffers &buffers, const Sweep &sweep, int64_t row, int64_t column) const {
    const Axis &width = sweep.axes[Width];
    if (row >= sweep.rows() || column >= width.outputs)
      return;
    const Sweep::Position start = sweep.positionOf(row * width.outputs + column);
    const Range run{column, std::min(column + longestRun, width.outputs)};
    std::array<float, longestRun> sums;
    for (int64_t filter = 0; filter < weight.shape[0]; ++filter) {
      simd::fill(sums.data(), buffers.input(Bias)[filter], run.size());
      for (Sweep::Position at = start; at[Width] < run.end;) {
        const int64_t count = std::min(endOfLikeWindows(width, at[Width]), run.end) - at[Width];
        addProducts(buffers, sweep, at, filter, Blender(&sums[at[Width] - column], count));
        at[Width] += count;
      }
      finish(buffers, {sums.data(), static_cast<size_t>(run.size())},
             sweep.outputOffset(start) + filter * filterStep, width.outputStep);
    }
  }

  /// The first later output at which a tap enters or leaves the padding.
  static int64_t endOfLikeWindows(const Axis &width, int64_t output) {
    int64_t end = width.outputs;
    for (int64_t tap = 0; tap < width.taps; ++tap)
      for (int64_t border : {-width.source(0, tap), width.inputs - width.source(0, tap)})
        if (border > output)
          end = std::min(end, border);
    return end;
  }

  void addProducts(const Buffers &buffers, const Sweep &sweep, const Sweep::Position &at,
                   int64_t filter, Blender sums) const {
    const auto &[batch, depth, height, width] = sweep.axes;
    const Range deep = depth.tapsInside(at[Depth]), down = height.tapsInside(at[Height]),
                across = width.tapsInside(at[Width]);
    const int64_t channels = weight.shape[1], firstChannel = filter / filtersEachGroup * channels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float *plane = buffers.input(Data) + at[Batch] * batch.inputStep +
                           (firstChannel + channel) * channelStep;
      const float *weights =
          buffers.input(Weight) + filter * weight.strides[0] + channel * weight.strides[1];
      for (int64_t z = deep.begin; z < deep.end; ++z)
        for (int64_t y = down.begin; y < down.end; ++y) {
          const float *row = plane + depth.source(at[Depth], z) * depth.inputStep +
                             height.source(at[Height], y) * height.inputStep;
          const int64_t tap = sweep.firstTap + z * depth.tapStep + y * height.tapStep;
          for (int64_t x = across.begin; x < across.end; ++x)
            sums.add(row + width.source(at[Width], x), weights[taps[tap + x * width.tapStep]]);
        }
    }
    sums.flush();
  }

  void finish(const Buffers &buffers, std::span<float> sums, int64_t place, int64_t step) const {
    if (buffers.inputs.size() > Residual)
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] += buffers.input(Residual)[place + i * step];
    if (activation.clamps() || activation.needsPass())
      activation.applyTo(sums.data(), sums.size());
    moveRow(buffers.output() + place, step, sums.data(), 1, sums.size());
  }

  /// The first is the largest.
  std::vector<Sweep> sweeps;
  Activation activation;
  Layout weight;
  Shape taps;
  int64_t channelStep, filterStep, filtersEachGroup;
};

} // namespace

Selection selectFloatPlanes(const Call &call, const LinearLayer &layer) {
  const Layout &input = call.inputs[Data];
  if (layer.isInteger || !layer.suitsPlanes() || call.inputs[Weight].packing ||
      !Finish::suits(call, layer) || input.shape.back() == 1 || input.strides.back() != 1)
    return nullptr;
  return std::make_unique<FloatPlanes>(call, layer);
}

} // namespace nncc::cpu
