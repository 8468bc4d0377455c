// Groups of calls in bands of any height and in any number of lanes, against the same calls whole.

#include "runtime/backends/Workers.h"
#include "runtime/bands/Schedule.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/kernels/Kernel.h"
#include "test/unit/KernelCheck.h"

#include <cstring>
#include <random>

namespace nncc::test {
namespace {

using Floats = std::vector<float>;

/// A seeded chain of windows, with branches that join it again or leave it.
class RandomGroup {
public:
  RandomGroup(unsigned seed, int64_t height) : generator(seed) {
    append({"map", {plain({1, 2, height, 5})}, {{"program", Program::of(Function::Neg).encode()}}},
           {std::nullopt});
    for (int64_t count = 2 + below(6); count > 0; --count)
      below(3) == 0 ? addResidual() : addWindow();
    layers.back().isExported = true;
    layers[below(std::ssize(layers))].isExported = true;
  }

  std::vector<bands::Layer> layers;

private:
  int64_t below(int64_t bound) { return generator() % bound; }
  size_t last() const { return layers.size() - 1; }
  const Layout &resultOf(size_t layer) const { return layers[layer].call.outputs[0]; }

  void append(const Case &test, std::vector<std::optional<size_t>> producers) {
    producers.resize(test.inputs.size());
    int64_t scale =
        producers[0] ? layers[*producers[0]].scale * test.attributes.at("strides").integers[0] : 1;
    layers.push_back({completeCall(test), 2, scale, std::move(producers), false});
  }

  void addConvolution(int64_t size, Attributes attributes, std::optional<size_t> residual = {}) {
    attributes["groups"] = ints({1});
    Case test{"conv",
              {resultOf(last()), plain({2, 2, size, 1}), plain({2})},
              attributes,
              image({2, 2, 2, 2})};
    if (residual)
      test.inputs.push_back(resultOf(*residual));
    append(test, {last(), {}, {}, residual});
  }

  static Attributes alongHeight(int64_t stride, int64_t dilation, int64_t before, int64_t after) {
    return {{"strides", ints({stride, 1})},
            {"dilations", ints({dilation, 1})},
            {"pads", ints({before, 0, after, 0})}};
  }

  void addResidual() {
    size_t skipped = last();
    addConvolution(3, alongHeight(1, 1, 1, 1));
    int64_t before = below(5);
    addConvolution(3, alongHeight(1, 2, before, 4 - before), skipped);
  }

  void addWindow() {
    int64_t size = 1 + below(4), dilation = 1 + below(2), extent = (size - 1) * dilation + 1;
    int64_t stride = 1 + below(3), before = below(extent), after = below(extent), kind = below(3);
    if (resultOf(last()).shape[2] < extent + stride)
      return;
    Attributes attributes = alongHeight(stride, kind == 2 ? 1 : dilation, before, after);
    if (kind == 0)
      return addConvolution(size, attributes);
    attributes["kernel"] = ints({kind == 2 ? extent : size, 1});
    attributes["counted_pads"] = ints({below(before + 1), 0, below(after + 1), 0});
    append(
        {kind == 1 ? "max_pool" : "avg_pool", {resultOf(last())}, attributes, image({2, 2, 2, 2})},
        {last()});
  }

  std::mt19937 generator;
};

/// The inputs that come from outside, and each layer's whole result.
struct Tensors {
  explicit Tensors(const std::vector<bands::Layer> &layers) {
    std::minstd_rand generator(1); // NOLINT(cert-msc51-cpp): a test repeats itself.
    for (const bands::Layer &layer : layers) {
      auto &own = inputs.emplace_back();
      for (const Layout &input : layer.call.inputs)
        std::ranges::generate(own.emplace_back(input.elements()),
                              [&] { return generator() % 9 / 4.0f - 1; });
      results.emplace_back(layer.call.outputs[0].elements(), NAN);
    }
  }

