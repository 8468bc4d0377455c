// An int8 convolution with a few filters would leave most of a product's lanes empty, since those
// hold channels. On a row-major image the lanes can hold pixels instead, and nothing is transposed.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/kernels/Linear.h"

#include <cstring>

namespace nncc::cpu {
namespace {

using enum LinearLayer::Input;
using simd::FilterBank;

constexpr int64_t longestRun = 512;
using Run = std::array<float, longestRun>;

class BytePlanes final : public Implementation {
public:
  BytePlanes(const Call &call, LinearLayer described)
      : layer(std::move(described)), image(call.inputs[Data]), result(call.outputs[0]) {
    name = "simd:planar_conv";
    const Window &window = layer.window;
    if (window.hasPadding()) {
      Shape padded = image.shape;
      for (size_t axis : {0, 1})
        padded[axis + 2] += window.padsBefore[axis] + window.padsAfter[axis];
      image = Layout::rowMajor(image.type, padded);
      interior = image.sliced(Shape{0, 0, window.padsBefore[0], window.padsBefore[1]}, Shape(4, 1),
                              call.inputs[Data].shape);
      copyInterior = selectCopy(call.inputs[Data], interior);
    }
    forEachIndex(Dims(call.inputs[Weight].shape).subspan(1), [&](const Index &tap) {
      taps.push_back(tap[0] * image.strides[1] + tap[1] * window.dilations[0] * image.strides[2] +
                     tap[2] * window.dilations[1]);
    });
    banks = ceilDiv(result.shape[1], FilterBank::filters);
    imageAt = alignUp(banks * taps.size() * sizeof(FilterBank::Values));
    scratchBytes = imageAt + (copyInterior ? image.elements() : 0);
  }

  void run(const Buffers &buffers) const override {
    const auto *pixels = buffers.input<uint8_t>(Data);
    if (copyInterior) {
      uint8_t *padded = static_cast<uint8_t *>(buffers.scratch) + imageAt;
      std::memset(padded, static_cast<int>(layer.padValue), image.elements());
      void *inside = padded + interior.offset;
      copyInterior->run({buffers.inputs.first(1), {&inside, 1}});
      pixels = padded;
    }
    auto *weights = static_cast<FilterBank::Values *>(buffers.scratch);
    for (int64_t filter = 0; filter < banks * FilterBank::filters; ++filter)
      for (int64_t tap = 0, count = std::ssize(taps); tap < count; ++tap)
        weights[filter / FilterBank::filters * count + tap][filter % FilterBank::filters] =
            filter < result.shape[1] ? buffers.input<int8_t>(Weight)[filter * count + tap] : 0;

    const std::array grid = {result.shape[0], ceilDiv(result.shape[2], FilterBank::rows), banks,
                             ceilDiv(result.shape[3], longestRun)};
    parallelFor(elementCount(grid), std::min(result.shape[3], longestRun) * taps.size() / 4,
                [&](int64_t item, int64_t end) {
                  for (Index at = Index::unravel(item, grid); item < end; ++item, at.advance(grid))
                    computeBlock(buffers, pixels, weights + at[2] * taps.size(), at);
                });
  }

private:
  /// `at` counts images, groups of rows, banks of filters and runs of columns.
  void computeBlock(const Buffers &buffers, const uint8_t *pixels,
                    const FilterBank::Values *weights, const Index &at) const {
    int64_t column = at[3] * longestRun, count = std::min(longestRun, result.shape[3] - column);
    int64_t filters = result.shape[1];
    FilterBank bank{taps, weights, {}, {}, {}, {}};
    Run room[FilterBank::rows][FilterBank::filters];
    std::optional<int64_t> places[FilterBank::rows][FilterBank::filters];
    for (int64_t r = 0; r < FilterBank::rows; ++r) {
      int64_t row = at[1] * FilterBank::rows + r;
      bank.inputs[r] =
          pixels + at[0] * image.strides[0] + column +
          std::min(row, result.shape[2] - 1) * layer.window.strides[0] * image.strides[2];
      for (int64_t f = 0; f < FilterBank::filters; ++f) {
        int64_t filter = at[2] * FilterBank::filters + f;
        bank.outputs[r][f] = room[r][f].data();
        if (row >= result.shape[2] || filter >= filters)
          continue;
        places[r][f] = result.offsetOf(std::array{at[0], filter, row, column});
        bank.multipliers[f] = layer.hasMultipliers ? buffers.input(Bias)[filter] : 1;
        bank.shifts[f] = buffers.input(Bias)[layer.hasMultipliers * filters + filter];
        if (result.type == ElementType::F32)
          bank.outputs[r][f] = buffers.output() + *places[r][f];
      }
    }
    simd::applyFilters(bank, count);
    for (int64_t r = 0; r < FilterBank::rows; ++r)
      for (int64_t f = 0; f < FilterBank::filters; ++f)
        if (places[r][f])
          finish(bank.outputs[r][f], count, buffers, *places[r][f]);
  }

  void finish(float *values, int64_t count, const Buffers &buffers, int64_t place) const {
    std::array<Run, 2> literals;
    auto apply = [&](Function function, std::initializer_list<float> arguments) {
      for (size_t i = 0; i < arguments.size(); ++i)
        simd::fill(literals[i].data(), std::data(arguments)[i], count);
      simd::apply(function, values, values, literals[0].data(), literals[1].data(), count);
    };
    for (const auto &[function, arguments] : layer.activation.instructions) {
      auto literal = [&](size_t i) {
        return i < arguments.size() ? layer.activation.literals[arguments[i].index] : 0;
      };
      apply(function, {literal(1), literal(2)});
    }
    if (layer.outputScale != 1)
      apply(Function::Mul, {layer.outputScale});
    if (layer.outputZero != 0)
      apply(Function::Add, {layer.outputZero});
    if (result.type == ElementType::U8) {
      apply(Function::RoundEven, {});
      simd::convert(buffers.output<uint8_t>() + place, values, count);
    }
  }

  LinearLayer layer;
  /// `image` includes any padding.
  Layout image, interior, result;
  Selection copyInterior;
  /// Where each of a filter's weights reads, from the window's first pixel.
  Shape taps;
  int64_t banks, imageAt;
};

} // namespace

Selection selectBytePlanes(const Call &call, const LinearLayer &layer) {
  auto isRowMajor = [](const Layout &operand) { return operand.isRowMajor(); };
  if (!layer.isInteger || !layer.suitsPlanes() || !std::ranges::all_of(call.inputs, isRowMajor) ||
      !call.outputs[0].isRowMajor())
    return nullptr;
  return std::make_unique<BytePlanes>(call, layer);
}

} // namespace nncc::cpu
