// Convolutions, dense layers and their int8 forms, compared with the reference kernels.

#include "runtime/backends/Workers.h"
#include "runtime/kernels/Linear.h"
#include "test/unit/KernelCheck.h"

#include <random>

namespace nncc::test {
namespace {

TEST(Kernels, Convolutions) {
  for (size_t rank : {1, 2, 3})
    for (int64_t groups : {1, 2, 16})
      for (int64_t stride : {1, 2}) {
        Shape input = {2, 16}, weight = {16, 16 / groups};
        input.resize(rank + 2, 7);
        weight.resize(rank + 2, 3);
        Case test{"conv",
                  {image(input), plain(weight), plain({16})},
                  window(rank, stride, 1, 1, 0, {{"groups", ints({groups})}})};
        check(test);
        test.inputs.push_back(completeCall(test).outputs[0]);
        test.attributes["activation"] = Program::of(Function::Relu).encode();
        check(test);
        check({"conv_transpose",
               {image(input), plain(weight), plain({16})},
               window(rank, stride, 1, 1, 1,
                      {{"groups", ints({groups})},
                       {"output_padding", ints(Shape(rank, stride - 1))}})});
      }
}

TEST(Kernels, GroupedConvolutionsWhoseRowsTheWorkersCannotShareEvenly) {
  for (int64_t groups : {24, 192})
    for (auto [batch, height] : {std::pair<int64_t, int64_t>{1, 1}, {1, 4}, {2, 5}})
      check({"conv",
             {image({batch, 192, height, 9}), plain({192, 192 / groups, 7, 7}), plain({192})},
             window(2, 1, 1, 3, 3, {{"groups", ints({groups})}})});
}

/// Draws layers of every kind, small enough for the reference kernels.
class RandomLayers {
public:
  Case layer(bool isTransposed) {
    Case test = drawWindow();
    test.kernel = isTransposed ? "conv_transpose" : "conv";
    if (isTransposed) {
      Shape extra = test.attributes["strides"].integers;
      for (int64_t &size : extra)
        size = below(size);
      test.attributes["output_padding"] = ints(extra);
    }
    Shape order = rowMajorOrder(weight.size());
    if (below(2))
      std::ranges::shuffle(order, generator);
    test.inputs.push_back(Layout::dense(F32, weight, order));
    test.inputs.push_back(below(4) ? plain({weight[0]}) : plain({}).broadcastTo(Shape{weight[0]}));
    test.like = image(Shape(weight.size(), 2));
    test.constantWeight = below(4) == 0;
    if (below(2)) {
      Layout result = completeCall(test).outputs[0];
      test.inputs.push_back(below(4) ? result : plain(result.shape));
    }
    if (below(2))
      test.attributes["activation"] =
          Program::of(below(2) ? Function::Relu : Function::HardSwish).encode();
    return test;
  }

  Case weightGradient() {
    Case test = drawWindow();
    test.kernel = "conv_weight_gradient";
    test.attributes["kernel"] = ints({weight.begin() + 2, weight.end()});
    Shape gradient = test.inputs[0].shape;
    gradient[1] = weight[0];
    for (size_t axis = 2; axis < gradient.size(); ++axis)
      gradient[axis] = 1 + below(gradient[axis] + 2);
    test.inputs.push_back(image(gradient));
    test.like = Layout::dense(F32, Shape(weight.size(), 2), weightGradientOrder(weight.size()));
    return test;
  }

private:
  int64_t below(int64_t bound) { return generator() % bound; }
  int64_t oneOf(const Shape &choices) { return choices[below(std::ssize(choices))]; }

