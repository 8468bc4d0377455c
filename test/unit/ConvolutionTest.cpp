// Convolutions, dense layers and their int8 forms, compared with the reference kernels.

#include "test/unit/KernelCheck.h"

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
        if (groups < 16)
          check({"conv_transpose",
                 {image(input), plain(weight), plain({16})},
                 window(rank, stride, 1, 1, 1,
                        {{"groups", ints({groups})},
                         {"output_padding", ints(Shape(rank, stride - 1))}})});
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
    check({"dense",
           {plain({2, 5, 19}), plain({23, 19}), plain({23}), plain({2, 5, 23})},
           {{"activation", activation.encode()}}});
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
