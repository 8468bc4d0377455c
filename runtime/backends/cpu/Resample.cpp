#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/core/Range.h"

namespace nncc::cpu {
namespace {

class Resample final : public Implementation {
public:
  Resample(const Call &call, AxisSplit split)
      : split(split), taps(call.integer("taps")), outLength(call.outputs[0].shape[call.axis()]),
        sources(call.integers("sources")), weights(call.attribute("weights").floats) {
    name = "simd:resample";
  }

  void run(const Buffers &buffers) const override {
    parallelFor(split.outer * outLength, split.inner * taps, [&](int64_t result, int64_t end) {
      while (result < end) {
        const int64_t line = result / outLength;
        const Range some{result - line * outLength, std::min(end - line * outLength, outLength)};
        const float *in = buffers.input() + line * split.length * split.inner;
        float *out = buffers.output() + line * outLength * split.inner;
        constexpr int64_t shortestVector = 4;
        if (split.inner < shortestVector)
          blendElements(out, in, some);
        else
          blendRows(out, in, some);
        result += some.size();
      }
    });
  }

private:
  void blendElements(float *out, const float *in, Range results) const {
    const int64_t inner = split.inner;
    for (int64_t column = 0; column < inner; ++column)
      for (int64_t result = results.begin; result < results.end; ++result) {
        float sum = 0;
        for (int64_t tap = result * taps, end = tap + taps; tap < end; ++tap)
          sum += in[sources[tap] * inner + column] * weights[tap];
        out[result * inner + column] = sum;
      }
  }

  void blendRows(float *out, const float *in, Range results) const {
    std::array<const float *, 16> rows;
    for (int64_t result = results.begin; result < results.end; ++result)
      forEachPart({result * taps, (result + 1) * taps}, std::ssize(rows), [&](Range some) {
        for (int64_t tap = some.begin; tap < some.end; ++tap)
          rows[tap - some.begin] = in + sources[tap] * split.inner;
        simd::blendRows(out + result * split.inner, std::span(rows).first(some.size()),
                        &weights[some.begin],
                        /*accumulate=*/some.begin > result * taps, split.inner);
      });
  }

  AxisSplit split;
  int64_t taps, outLength;
  Shape sources;
  std::vector<float> weights;
};

} // namespace

Selection selectResample(const Call &call) {
  std::optional<AxisSplit> split = splitAlongAxis(call);
  return split ? std::make_unique<Resample>(call, *split) : nullptr;
}

} // namespace nncc::cpu