  /// A case with an image and a window. It also sets `weight`.
  Case drawWindow() {
    int64_t rank = 1 + below(3), groups = oneOf({1, 1, 1, 2, 3});
    const Shape counts = rank == 1 ? Shape{1, 3, 16, 24, 40, 64, 70, 144} : Shape{1, 3, 8, 19};
    weight = {groups * oneOf(counts), oneOf(counts)};
    if (below(3) == 0)
      weight = {groups = oneOf({2, 16, 35}), 1};
    Shape input = {1 + below(2), groups * weight[1]}, strides, dilations, pads(2 * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      bool isLast = axis + 1 == rank;
      weight.push_back(isLast ? oneOf({1, 2, 3, 3, 4, 5, 5}) : 1 + below(3));
      strides.push_back(oneOf({1, 1, 2, 2, 3}));
      dilations.push_back(oneOf({1, 1, 1, 2, 3}));
      int64_t extent = (weight.back() - 1) * dilations.back() + 1;
      pads[axis] = below(extent / 2 + 2);
      pads[axis + rank] = below(extent / 2 + 2);
      // There must be a result, whether the padding is added or trimmed.
      int64_t padding = pads[axis] + pads[axis + rank];
      input.push_back(std::abs(extent - padding) + 1 + padding / extent +
                      below(isLast ? 60 / rank / rank + 8 : 2));
    }
    return {{},
            {below(5) ? image(input) : plain(input)},
            {{"strides", ints(strides)},
             {"dilations", ints(dilations)},
             {"pads", ints(pads)},
             {"groups", ints({groups})}}};
  }

