// One table of calls, each run on every backend and compared with the reference kernel.

#include "runtime/kernels/Kernel.h"
#include "runtime/backends/Backend.h"
#include "runtime/backends/Workers.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/core/Copy.h"
#include "runtime/core/Index.h"
#include "runtime/core/Program.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

namespace nncc {
namespace {

using enum ElementType;
using Attributes = decltype(Call::attributes);

Layout plain(const Shape &shape, ElementType type = F32) { return Layout::rowMajor(type, shape); }
Layout image(const Shape &shape, ElementType type = F32) {
  return Layout::dense(type, shape, channelsLastOrder(shape.size()));
}
Attribute ints(Shape values) { return {std::move(values), {}}; }
Attribute reals(std::vector<float> values) { return {{}, std::move(values)}; }
Attribute function(Function value) { return ints({static_cast<int64_t>(value)}); }

struct Case {
  std::string kernel;
  std::vector<Layout> inputs;
  Attributes attributes = {};
  /// Its type is the result's, if the kernel leaves that open. Its order is the result's.
  std::optional<Layout> like = {};
  /// Fills the inputs. By default floats lie in [-2, 2] and integers in [0, 3].
  std::function<double(size_t input, int64_t position)> value = {};
};

/// A buffer that holds NaN patterns outside the elements of its layout.
struct Operand {
  explicit Operand(Layout described)
      : layout(std::move(described)), memory(layout.byteRange().second) {
    std::memset(memory.data(), 0xFF, layout.byteRange().second);
  }
  void *data() const { return memory.data() + layout.offset * sizeOf(layout.type); }

  Layout layout;
  AlignedBuffer memory;
};

Call completeCall(const Case &test) {
  Layout like = test.like.value_or(test.inputs[0]);
  Call call{test.kernel, test.inputs, {like}, test.attributes, /*constantWeight=*/true};
  Contract contract = inferResults(call);
  call.outputs.clear();
  for (const auto &[type, shape] : contract.results)
    call.outputs.push_back(Layout::dense(
        type, shape, shape.size() == like.rank() ? like.order() : rowMajorOrder(shape.size())));
  return call;
}

std::vector<Operand> makeInputs(const Case &test) {
  std::mt19937 generator(1);
  std::vector<Operand> inputs;
  for (const Layout &layout : test.inputs) {
    Operand &input = inputs.emplace_back(layout);
    int64_t position = 0;
    forEachIndex(layout.shape, [&](Dims index) {
      double random = layout.type == F32 ? generator() % 4001 / 1000.0 - 2 : generator() % 4;
      store(layout.type, input.data(), layout.offsetOf(index),
            test.value ? test.value(inputs.size() - 1, position++) : random);
    });
  }
  return inputs;
}

/// Runs the case, writing over input `overwritten` if that is given. Returns all results' values.
std::vector<double> run(Backend backend, const Case &test, std::optional<size_t> overwritten = {}) {
  Call call = completeCall(test);
  std::vector<Operand> inputs = makeInputs(test), outputs(call.outputs.begin(), call.outputs.end());
  std::unique_ptr<Implementation> implementation = selectImplementation(backend, call);
  if (backend != Backend::Reference && !getenv("ONEDNN_MAX_CPU_ISA")) {
    EXPECT_NE(implementation->name, "reference");
  }
  if (const auto &packing = implementation->repacking) {
    Operand packed(plain({packing->storedElements()}, call.inputs[1].type));
    repack(packed.layout.type, inputs[1].data(), Packing::rowMajor(packing->shape), packed.data(),
           *packing);
    inputs[1] = std::move(packed);
  }
  std::vector<const void *> in;
  std::vector<void *> out;
  std::ranges::transform(inputs, std::back_inserter(in), &Operand::data);
  std::ranges::transform(outputs, std::back_inserter(out), &Operand::data);
  if (overwritten)
    out[0] = inputs[*overwritten].data();
  Operand scratch(plain({implementation->scratchBytes}, U8));
  implementation->prepare();
  implementation->run({in, out, scratch.data()});

  std::vector<double> values;
  for (size_t i = 0; i < out.size(); ++i)
    forEachIndex(call.outputs[i].shape, [&](Dims index) {
      values.push_back(load<double>(call.outputs[i].type, out[i], call.outputs[i].offsetOf(index)));
    });
  return values;
}

void expectClose(const std::vector<double> &actual, const std::vector<double> &expected,
                 double tolerance, double steps) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(expected[i]))
      ASSERT_NEAR(actual[i], expected[i], steps + tolerance * std::max(1.0, std::abs(expected[i])))
          << "at " << i;
    else
      ASSERT_TRUE(actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])))
          << actual[i] << " for " << expected[i] << " at " << i;
  }
}

