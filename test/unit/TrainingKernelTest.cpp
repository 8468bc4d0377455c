// The kernels that only training needs, apart from those of convolutions.

#include "runtime/backends/Workers.h"
#include "test/unit/KernelCheck.h"

#include <numeric>

namespace nncc::test {
namespace {

using Values = std::vector<double>;

void expectResults(const Case &test, const Values &expected, double tolerance = 0) {
  for (const Target &target : {Target{Backend::Reference}, host()})
    expectClose(run(target, test), expected, tolerance);
}

auto listed(std::vector<Values> inputs) {
  return [inputs = std::move(inputs)](size_t input, int64_t i) { return inputs[input][i]; };
}

/// Some channels from the middle of a wider channels-last tensor.
Layout channelSlice(const Shape &shape) {
  Shape wider = shape, starts(shape.size());
  wider[1] += 5;
  starts[1] = 2;
  return image(wider).sliced(starts, Shape(shape.size(), 1), shape);
}

/// g = x0 - x1 > 0 ? x2 : 0 as instruction 2, and g * (x0 - x1) as instruction 3.
Attribute normalizationGradient() {
  constexpr auto input = Program::Argument::Input;
  Program program;
  auto centred = program.append(Function::Sub, {{input, 0}, {input, 1}});
  auto isActive = program.append(Function::Less, {program.addLiteral(0), centred});
  auto gradient = program.append(Function::Select, {isActive, {input, 2}, program.addLiteral(0)});
  program.append(Function::Mul, {centred, gradient});
  return program.encode();
}

TEST(Kernels, Moments) {
  expectResults({"moments", {plain({2, 2})}, {{"axes", ints({0})}}, {}, listed({{1, 2, 3, 8}})},
                {2, 5, 1, 9});
  for (int64_t channels : {1, 3, 24, 130})
    for (const Shape &axes : {Shape{0, 2, 3}, Shape{2, 3}, Shape{1}, Shape{0, 1, 2, 3}})
      check({"moments", {image({3, channels, 23, 17})}, {{"axes", ints(axes)}}}, 1e-5);
  check({"moments", {plain({70, 2100})}, {{"axes", ints({0})}}}, 1e-5);
  check({"moments", {plain({30, 2100})}, {{"axes", ints({1})}}}, 1e-5);
}

TEST(Kernels, MomentsFarFromZeroAndFromTheFirstValue) {
  for (int64_t channels : {1, 2})
    check({"moments",
           {plain({300000, channels})},
           {{"axes", ints({0})}},
           {},
           [](size_t, int64_t i) { return i < 2 ? 9000 : 10000 + i * 7919 % 101 / 32.0; }},
          1e-5);
}

TEST(Kernels, MapSums) {
  Attributes attributes = {
      {"program", normalizationGradient()}, {"axes", ints({0})}, {"sums", ints({2, 3, 2})}};
  expectResults({"map_sum",
                 {plain({2, 2}), plain({2}), plain({2, 2})},
                 attributes,
                 {},
                 listed({{1, 5, 4, 7}, {2, 3}, {10, 20, 30, 40}})},
                {30, 60, 60, 200, 30, 60});
  for (const Shape &shape : {Shape{3, 19, 23, 17}, Shape{2, 1100, 3, 2}})
    for (const Shape &axes :
         {Shape{0, 2, 3}, Shape{2, 3}, Shape{1}, Shape{3}, Shape{0}, Shape{0, 1, 2, 3}, Shape{}})
      for (const Layout &gradient :
           {channelSlice(shape), plain(shape), plain({shape[0], shape[1], 1, 1}, U8)}) {
        attributes["axes"] = ints(axes);
        check({"map_sum", {image(shape), plain({shape[1], 1, 1}), gradient}, attributes, gradient},
              3e-4);
      }
}

TEST(Kernels, LongSumsStayAccurate) {
  constexpr int64_t count = 1 << 24;
  Case test{"map_sum",
            {plain({4096, 1, 2}), plain({count / 4096, 1})},
            {{"program", Program::of(Function::Mul).encode()},
             {"axes", ints({0, 1})},
             {"sums", ints({0})}}};
  test.value = [](size_t input, int64_t) { return input == 0 ? 0.1 : 1; };
  expectClose(run(host(), test), Values(2, 0.1 * count), 1e-5);
}

TEST(Kernels, MapsOnPieces) {
  expectResults({"map",
                 {plain({2, 1}), plain({2, 2}), plain({3})},
                 {{"program", Program::of(Function::Add).encode()},
                  {"pieces", ints({2})},
                  {"piece_axis", ints({1})}},
                 {},
                 listed({{1, 4}, {2, 3, 5, 6}, {10, 20, 30}})},
                {11, 22, 33, 14, 25, 36});
  for (int64_t first : {20, 600})
    for (const Layout &last : {channelSlice({2, 1, 9, 7}), plain({2, 7, 9, 7})}) {
      std::vector<Layout> inputs(40, image({2, 12, 9, 7}));
      inputs.front() = image({2, first, 9, 7});
      inputs.back() = last;
      Shape shape = {2, first + 38 * 12 + last.shape[1], 9, 7};
      Attributes attributes = {
          {"program", normalizationGradient()}, {"pieces", ints({40})}, {"piece_axis", ints({1})}};
      inputs.push_back(plain({2, shape[1], 1, 1}));
      inputs.push_back(image(shape));
      check({"map", inputs, attributes, image(shape)}, 0);
      inputs.back() = plain(shape);
      check({"map", inputs, attributes, image(shape)}, 0);
      attributes.insert({{"axes", ints({0, 2, 3})}, {"sums", ints({2, 3})}});
      check({"map_sum", inputs, attributes});
    }
}

TEST(Kernels, AccumulatingAWeightGradient) {
  for (int64_t size : {1, 3, 4}) {
    Shape shape = {70, 37, size, size};
    check({"map",
           {plain(shape), Layout::dense(F32, shape, Shape{2, 3, 1, 0})},
           {{"program", Program::of(Function::Add).encode()}}},
          0);
  }
}

TEST(Kernels, Masks) {
  Attributes packing = {{"axis", ints({0})}, {"low", reals({0})}, {"high", reals({1.5})}};
  expectResults(
      {"pack_mask", {plain({9})}, packing, {}, listed({{1, 0, 1.5, NAN, -1, 1, 2, 0, 1}})},
      {0b100001, 1});
  expectResults({"apply_mask",
                 {plain({3}), plain({1}, U8)},
                 {{"axis", ints({0})}, {"slope", reals({0})}},
                 {},
                 listed({{5, INFINITY, 7}, {0b101}})},
                {5, 0, 7});
  packing["axis"] = ints({1});
  for (int64_t channels : {1, 6, 12, 16, 27, 72}) {
    Shape shape = {2, channels, 19, 13};
    Layout pooled = plain({2, channels, 1, 1}).broadcastTo(shape);
    for (const Layout &input : {image(shape), channelSlice(shape), pooled}) {
      check({"pack_mask", {input}, packing, image(shape)}, 0);
      for (float slope : {0.0f, 0.2f})
        check({"apply_mask",
               {input, image({2, ceilDiv(channels, 8), 19, 13}, U8)},
               {{"axis", ints({1})}, {"slope", reals({slope})}},
               image(shape),
               [](size_t, int64_t i) { return i * 7919 % 256; }},
              0);
    }
  }
}

TEST(Kernels, PoolGradientsByHand) {
  Attributes attributes = window(1, 1, 1, 1, 0, {{"kernel", ints({2})}, {"sizes", ints({3})}});
  expectResults({"arg_max_pool", {image({1, 1, 3})}, attributes, {}, listed({{4, 4, 9}})},
                {4, 4, 9, 1, 0, 1});
  // The first tap lies in the padding, and the last is no tap at all.
  expectResults({"max_pool_gradient",
                 {image({1, 1, 3}), image({1, 1, 3}, U8)},
                 attributes,
                 {},
                 listed({{1, 2, 4}, {0, 0, 200}})},
                {2, 0, 0});
  attributes["counted_pads"] = ints({0, 0});
  expectResults({"avg_pool_gradient", {image({1, 1, 3})}, attributes, {}, listed({{1, 2, 4}})},
                {2, 3, 2});
}

TEST(Kernels, PoolGradients) {
  auto withTies = [](size_t, int64_t i) {
    return i % 97 == 0 ? NAN : i % 5 == 0 ? -INFINITY : i * 7919 % 13 - 6.0;
  };
  for (size_t rank : {1, 2, 3})
    for (int64_t size : {1, 2, 3, 7}) {
      Shape input = {2, 19};
      input.resize(rank + 2, 9);
      Attributes attributes = window(rank, 2, size == 2 ? 2 : 1, 1, 2,
                                     {{"kernel", ints(Shape(rank, size))},
                                      {"sizes", ints(Shape(rank, 9))},
                                      {"counted_pads", ints(Shape(2 * rank, 1))}});
      Case forward{"arg_max_pool", {channelSlice(input)}, attributes, {}, withTies};
      check(forward, 0);
      Layout taps = completeCall(forward).outputs[1];
      EXPECT_EQ(taps.type, rank == 3 && size == 7 ? I32 : U8);
      int64_t count = elementCount(Shape(rank, size));
      check({"max_pool_gradient",
             {channelSlice(taps.shape), taps},
             attributes,
             {},
             [=](size_t, int64_t i) { return i * 7919 % (count + 1); }});
      check({"avg_pool_gradient", {channelSlice(taps.shape)}, attributes});
    }
}

Case dropoutOfOnes(const Layout &layout, float probability, int64_t seed, int64_t stream) {
  return {"dropout",
          {layout, plain({}, I64)},
          {{"probability", reals({probability})}, {"stream", ints({stream})}},
          {},
          [=](size_t input, int64_t) { return input == 0 ? 1 : seed; }};
}

TEST(Kernels, DropoutIsTheSameOnEveryLayout) {
  Shape shape = {2, 37, 19, 13};
  Values expected = run({Backend::Reference}, dropoutOfOnes(plain(shape), 0.3, 5, 1));
  for (const Layout &layout : {plain(shape), image(shape)}) {
    check(dropoutOfOnes(layout, 0.3, 5, 1), 0);
    expectResults(dropoutOfOnes(layout, 0.3, 5, 1), expected);
  }
  expectResults(dropoutOfOnes(plain({99}), 0, 5, 1), Values(99, 1));
  expectResults(dropoutOfOnes(plain({99}), 1, 5, 1), Values(99, 0));
}

TEST(Kernels, DropoutHasItsRateAndNoCorrelation) {
  constexpr int64_t count = 1 << 18, farthest = 4096;
  auto draw = [](int64_t seed, int64_t stream) {
    return run(host(), dropoutOfOnes(plain({count + farthest}), 0.5, seed, stream));
  };
  // Each value is 0 or 2, so products of independent ones have mean 1.
  Values first = draw(0, 0);
  auto expectIndependent = [&](const Values &other, int64_t shift) {
    double sum =
        std::inner_product(first.begin(), first.begin() + count, other.begin() + shift, 0.0);
    EXPECT_NEAR(sum / count, 1, 4 * std::sqrt(5.0 / count)) << "at a shift of " << shift;
  };
  for (int64_t shift = 1; shift <= farthest; shift *= 2)
    expectIndependent(first, shift);
  for (int64_t shift : {0, 1}) {
    expectIndependent(draw(1, 0), shift);
    expectIndependent(draw(0, 1), shift);
    expectIndependent(draw(int64_t{1} << 32, 0), shift);
  }
  EXPECT_NE(draw(1, 0), draw(0, 1));
  Values sparse = run(host(), dropoutOfOnes(plain({count}), 0.75, 7, 0));
  EXPECT_NEAR(std::ranges::count(sparse, 4.0), count / 4.0, 2 * std::sqrt(count));
}

TEST(Kernels, ScatterAddsRepeatedIndices) {
  Attributes attributes = {{"axis", ints({0})}, {"combiner", function(Function::Add)}};
  Case test{"scatter",
            {plain({2}), plain({3}, I64), plain({3})},
            attributes,
            {},
            listed({{1, 2}, {1, 0, -1}, {10, 20, 30}})};
  expectResults(test, {21, 42});
  test.value = [](size_t, int64_t) { return 2; };
  EXPECT_THROW(run(host(), test), Error);
  check({"scatter", {plain({5, 70}), plain({300}, I32), plain({300, 70})}, attributes}, 0);
  attributes["axis"] = ints({1});
  check({"scatter", {plain({3, 5, 9}), plain({400}, I64), plain({3, 400, 9})}, attributes}, 0);
}

TEST(Kernels, ScratchOfSumsShrinksWithTheThreads) {
  Attributes attributes = {{"program", Program::of(Function::Identity).encode()},
                           {"axes", ints({1})},
                           {"sums", ints({0})}};
  for (const char *kernel : {"moments", "map_sum"})
    for (const Shape &shape : {Shape{1, 70, 300}, Shape{20, 70, 300}, Shape{3, 3, 5000}}) {
      Call call = completeCall({kernel, {plain(shape)}, attributes});
      int64_t onFewer = 0;
      for (int threads : {1, 2, 3, 8, 100}) {
        int64_t bytes = selectImplementation(host(threads), call)->scratchBytes;
        EXPECT_GE(bytes, std::exchange(onFewer, bytes));
      }
    }
}

TEST(Kernels, MalformedTrainingCallsAreRejected) {
  Attributes sum = {{"program", Program::of(Function::Add).encode()},
                    {"pieces", ints({2})},
                    {"piece_axis", ints({1})},
                    {"axes", ints({0})},
                    {"sums", ints({0})}};
  Case joined{"map_sum", {plain({2, 1}), plain({2, 2}), plain({3})}, sum};
  EXPECT_NO_THROW(completeCall(joined));
  for (auto [name, value] : {std::pair("pieces", 0),
                             {"pieces", 4},
                             {"piece_axis", 2},
                             {"axes", 1},
                             {"axes", -1},
                             {"sums", 1},
                             {"sums", -1}}) {
    Case test = joined;
    test.attributes[name] = ints({value});
    EXPECT_THROW(completeCall(test), Error) << name << " = " << value;
  }
  Attributes pool = window(1, 2, 1, 0, 0, {{"kernel", ints({2})}, {"sizes", ints({6})}});
  for (const Case &test :
       std::vector<Case>{{"map", {plain({2, 1}), plain({2, 2}), plain({4, 2, 3})}, sum},
                         {"map", {plain({2, 1}), plain({1, 2}), plain({3})}, sum},
                         {"apply_mask",
                          {plain({9}), plain({1}, U8)},
                          {{"axis", ints({0})}, {"slope", reals({0})}}},
                         {"max_pool_gradient", {plain({1, 1, 4}), plain({1, 1, 4}, U8)}, pool},
                         {"max_pool_gradient", {plain({1, 1, 3}), plain({1, 1, 2}, U8)}, pool},
                         {"max_pool_gradient", {plain({1, 1, 3}), plain({1, 1, 3}, I32)}, pool},
                         dropoutOfOnes(plain({3}), NAN, 0, 0)})
    EXPECT_THROW(completeCall(test), Error) << test.kernel;
}

} // namespace
} // namespace nncc::test