  std::vector<std::vector<Floats>> inputs;
  std::vector<Floats> results;
};

void runCall(const Call &call, const std::vector<void *> &operands) {
  verify(call);
  findKernel(call.kernel)
      .reference(call,
                 {std::span(operands).first(call.inputs.size()), std::span(operands).last(1)});
}

Tensors runWhole(const std::vector<bands::Layer> &layers) {
  Tensors tensors(layers);
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    std::vector<void *> operands;
    for (size_t i = 0; std::optional<size_t> producer : layers[layer].producers) {
      operands.push_back(producer ? tensors.results[*producer].data()
                                  : tensors.inputs[layer][i].data());
      ++i;
    }
    operands.push_back(tensors.results[layer].data());
    runCall(layers[layer].call, operands);
  }
  return tensors;
}

void runStep(const bands::Step &step, int64_t turn, Tensors &tensors, Floats &scratch) {
  std::vector<void *> operands;
  for (const bands::Operand &operand : step.operands) {
    size_t i = operands.size();
    Layout layout = i < step.call.inputs.size() ? step.call.inputs[i] : step.call.outputs[0];
    layout.offset += (turn - step.turns.begin) * operand.turnStride;
    Floats &whole =
        operand.input ? tensors.inputs[step.layer][*operand.input] : tensors.results[step.layer];
    Floats &buffer = operand.isInScratch ? scratch : whole;
    ASSERT_GE(layout.byteRange().first, 0);
    ASSERT_LE(layout.byteRange().second, buffer.size() * sizeof(float));
    operands.push_back(buffer.data() + layout.offset);
  }
  runCall(step.call, operands);
}

Tensors runInBands(const bands::Group &group) {
  bands::Schedule schedule(group, Target{Backend::Reference}.withWorkers(group.lanes));
  Tensors tensors(group.layers);
  for (const std::vector<bands::Step> &lane : schedule.lanes) {
    // No lane may rely on what another has left.
    Floats scratch(schedule.scratchBytes / sizeof(float), NAN);
    int64_t turns = 0;
    for (const bands::Step &step : lane)
      turns = std::max(turns, step.turns.end);
    for (int64_t turn = 0; turn < turns; ++turn)
      for (const bands::Step &step : lane)
        if (step.turns.contains(turn))
          runStep(step, turn, tensors, scratch);
  }
  return tensors;
}

TEST(Bands, GiveTheSameBitsAsWholeCalls) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    std::vector<bands::Layer> layers = RandomGroup(seed, 20 + seed % 61).layers;
    Tensors expected = runWhole(layers);
    for (auto [rows, lanes] : {std::pair(1, 1), {1, 3}, {2, 2}, {5, 1}, {8, 4}}) {
      SCOPED_TRACE(text("seed {}, {} rows, {} lanes", seed, rows, lanes));
      Tensors actual = runInBands({layers, rows, lanes});
      for (size_t layer = 0; layer < layers.size(); ++layer)
        if (layers[layer].isExported) {
          ASSERT_EQ(actual.results[layer], expected.results[layer]);
        }
    }
  }
}

TEST(Bands, TakeNoMoreStepsOrMemoryForATallerImage) {
  // All strides divide these heights' difference, so both end alike.
  constexpr int64_t period = 6 * 6 * 6 * 6 * 6;
  for (unsigned seed = 0; seed < 10; ++seed) {
    bands::Schedule low({RandomGroup(seed, 4 * period).layers, 1, 1}, {Backend::Reference}),
        high({RandomGroup(seed, 8 * period).layers, 1, 1}, {Backend::Reference});
    EXPECT_EQ(high.lanes[0].size(), low.lanes[0].size());
    EXPECT_EQ(high.scratchBytes, low.scratchBytes);
  }
}

TEST(Bands, FollowPartsThroughViews) {
  // Three samples of 4x6, which lie within each of two time steps.
  Layout tensor = plain({2, 3, 4, 6});
  auto samples = bands::Parts::along(tensor, 1, 3);
  EXPECT_EQ(samples.axisOf(tensor.transposed(Shape{3, 2, 1, 0})), 2);
  EXPECT_EQ(samples.axisOf(*tensor.reshaped(Shape{2, 12, 6})), 1);
  EXPECT_EQ(samples.axisOf(*tensor.reshaped(Shape{6, 24})), std::nullopt);
  EXPECT_EQ(samples.axisOf(*tensor.reshaped(Shape{2, 2, 36})), std::nullopt);
  EXPECT_EQ(samples.axisOf(tensor.sliced(Shape{0, 2, 0, 0}, Shape{1, -1, 1, 1}, tensor.shape)),
            std::nullopt);
  Layout corner = tensor.sliced(Shape{1, 0, 2, 1}, Shape(4, 1), Shape{1, 3, 2, 5});
  EXPECT_EQ(samples.shrink(corner, 2),
            plain({2, 2, 4, 6}).sliced(Shape{1, 0, 2, 1}, Shape(4, 1), Shape{1, 2, 2, 5}));
}

} // namespace
} // namespace nncc::test
