// Calls that are each run on every backend and compared with the reference kernel.

#include "test/unit/KernelCheck.h"

namespace nncc::test {
namespace {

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

TEST(Kernels, EveryFunctionOnIntegersAtTheirLimits) {
  static constexpr double values[] = {0,     1,       -1,     2,      7,       31,
                                      63,    64,      127,    128,    255,     -128,
                                      32767, -0x1p31, 0x1p31, 0x1p32, -0x1p63, 0x1p63};
  constexpr int64_t count = std::size(values);
  for (Function each : {
#define FUNCTION(Name, mnemonic, arity, value) Function::Name,
#include "runtime/core/Functions.def"
       }) {
    if (!isDefinedOnIntegers(each))
      continue;
    SCOPED_TRACE(nameOf(each));
    // What one instruction wraps, a later one or a wider result would show.
    Program twice = Program::of(each);
    twice.append(Function::Max, {{Program::Argument::Result, 0}, {Program::Argument::Input, 0}});
    for (ElementType type : {Bool, I8, U8, U16, I32, U32, I64})
      for (ElementType result : {type, Bool, I32, I64})
        for (const Program &program : {Program::of(each), twice}) {
          std::vector<Layout> inputs = {plain({count}, type), plain({count, 1}, type),
                                        plain({3, 1, 1}, type)};
          inputs.resize(arityOf(each));
          check({"map",
                 inputs,
                 {{"program", program.encode()}},
                 plain(inputs.back().shape, result),
                 [](size_t, int64_t i) { return values[i]; }},
                0);
        }
  }
}

TEST(Kernels, ConversionsToAndFromFloats) {
  static constexpr double values[] = {0,   -0.7, 0.7, 1.5,  -129,  200,      256,
                                      7e4, -3e9, 5e9, 1e19, -1e19, INFINITY, NAN};
  auto value = [](size_t, int64_t i) { return values[i % std::size(values)]; };
  const Attributes identity = {{"program", Program::of(Function::Identity).encode()}};
  for (ElementType type : {Bool, I8, U8, I16, U16, I32, U32, I64}) {
    check({"map", {plain({100})}, identity, plain({100}, type), value}, 0);
    check({"map", {plain({100}, type)}, identity, plain({100}), value}, 0);
  }
}

TEST(Kernels, WorkAlongOneAxisOnAnyType) {
  auto value = [](size_t, int64_t i) { return i * 7919 % 5 - 2.0; };
  for (ElementType type : {F32, Bool, I8, U8, I32, I64})
    for (int64_t axis : {0, 1, 2}) {
      const Layout input = plain({3, 19, 300}, type);
      for (Function combiner : {Function::Add, Function::Mul})
        check({"scan",
               {input},
               {{"axis", ints({axis})}, {"combiner", function(combiner)}},
               {},
               value},
              0);
      for (Function combiner : {Function::Add, Function::Mul, Function::Min, Function::Max})
        check({"reduce",
               {input},
               {{"axes", ints({axis})}, {"combiner", function(combiner)}},
               {},
               value},
              0);
      Case first{"top_k", {input}, {{"axis", ints({axis})}, {"count", ints({1})}}, {}, value};
      check(first, 0);
      first.attributes["smallest"] = {};
      check(first, 0);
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

TEST(Kernels, Pooling) {
  for (size_t rank : {1, 2, 3})
    for (auto [size, channels] : {std::pair(2, 19), {5, 19}, {5, 1}, {3, 3}}) {
      Shape input = {2, channels};
      input.resize(rank + 2, 11);
      if (channels == 3)
        input.back() = 1500 / rank;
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

TEST(Kernels, WorkAlongShortRows) {
  for (int64_t length : {1, 2, 6, 7}) {
    const Layout rows = plain({5000, length});
    check({"softmax", {rows}, {{"axes", ints({1})}}});
    check({"softmax", {rows}, {{"axes", ints({1})}, {"log", ints({1})}}});
    check({"normalize", {rows}, {{"axes", ints({1})}, {"epsilon", reals({0.1f})}}});
    check({"reduce", {rows}, {{"axes", ints({1})}, {"combiner", function(Function::Max)}}});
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

TEST(Kernels, LargeProductsOfTransposedMatrices) {
  const Shape swap = {1, 0};
  for (int64_t rows : {1, 330})
    for (const Layout &a : {plain({rows, 700}), plain({700, rows}).transposed(swap)})
      for (const Layout &b : {plain({700, 70}), plain({70, 700}).transposed(swap)})
        check({"matmul", {a, b}, {}, plain({2, 2})}, 3e-4);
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
  EXPECT_THROW(run({Backend::Reference}, test), Error);
  EXPECT_THROW(run(host(), test), Error);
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

TEST(Kernels, Int8Pooling) {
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
} // namespace nncc::test
