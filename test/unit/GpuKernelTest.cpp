// Layouts and types that only plans for a GPU have.

#include "test/unit/KernelCheck.h"

namespace nncc::test {
namespace {

/// One step of bfloat16, which is as far as a result moves if its sum rounds the other way.
constexpr double bfloatStep = 1.0 / 128;

#define REQUIRE_GPU()                                                                              \
  if (!getenv("NNCC_TEST_CUDA"))                                                                   \
  GTEST_SKIP() << "no fast kernel of the CPU takes these"

Attributes convolution(size_t rank, int64_t stride, int64_t before, int64_t after,
                       int64_t groups = 1) {
  return window(rank, stride, 1, before, after, {{"groups", ints({groups})}});
}

TEST(Kernels, BfloatsRoundToTheNearestOrEven) {
  static constexpr double values[] = {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-8 + 0x1p-20,
                                      -3.4e38,    NAN,        0};
  const Case cast{"map",
                  {plain({6})},
                  {{"program", Program::of(Function::Identity).encode()}},
                  plain({6}, BF16),
                  [](size_t, int64_t i) { return values[i]; }};
  expectClose(run({Backend::Reference}, cast), {1, 1 + 0x1p-6, 1 + 0x1p-7, -INFINITY, NAN, 0}, 0);
  check(cast, 0);
}

TEST(Kernels, BfloatOperandsGiveTheRoundedResultOfFloats) {
  // Small integers are the same in both types.
  auto integers = [](size_t, int64_t i) { return i * 7919 % 31 - 15.0; };
  auto resultsIn = [&](ElementType type) {
    const Layout reversed =
        image({1, 8, 9, 9}, type).sliced(Shape{0, 0, 8, 0}, Shape{1, 1, -1, 1}, Shape{1, 8, 9, 9});
    return run({Backend::Reference}, {"conv",
                                      {reversed, plain({4, 8, 3, 3}, type), plain({4})},
                                      convolution(2, 1, 1, 1),
                                      image({1, 4, 9, 9}, type),
                                      integers});
  };
  std::vector<double> expected = resultsIn(F32);
  for (double &value : expected)
    value = apply(Function::RoundToBfloat, static_cast<float>(value));
  expectClose(resultsIn(BF16), expected, 0);
}

TEST(Kernels, ConvolutionsWithTheChannelsFirst) {
  REQUIRE_GPU();
  for (size_t rank : {2, 3})
    for (auto [stride, before, after] : {std::array<int64_t, 3>{1, 1, 1}, {2, 1, 1}, {2, 0, 1}}) {
      Shape input = {2, 6}, weight = {6, 3};
      input.resize(rank + 2, 8);
      weight.resize(rank + 2, 3);
      Case test{"conv",
                {plain(input), plain(weight), plain({6})},
                convolution(rank, stride, before, after, 2)};
      const Layout result = completeCall(test).outputs[0];
      test.inputs.push_back(result);
      check(test);

      Attributes backwards = test.attributes;
      backwards["output_padding"] = ints(Shape(rank, (5 + before + after) % stride));
      check({"conv_transpose",
             {result, plain(weight), plain({6}), plain(input)},
             backwards,
             {},
             {},
             false});
      test.attributes["kernel"] = ints(Shape(rank, 3));
      check({"conv_weight_gradient", {plain(input), result}, test.attributes});
    }
}

TEST(Kernels, WindowsInEitherOrderAndType) {
  REQUIRE_GPU();
  for (const Layout &input :
       {plain({2, 3, 13, 16}), plain({1, 3, 6, 11}), image({1, 12, 7, 9}, BF16)})
    for (auto [size, stride] : {std::pair<int64_t, int64_t>(3, 1), {3, 2}, {5, 2}}) {
      const int64_t channels = input.shape[1], pad = size / 2;
      const double tolerance = input.type == BF16 ? bfloatStep : 1e-5;
      Case depthwise{"conv",
                     {input, plain({channels, 1, size, size}), plain({channels})},
                     convolution(2, stride, pad, pad, channels)};
      depthwise.inputs.push_back(completeCall(depthwise).outputs[0]);
      check(depthwise, tolerance);

      Attributes pooling = window(2, stride, 1, pad, pad,
                                  {{"kernel", ints({size, size})},
                                   {"counted_pads", ints({0, 0, 0, 0})},
                                   {"sizes", ints({input.shape[2], input.shape[3]})}});
      const Case largest{"arg_max_pool", {input}, pooling};
      const std::vector<Layout> pooled = completeCall(largest).outputs;
      check(largest, 0);
      check({"avg_pool", {input}, pooling}, tolerance);
      check({"max_pool_gradient", pooled, pooling}, tolerance);
    }
}

TEST(Kernels, ReductionsAndMasksInEitherOrderAndType) {
  REQUIRE_GPU();
  for (const Layout &input : {plain({3, 11, 40, 52}), image({3, 24, 40, 52}, BF16)}) {
    const double tolerance = input.type == BF16 ? bfloatStep : 1e-5;
    const Layout wide = Layout::dense(F32, input.shape, input.order());
    for (const Shape &axes : {Shape{0, 2, 3}, Shape{2, 3}, Shape{1}}) {
      check({"moments", {input}, {{"axes", ints(axes)}}, wide}, 1e-5);
      check({"normalize", {input}, {{"axes", ints(axes)}, {"epsilon", reals({1e-3})}}}, tolerance);
    }
    check({"softmax", {input}, {{"axes", ints({1})}}}, tolerance);
    const Case packing{
        "pack_mask", {input}, {{"axis", ints({1})}, {"low", reals({0})}, {"high", reals({1.5})}}};
    check(packing, 0);
    check({"apply_mask",
           {input, completeCall(packing).outputs[0]},
           {{"axis", ints({1})}, {"slope", reals({0.25})}},
           {},
           [](size_t, int64_t i) { return i * 7919 % 256; }},
          0);
  }
}

TEST(Kernels, ProductsOfBfloats) {
  REQUIRE_GPU();
  // Factors that are float32 are rounded on the way, so these are exact in both types.
  auto quarters = [](size_t, int64_t i) { return i * 7919 % 17 / 4.0 - 2; };
  for (ElementType other : {BF16, F32})
    for (ElementType result : {BF16, F32}) {
      check({"matmul",
             {plain({3, 9, 16}, BF16), plain({16, 8}, other).broadcastTo(Shape{3, 16, 8})},
             {},
             plain({3, 9, 8}, result),
             quarters},
            bfloatStep);
      check({"dense",
             {plain({5, 16}, BF16), plain({8, 16}, other), plain({8}, other)},
             {{"activation", Program::of(Function::Relu).encode()}},
             plain({5, 8}, result),
             quarters},
            bfloatStep);
      check({"conv",
             {image({2, 8, 6, 6}, BF16), plain({8, 8, 3, 3}, other), plain({8}, other)},
             convolution(2, 1, 1, 1),
             image({2, 8, 6, 6}, result),
             quarters},
            4 * bfloatStep);
    }
}

TEST(Kernels, ALargeMapOfOddSize) {
  REQUIRE_GPU();
  check({"map",
         {plain({300007}), plain({300007})},
         {{"program", Program::of(Function::Add).encode()}}},
        0);
}

} // namespace
} // namespace nncc::test