/// `steps` is an absolute allowance, for results that are rounded to integers.
void check(const Case &test, double tolerance = 1e-4, double steps = 0) {
  SCOPED_TRACE(test.kernel + " of " + formatShape(test.inputs[0].shape));
  std::vector<double> expected = run(Backend::Reference, test);
  for (int threads : {1, 3}) {
    WorkerScope workers(threads);
    expectClose(run(Backend::Cpu, test), expected, tolerance, steps);
    for (size_t input : verify(completeCall(test)).overwritable)
      for (Backend backend : {Backend::Reference, Backend::Cpu})
        expectClose(run(backend, test, input), expected, tolerance, steps);
  }
}

Attributes window(size_t rank, int64_t stride, int64_t dilation, int64_t before, int64_t after,
                  Attributes more) {
  Shape pads(rank, before);
  pads.resize(2 * rank, after);
  more.insert({{"strides", ints(Shape(rank, stride))},
               {"dilations", ints(Shape(rank, dilation))},
               {"pads", ints(pads)}});
  return more;
}

TEST(Kernels, EveryFunctionOnSpecialValues) {
  static constexpr double values[] = {0,   1e-6, -1e-6, 0.3,   -0.5,     0.5,       1,
                                      -1,  1.5,  2.5,   -7,    20,       -50,       88,
                                      120, -120, 1e20,  -1e20, INFINITY, -INFINITY, NAN};
  constexpr int64_t count = std::size(values);
  for (Function each : {
#define FUNCTION(Name, mnemonic, arity, value) Function::Name,
#include "runtime/core/Functions.def"
       }) {
    if (!isDefinedOnFloats(each))
      continue;
    SCOPED_TRACE(nameOf(each));
    // A fused multiply-add differs where a product overflows.
    int64_t used = each == Function::HardSigmoid ? count - 5 : count;
    std::vector<Layout> inputs = {plain({used}), plain({used, 1}), plain({used, 1, 1})};
    inputs.resize(arityOf(each));
    check({"map",
           inputs,
           {{"program", Program::of(each).encode()}},
           {},
           [](size_t, int64_t i) { return values[i]; }},
          4e-6);
  }
}

TEST(Kernels, MapsOnEveryArrangement) {
  Program program;
  auto product =
      program.append(Function::Mul, {{Program::Argument::Input, 0}, {Program::Argument::Input, 1}});
  program.append(Function::Max, {product, program.addLiteral(-1)});
  Layout reversed =
      image({2, 9, 70, 33}).sliced(Shape{0, 8, 1, 0}, Shape{1, -1, 2, 1}, Shape{2, 9, 30, 33});
  for (const Layout &input :
       {plain({2, 37, 9, 41}), image({2, 37, 9, 41}), image({1, 3, 90, 70}), reversed}) {
    const Shape &shape = input.shape;
    for (const Layout &result : {plain(shape), image(shape), image(shape, I8)}) {
      check({"map", {input}, {{"program", Program::of(Function::Identity).encode()}}, result}, 0);
      for (const Layout &other : {input, plain({}), plain({shape[1], 1, 1}), plain({shape[3]}, U8)})
        check({"map", {input, other}, {{"program", program.encode()}}, result}, 0);
    }
  }
}

TEST(Kernels, Concatenation) {
  for (ElementType type : {F32, U8, I64}) {
    check({"concat",
           {image({2, 5, 30, 31}, type), plain({2, 40, 30, 31}, type)},
           {{"axis", ints({1})}}},
          0);
    check({"concat",
           {plain({3, 1}, type), plain({3, 4}, type), plain({3, 1}, type)},
           {{"axis", ints({1})}}},
          0);
  }
}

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

TEST(Kernels, Pooling) {
  for (size_t rank : {1, 2, 3})
    for (int64_t size : {2, 5}) {
      Shape input = {2, 19};
      input.resize(rank + 2, 11);
      Attributes attributes =
          window(rank, 2, size == 2 ? 2 : 1, 1, 2, {{"kernel", ints(Shape(rank, size))}});
      check({"max_pool", {image(input)}, attributes}, 0);
      attributes["counted_pads"] = ints(Shape(2 * rank, 1));
      check({"avg_pool", {image(input)}, attributes});
    }
}

TEST(Kernels, WorkAlongAxes) {
  for (const Layout &input : {plain({2, 19, 23, 17}), image({1, 300, 23, 17})})
    for (const Shape &axes : {Shape{1}, Shape{3}, Shape{2, 3}, Shape{1, 2, 3}}) {
      for (Function combiner : {Function::Add, Function::Min, Function::Max})
        check({"reduce", {input}, {{"axes", ints(axes)}, {"combiner", function(combiner)}}});
      check({"reduce",
             {input},
             {{"axes", ints(axes)}, {"combiner", function(Function::Add)}, {"average", {}}}});
      check({"softmax", {input}, {{"axes", ints(axes)}}});
      check({"softmax", {input}, {{"axes", ints(axes)}, {"log", {}}}});
      check({"normalize", {input}, {{"axes", ints(axes)}, {"epsilon", reals({1e-5})}}});
    }
}

