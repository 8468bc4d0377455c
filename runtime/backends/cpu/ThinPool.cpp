// Pooling of float images with too few channels to fill a vector. A window's rows are combined
// along the whole width first, where the lanes hold pixels, and then its columns one by one.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/backends/cpu/conv/Sweep.h"
#include "runtime/kernels/Pool.h"

namespace nncc::cpu {
namespace {

using conv::Sweep;
using enum Sweep::AxisName;

constexpr int64_t mostChannels = 3, mostRows = 64, longestRun = 2048;

class ThinPool final : public Implementation {
public:
  explicit ThinPool(const Call &call)
      : pooling(call), sweep(Sweep::of(pooling.window, call.inputs[0], call.outputs[0])),
        channels(call.inputs[0].shape[1]) {
    name = "simd:pool";
    const conv::Axis &width = sweep.axes[Width];
    windowsEachRun = (longestRun / channels - width.sourcesOf({0, 1}).size()) / width.stride + 1;
    whole = {width.outputsReading(0).begin, width.outputsReading(width.taps - 1).end};
  }

  void run(const Buffers &buffers) const override {
    const int64_t runs = ceilDiv(sweep.axes[Width].outputs, windowsEachRun);
    const int64_t effort =
        std::min(sweep.axes[Width].outputs, windowsEachRun) * channels * sweep.taps();
    parallelFor(sweep.rows() * runs, effort, [&](int64_t item, int64_t end) {
      for (; item < end; ++item) {
        const int64_t pixel =
            item / runs * sweep.axes[Width].outputs + item % runs * windowsEachRun;
        if (pooling.isAverage)
          poolRun<true>(buffers, sweep.positionOf(pixel));
        else
          poolRun<false>(buffers, sweep.positionOf(pixel));
      }
    });
  }

private:
  template <bool isAverage>
  void poolRun(const Buffers &buffers, const Sweep::Position &start) const {
    const conv::Axis width = sweep.axes[Width];
    const Range windows{start[Width], std::min(start[Width] + windowsEachRun, width.outputs)};
    const Range columns = width.sourcesOf(windows).within({0, width.inputs});
    std::array<float, longestRun> combined;
    combineRows(combined.data(), buffers.input(), start, columns);

    const size_t last = pooling.window.rank() - 1;
    const int64_t countedRows = isAverage && last > 0 ? pooling.countedTaps(0, start[Height]) : 1;
    float *out = buffers.output() + sweep.outputOffset(start);
    for (int64_t window = windows.begin; window < windows.end; ++window) {
      const bool isWhole = whole.contains(window);
      const Range taps = isWhole ? Range{0, width.taps} : width.tapsInside(window);
      const float divisor =
          isAverage ? countedRows * (isWhole ? width.taps : pooling.countedTaps(last, window)) : 1;
      const float *first = &combined[(width.source(window, taps.begin) - columns.begin) * channels];
      for (int64_t channel = 0; channel < channels; ++channel) {
        float value = first[channel];
        for (int64_t tap = 1; tap < taps.size(); ++tap) {
          const float next = first[tap * channels + channel];
          value = isAverage ? value + next : largerOrNan(value, next);
        }
        *out++ = isAverage ? value / divisor : value;
      }
    }
  }

  static float largerOrNan(float a, float b) { return std::isnan(b) ? b : std::max(a, b); }

  void combineRows(float *combined, const float *input, const Sweep::Position &at,
                   Range columns) const {
    const auto &[batch, depth, height, width] = sweep.axes;
    const Range taps = height.tapsInside(at[Height]);
    std::array<const float *, mostRows> rows;
    for (int64_t y = taps.begin; y < taps.end; ++y)
      rows[y - taps.begin] = input + at[Batch] * batch.inputStep +
                             height.source(at[Height], y) * height.inputStep +
                             columns.begin * channels;
    simd::combineRows(pooling.isAverage ? Function::Add : Function::Max, combined,
                      std::span(rows).first(taps.size()), columns.size() * channels);
  }

  Pooling pooling;
  Sweep sweep;
  int64_t channels, windowsEachRun;
  /// The windows of a row that hold no padding.
  Range whole;
};

} // namespace

Selection selectThinPool(const Call &call) {
  const Layout &input = call.inputs[0];
  const Window window = Pooling(call).window;
  const size_t last = window.rank() - 1;
  bool hasDenseRows = input.strides.back() == input.shape[1];
  bool fitsRun = window.extent(last) * input.shape[1] <= longestRun &&
                 (last == 0 || window.kernel[0] <= mostRows);
  bool hasNoEmptyWindow = window.dilations == Shape(window.rank(), 1) && window.reachAlong(2) &&
                          window.reachAlong(last + 2);
  if (input.type != ElementType::F32 || input.shape[1] > mostChannels || window.rank() > 2 ||
      !hasDenseRows || !fitsRun || !hasNoEmptyWindow)
    return nullptr;
  return std::make_unique<ThinPool>(call);
}

} // namespace nncc::cpu
