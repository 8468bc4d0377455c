// Depthwise convolutions in int8 with any window, transposed ones too. `SlidingWindow` is faster on
// the common ones.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/backends/cpu/conv/Depthwise.h"
#include "runtime/backends/cpu/conv/Teams.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/ByteDepthwise.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

/// One vector of channels, in a few neighbouring pixels that share each load of a weight.
class PixelRun {
public:
  static constexpr int pixels = 6;

  HWY_INLINE PixelRun(const Sweep &sweep, Sweep::Position first, int64_t channel, int64_t count,
                      uint8_t padValue)
      : sweep(sweep), first(first), channel(channel), count(count),
        padding(hn::Set(integers, padValue)) {
    UNROLLED for (Integers &sum : sums) sum = hn::Zero(integers);
  }

  HWY_INLINE void add(const uint8_t *input, Rows<const int8_t> weights) {
    const auto &[batch, depth, height, width] = sweep.axes;
    const uint8_t *image = input + first[Sweep::Batch] * batch.inputStep + channel;
    for (int64_t z = 0; z < depth.taps; ++z)
      for (int64_t y = 0; y < height.taps; ++y) {
        int64_t plane = depth.source(first[Sweep::Depth], z),
                line = height.source(first[Sweep::Height], y),
                tap = sweep.firstTap + z * depth.tapStep + y * height.tapStep;
        bool isInside = depth.holds(plane) && height.holds(line);
        addRow(isInside ? image + plane * depth.inputStep + line * height.inputStep : nullptr,
               {weights.first + tap * weights.step + channel, width.tapStep * weights.step});
      }
  }

  HWY_INLINE void store(const Finish &finish) {
    const Axis &width = sweep.axes[Sweep::Width];
    const Floats multipliers = multipliersOf(finish, channel, count),
                 shifts = shiftsOf(finish, channel, count);
    const int64_t place = sweep.outputOffset(first) + channel;
    UNROLLED for (int p = 0; p < pixels; ++p) if (first[Sweep::Width] + p < width.outputs) {
      Floats value = hn::MulAdd(toFloats(sums[p]), multipliers, shifts);
      complete</*isInteger=*/true>(finish, [&](auto visitor) HWY_ATTR {
        visitor(value, place + p * width.outputStep, count);
      });
    }
  }

private:
  /// `row` is null in the padding.
  HWY_INLINE void addRow(const uint8_t *row, Rows<const int8_t> weights) {
    constexpr hn::ScalableTag<int16_t> halves;
    const Axis width = sweep.axes[Sweep::Width];
    for (int64_t x = 0; x < width.taps; ++x) {
      auto weight = hn::BitCast(halves, widenUpTo(weights.first + x * weights.step, lanes));
      UNROLLED for (int p = 0; p < pixels; ++p) {
        int64_t column = width.source(first[Sweep::Width] + p, x);
        Integers value =
            row && width.holds(column) ? widenUpTo(row + column * width.inputStep, count) : padding;
        // The input's upper half is zero, so each pair holds one product.
        sums[p] = sums[p] + hn::WidenMulPairwiseAdd(integers, hn::BitCast(halves, value), weight);
      }
    }
  }

  const Sweep &sweep;
  const Sweep::Position first;
  const int64_t channel, count;
  const Integers padding;
  Integers sums[pixels];
};

HWY_FLATTEN void convolveRows(const Sweep &sweep, Range rows, int64_t channels,
                              const uint8_t *input, uint8_t padValue, Rows<const int8_t> weights,
                              const Finish &finish) {
  const int64_t columns = sweep.axes[Sweep::Width].outputs;
  for (int64_t row = rows.begin; row < rows.end; ++row)
    for (Sweep::Position at = sweep.positionOf(row * columns); at[Sweep::Width] < columns;
         at[Sweep::Width] += PixelRun::pixels)
      for (int64_t channel = 0; channel < channels; channel += lanes) {
        PixelRun run(sweep, at, channel, channels - channel, padValue);
        run.add(input, weights);
        run.store(finish);
      }
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu {
namespace conv {

static void convolveRows(const Sweep &sweep, Range rows, int64_t channels, const uint8_t *input,
                         uint8_t padValue, Rows<const int8_t> weights, const Finish &finish) {
  DISPATCH(convolveRows, sweep, rows, channels, input, padValue, weights, finish);
}

} // namespace conv

Selection selectByteDepthwise(const Call &call, const LinearLayer &layer) {
  using namespace conv;
  using enum LinearLayer::Input;
  const Layout &input = call.inputs[Data], &output = call.outputs[0];
  if (!layer.isInteger || !isDepthwise(layer.groups, input, output) || !isPackable(call) ||
      !Finish::suits(call, layer))
    return nullptr;
  Packing packing = depthwisePacking(layer);
  auto body = [sweeps = Sweep::allOf(layer, input, output), finish = Finish::of(call, layer),
               teams = usefulWorkers(output.elements()), channels = layer.groups,
               padValue = static_cast<uint8_t>(layer.padValue),
               weightStep = packing.blockSizes[0]](const Buffers &buffers) {
    runTeams(teams, [&](int team) {
      for (const Sweep &sweep : sweeps)
        convolveRows(sweep, Range{0, sweep.rows()}.share(team, teams), channels,
                     buffers.input<uint8_t>(Data), padValue,
                     {buffers.input<int8_t>(Weight), weightStep}, finish.boundTo(buffers));
    });
  };
  Selection chosen = implement("simd:int8_depthwise_conv", std::move(body));
  chosen->repacking = repackingTo(packing, call);
  return chosen;
}

} // namespace nncc::cpu
#endif