TEST(Kernels, Resampling) {
  for (const Layout &input : {plain({2, 5, 6, 7}), image({2, 21, 6, 7})})
    for (int64_t axis : {1, 2, 3})
      check({"resample",
             {input},
             {{"axis", ints({axis})},
              {"taps", ints({2})},
              {"sources", ints({0, 1, 4, 2, 3, 3})},
              {"weights", reals({0.25, 0.75, -1, 2, 0.5, 0})}}});
}

TEST(Kernels, MatrixProducts) {
  const Shape heads = {0, 2, 1, 3}, flipped = {0, 2, 3, 1};
  for (int64_t batch : {1, 3, 20})
    for (int64_t rows : {1, 17})
      for (int64_t columns : {1, 23}) {
        check(
            {"matmul",
             {plain({batch, rows, 9}), plain({9, columns}).broadcastTo(Shape{batch, 9, columns})}});
        check({"matmul",
               {plain({2, rows, batch, 9}).transposed(heads),
                plain({2, columns, batch, 9}).transposed(flipped)}});
        check({"matmul",
               {plain({9, rows}).transposed(Shape{1, 0}), plain({9, columns})},
               {},
               plain({rows, columns})});
      }
}

TEST(Kernels, GatherAndTopK) {
  for (const Layout &input : {plain({4, 50, 60}), image({4, 50, 6, 7})})
    for (int64_t axis : {0, 1, 2}) {
      check({"gather", {input, plain({11}, I32)}, {{"axis", ints({axis})}}}, 0);
      auto withTies = [](size_t, int64_t i) { return i % 97 == 0 ? NAN : i * 7919 % 13 - 6.0; };
      for (int64_t count : {int64_t{1}, int64_t{3}, input.shape[axis]}) {
        Case test{
            "top_k", {input}, {{"axis", ints({axis})}, {"count", ints({count})}}, {}, withTies};
        check(test, 0);
        test.attributes["smallest"] = {};
        check(test, 0);
      }
    }
}

TEST(Kernels, AnIndexOutOfRangeIsAnError) {
  Case test{
      "gather", {plain({3, 2}), plain({1}, I64)}, {{"axis", ints({0})}}, {}, [](size_t, int64_t) {
        return 3;
      }};
  EXPECT_THROW(run(Backend::Reference, test), Error);
  EXPECT_THROW(run(Backend::Cpu, test), Error);
}

TEST(Kernels, Detection) {
  auto coordinate = [](size_t input, int64_t i) {
    return input == 2 ? i % 3 - 1 : i * 7919 % 101 / 8.0 - 2 + (i % 4 < 2 ? 0 : 6);
  };
  for (int64_t samples : {0, 2})
    check({"roi_align",
           {image({2, 19, 10, 12}), plain({9, 4}), plain({9}, I64)},
           {{"bins", ints({3, 2})}, {"scale", reals({0.5})}, {"samples", ints({samples})}},
           {},
           coordinate});
  auto row = [](size_t, int64_t i) {
    return i % 6 == 0 ? i % 5 : i * 7919 % 101 / 10.0 + (i % 6 < 4 ? 0 : 8);
  };
  check({"box_nms",
         {plain({2, 300, 6})},
         {{"overlap_threshold", reals({0.7})},
          {"score_threshold", reals({1})},
          {"limit", ints({200})},
          {"box_column", ints({2})},
          {"score_column", ints({1})},
          {"class_column", ints({0})},
          {"background_class", ints({3})}},
         {},
         row},
        0);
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

TEST(Kernels, Int8MatrixProductsAndPooling) {
  auto extremes = [](size_t input, int64_t i) { return worstCase(input, i, 127); };
  check({"matmul",
         {plain({3, 7, 144}, U8), plain({3, 9, 144}, I8).transposed(Shape{0, 2, 1})},
         {{"input_zero", reals({3})}, {"output_scale", reals({1e-6})}},
         {},
         extremes});
  Attributes attributes = window(2, 2, 1, 1, 1, {{"kernel", ints({3, 3})}});
  auto bytes = [](size_t, int64_t i) { return i * 7919 % 256; };
  check({"max_pool", {image({2, 70, 9, 9}, U8)}, attributes, {}, bytes}, 0);
  attributes.insert({{"counted_pads", ints({1, 1, 0, 0})},
                     {"input_zero", reals({100})},
                     {"output_scale", reals({1.7})},
                     {"output_zero", reals({90})}});
  check({"avg_pool", {image({2, 600, 5, 5}, U8)}, attributes, {}, bytes}, 0, 1);
}

} // namespace
} // namespace nncc