  std::mt19937 generator{1};
  Shape weight;
};

TEST(Kernels, RandomConvolutions) {
  RandomLayers random;
  for (int i = 0; i < 200 && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    check(random.layer(/*isTransposed=*/i % 2));
  }
}

TEST(Kernels, RandomWeightGradients) {
  RandomLayers random;
  for (int i = 0; i < 150 && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    check(random.weightGradient());
  }
}

/// Checks a layer with a constant weight, alone and with each kind of epilogue.
void checkWithEpilogues(Case test, const char *implementation, double tolerance = 1e-4) {
  test.like = image({2, 2, 2, 2});
  EXPECT_EQ(selectImplementation(host(), completeCall(test))->name, implementation);
  check(test, tolerance);
  test.inputs.push_back(completeCall(test).outputs[0]);
  for (Function activation : {Function::Relu, Function::HardSwish}) {
    test.attributes["activation"] = Program::of(activation).encode();
    check(test, tolerance);
  }
}

TEST(Kernels, WinogradConvolutions) {
  for (const auto &[input, filters] : {std::pair<Shape, int64_t>{{1, 16, 8, 8}, 16},
                                       {{2, 21, 7, 13}, 37},
                                       {{1, 150, 3, 5}, 70},
                                       {{1, 3, 67, 45}, 5}})
    for (auto [before, after] : {std::pair(1, 1), {0, 0}, {2, 5}})
      checkWithEpilogues(
          {"conv",
           {image(input), plain({filters, input[1], 3, 3}), plain({filters})},
           window(2, 1, 1, before, after, {{"groups", ints({1})}, {"winograd", {}}})},
          "simd:winograd", 3e-4);
}

TEST(Kernels, ConvolutionsAsOneProduct) {
  for (const Layout &input : {plain({2, 3, 37, 41}), image({2, 3, 37, 41}), image({1, 10, 9, 200})})
    for (auto [size, stride, pad] :
         {std::array{1, 1, 0}, {1, 2, 0}, {3, 2, 1}, {7, 2, 3}, {2, 1, 0}})
      checkWithEpilogues({"conv",
                          {input, plain({70, input.shape[1], size, size}), plain({70})},
                          window(2, stride, 1, pad, pad / 2, {{"groups", ints({1})}})},
                         "simd:product");
}

TEST(Kernels, ConvolutionsWithFewFilters) {
  for (int64_t filters : {1, 3})
    for (const Shape &input : {Shape{2, 3, 1100}, Shape{1, 21, 9, 40}})
      for (auto arranged : {plain, image})
        for (int64_t stride : {1, 3}) {
          const size_t rank = input.size() - 2;
          Shape weight = {filters, input[1]};
          weight.resize(input.size(), 5);
          Case test{stride == 1 ? "conv" : "conv_transpose",
                    {arranged(input, F32), plain(weight), plain({filters})},
                    window(rank, stride, 2, 3, 1,
                           {{"groups", ints({1})},
                            {"output_padding", ints(Shape(rank, 0))},
                            {"activation", Program::of(Function::Relu).encode()}})};
          test.inputs.push_back(completeCall(test).outputs[0]);
          check(test);
        }
}

TEST(Kernels, LayersAndProductsOnOneDnn) {
  if (hostIsa() < Isa::Avx2 || getenv("NNCC_TEST_CUDA") || !getenv("NNCC_ONEDNN_LIBRARY"))
    GTEST_SKIP();
  const Target target{Backend::Cpu, hostIsa(), 2, OneDnnUse::WhereverItCan};
  Case layer{"conv",
             {image({2, 32, 30, 9}), plain({48, 32, 3, 3}), plain({48})},
             window(2, 1, 1, 1, 0, {{"groups", ints({1})}})};
  layer.inputs.push_back(completeCall(layer).outputs[0]);
  for (const Case &test : {layer, Case{"matmul", {plain({3, 70, 40}), plain({3, 40, 50})}}}) {
    EXPECT_TRUE(selectImplementation(target, completeCall(test))->usesOneDnn);
    expectClose(run(target, test), run({Backend::Reference}, test), 1e-4);
  }
}

TEST(Kernels, SlidingDepthwiseConvolutions) {
  for (int64_t size : {3, 5})
    for (int64_t stride : {1, 2})
      for (auto [before, after] : {std::pair(1, 1), {0, 0}, {6, 2}})
        checkWithEpilogues({"conv",
                            {image({2, 37, 9, 23}), plain({37, 1, size, size}), plain({37})},
                            window(2, stride, 1, before, after, {{"groups", ints({37})}})},
                           "simd:depthwise_conv");
}

Case weightGradientOf(const Shape &input, int64_t filters, int64_t size, int64_t groups) {
  Shape gradient = input;
  gradient[1] = filters;
  return {"conv_weight_gradient",
          {image(input), image(gradient)},
          window(2, 1, 1, size / 2, size / 2,
                 {{"groups", ints({groups})}, {"kernel", ints({size, size})}}),
          Layout::dense(F32, Shape(4, 2), weightGradientOrder(4))};
}

TEST(Kernels, LayersThatAreCutIntoParts) {
  // Several panels along channels and along filters, more taps than a tile takes, and many pixels.
  for (const auto &[input, weight] : {std::pair<Shape, Shape>{{1, 300, 3, 3}, {130, 300, 3, 3}},
                                      {{2, 1300, 2, 2}, {200, 1300, 1, 1}},
                                      {{1, 5, 12, 12}, {7, 5, 9, 9}},
                                      {{2, 2, 90, 80}, {5, 2, 2, 2}}})
    for (bool constantWeight : {false, true})
      for (int64_t stride : {1, 2}) {
        Case test{stride == 1 ? "conv" : "conv_transpose",
                  {image(input), plain(weight), plain({weight[0]})},
                  window(2, stride, 1, 1, 0,
                         {{"groups", ints({1})},
                          {"output_padding", ints({1, 0})},
                          {"activation", Program::of(Function::Relu).encode()}})};
        test.constantWeight = constantWeight;
        test.inputs.push_back(completeCall(test).outputs[0]);
        check(test, 3e-4);
      }
  check(weightGradientOf({1, 250, 12, 11}, 530, 1, 1));
  check(weightGradientOf({2, 20, 30, 31}, 9, 3, 1), 3e-4);
  check(weightGradientOf({2, 20, 70, 61}, 20, 3, 20), 3e-4);
}

TEST(Kernels, WeightGradientsOverAMillionPixelsStayAccurate) {
  for (int64_t groups : {1, 2}) {
    Case test = weightGradientOf({4, 2, 512, 512}, 2, 1, groups);
    test.value = [](size_t, int64_t i) { return 0.3 + i % 7 * 0.1; };
    check(test, 1e-4);
  }
}

TEST(Kernels, TrainingLayersNeedNoMoreScratchOnFewerThreads) {
  RandomLayers random;
  for (int i = 0; i < 100; ++i) {
    Case test = i % 2 ? random.weightGradient() : random.layer(i % 4);
    test.constantWeight = false;
    int64_t previous = 0;
    for (int threads : {1, 2, 3, 8}) {
      int64_t bytes = selectImplementation(host(threads), completeCall(test))->scratchBytes;
      EXPECT_GE(bytes, previous);
      previous = bytes;
    }
  }
}

TEST(Kernels, DenseWithEveryActivation) {
  using enum Function;
  for (Function each :
       {Relu, LeakyRelu, Clip, Sigmoid, HardSigmoid, Tanh, Elu, Silu, Gelu, GeluTanh, HardSwish}) {
    Program activation;
    std::vector<Program::Argument> arguments(1);
    while (std::ssize(arguments) < arityOf(each))
      arguments.push_back(activation.addLiteral(0.3f * arguments.size()));
    activation.append(each, arguments);
    Case test{"dense",
              {plain({2, 5, 19}), plain({23, 19}), plain({23}), plain({2, 5, 23})},
              {{"activation", activation.encode()}}};
    check(test);
    test.constantWeight = false;
    test.inputs[1] = plain({19, 23}).transposed(Shape{1, 0});
    check(test);
  }
}

/// Inputs that make every pair of products as large as it can be, with either sign.
double worstCase(size_t input, int64_t i, int limit) {
  if (input == 1)
    return i / 144 % 3 == 2 ? i * 7919 % (2 * limit + 1) - limit
           : i / 144 % 3    ? limit
           : limit == 127   ? -128
                            : -limit;
  return i % 11 == 0 ? i * 31 % 256 : 255;
}

/// Checks an int8 layer to within one step of a uint8 result, and closely for a float one.
void checkInt8(Case test, int limit) {
  int64_t channels = test.inputs[1].shape[0], products = test.inputs[1].elements() / channels;
  test.inputs.insert(test.inputs.begin() + 2, plain({2, channels}));
  test.value = [=](size_t input, int64_t i) {
    return input != 2     ? worstCase(input, i, limit)
           : i < channels ? 0.45 / limit / products
                          : 120 + i % 7;
  };
  if (limit <= 64)
    test.attributes["narrow_weight"] = {};
  Layout like = test.like.value_or(test.inputs[0]);
  for (ElementType result : {U8, F32}) {
    like.type = result;
    test.like = like;
    check(test, 1e-5, result == U8 ? 1 : 0);
    if (!like.isChannelsLast() || !completeCall(test).outputs[0].isChannelsLast())
      continue;
    Case fused = test;
    fused.inputs.push_back(completeCall(test).outputs[0]);
    fused.inputs.back().type = U8;
    fused.attributes.insert({{"residual_scale", reals({-0.4})},
                             {"output_scale", reals({1.3})},
                             {"output_zero", reals({9})},
                             {"activation", Program::of(Function::Relu).encode()}});
    check(fused, 1e-4, result == U8 ? 1 : 0);
  }
}

TEST(Kernels, Int8LayersNeverSaturate) {
  for (int limit : {127, 64}) {
    checkInt8({"dense", {plain({5, 144}, U8), plain({19, 144}, I8)}}, limit);
    checkInt8({"dense", {plain({1, 37}, U8), plain({70, 37}, I8)}}, limit);
    for (size_t rank : {1, 2, 3})
      for (auto [channels, groups] : {std::pair(16, 1), {3, 1}, {16, 2}, {32, 32}}) {
        Shape input = {2, channels}, weight = {32, channels / groups};
        input.resize(rank + 2, 6);
        weight.resize(rank + 2, 3);
        Case test{"conv",
                  {image(input, U8), plain(weight, I8)},
                  window(rank, 2, 1, 1, 2, {{"groups", ints({groups})}})};
        checkInt8(test, limit);
        test.attributes["pad_value"] = reals({201});
        checkInt8(test, limit);
        checkInt8({"conv_transpose", test.inputs,
                   window(rank, 2, 1, 1, 1,
                          {{"groups", ints({groups})}, {"output_padding", ints(Shape(rank, 0))}})},
                  limit);
      }
  }
}

TEST(Kernels, Int8LayersThatAddFourProductsIn16Bits) {
  // Each four reaches the limit of 128, with either sign.
  static constexpr double weights[] = {64, 64, -64, 0,  0,  0,  -1,  -63,
                                       32, 32, -64, 64, 32, 32, -64, 64};
  for (int64_t channels : {16, 48}) {
    Case test{"conv",
              {image({1, channels, 9, 7}, U8), plain({37, channels, 1, 1}, I8), plain({37})},
              window(2, 1, 1, 1, 0, {{"groups", ints({1})}, {"narrow_weight", ints({4})}}),
              image({2, 2, 2, 2})};
    test.value = [](size_t input, int64_t i) {
      return input == 1 ? weights[i % 16] : worstCase(input, i, 0);
    };
    check(test, 0);
  }
}

TEST(Kernels, Int8FirstAndDepthwiseLayers) {
  for (int limit : {127, 64})
    for (int64_t size : {1, 3, 5})
      for (int64_t stride : {1, 2})
        for (auto [input, groups] : {std::pair(plain({2, 3, 11, 21}, U8), 1),
                                     {plain({1, 6, 11, 21}, U8), 1},
                                     {image({1, 40, 7, 9}, U8), 40}})
          checkInt8({"conv",
                     {input, plain({40, input.shape[1] / groups, size, size}, I8)},
                     window(2, stride, 1, size / 2, 0,
                            {{"groups", ints({groups})}, {"pad_value", reals({201})}}),
                     image({2, 2, 2, 2})},
                    limit);
}

TEST(Kernels, Int8ConvolutionInBands) {
  for (int64_t width : {9, 700})
    for (int64_t stride : {1, 2})
      checkInt8(
          {"conv",
           {image({2, 3, 41, width}, U8), plain({4, 3, 3, 3}, I8)},
           window(2, stride, 1, stride - 1, 0, {{"groups", ints({1})}, {"pad_value", reals({7})}}),
           plain({2, 2, 2, 2})},
          127);
}

TEST(Kernels, Int8ConvolutionOnPlanes) {
  for (auto [channels, filters, width] :
       {std::array<int64_t, 3>{1, 1, 9}, {3, 6, 700}, {64, 4, 40}})
    for (int64_t pad : {0, 2}) {
      Case test{
          "conv",
          {plain({2, channels, 7, width}, U8), plain({filters, channels, 3, 3}, I8)},
          window(2, 1, pad / 2 + 1, pad, 0, {{"groups", ints({1})}, {"pad_value", reals({7})}})};
      checkInt8(test, 127);
      test.attributes["strides"] = ints({2, 1});
      test.attributes.insert({{"output_scale", reals({0.7})},
                              {"output_zero", reals({9})},
                              {"activation", Program::of(Function::Relu).encode()}});
      checkInt8(test, 127);
    }
}

TEST(Kernels, Int8MatrixProducts) {
  auto extremes = [](size_t input, int64_t i) { return worstCase(input, i, 127); };
  check({"matmul",
         {plain({3, 7, 144}, U8), plain({3, 9, 144}, I8).transposed(Shape{0, 2, 1})},
         {{"input_zero", reals({3})}, {"output_scale", reals({1e-6})}},
         {},
         extremes});
}

} // namespace
} // namespace nncc::test
