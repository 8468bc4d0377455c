// Attention and coded weights on the cpu backend, compared with the reference kernels.

#include "runtime/kernels/Attention.h"
#include "runtime/kernels/Coding.h"
#include "test/unit/KernelCheck.h"

namespace nncc::test {
namespace {

using enum Function;
using Argument = Program::Argument;

constexpr Argument product = {Argument::Input, 0}, first = {Argument::Input, 1},
                   second = {Argument::Input, 2};

/// As a dense layer leaves them: with the tokens outside the heads.
Layout heads(int64_t tokens, int64_t width) {
  return plain({2, tokens, 3, width}).transposed(Shape{0, 2, 1, 3});
}

Case attention(int64_t queries, int64_t keys, const Program &program,
               Attention::Guard guard = Attention::None) {
  return {"attention",
          {heads(queries, 9), heads(keys, 9), heads(keys, 21)},
          {{"program", program.encode()}, {"guard", ints({guard})}},
          heads(queries, 21)};
}

double wobble(size_t input, int64_t position) { return std::sin(position * 0.7 + input); }

TEST(TransformerKernels, AttentionAcrossTiles) {
  Program biased;
  biased.append(Add, {biased.append(Mul, {product, biased.addLiteral(0.3)}), first});
  for (int64_t queries : {1, 3, 4, 17, 65, 130})
    for (int64_t keys : {1, 128, 150}) {
      check(attention(queries, keys, {}));
      for (const Layout &term : {plain({queries, keys}), plain({2, 1, 1, keys}, I64)}) {
        Case test = attention(queries, keys, biased);
        test.inputs.push_back(term);
        check(test);
      }
    }
}

TEST(TransformerKernels, AttentionReadsHalves) {
  for (int64_t queries : {1, 20})
    for (int64_t keys : {7, 1100})
      for (int64_t width : {9, 80}) {
        Case test = attention(queries, keys, {});
        test.inputs = {heads(queries, width), heads(keys, width), heads(keys, width)};
        test.inputs[Attention::Keys].type = test.inputs[Attention::Values].type = F16;
        test.like = heads(queries, width);
        check(test);
      }
}

TEST(TransformerKernels, HalvesRoundAsTheCompilersOwnDo) {
  for (uint32_t bits = 0; bits < 1 << 16; ++bits) {
    const float value = std::bit_cast<_Float16>(static_cast<uint16_t>(bits));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(fromHalf(toHalf(fromHalf(static_cast<Half>(bits))))));
      continue;
    }
    ASSERT_EQ(fromHalf(static_cast<Half>(bits)), value);
    for (float near :
         {value, value * (1 + 0x1p-12f), value * (1 + 0x1p-11f), value * 1.5f, value / 2})
      ASSERT_EQ(toHalf(near), std::bit_cast<Half>(static_cast<_Float16>(near))) << near;
  }
}

TEST(TransformerKernels, RootMeanSquareNorm) {
  for (int64_t axis : {0, 1})
    for (const Shape &shape : {Shape{7, 300}, Shape{40, 3}})
      check({"normalize",
             {plain(shape)},
             {{"axes", ints({axis})}, {"epsilon", reals({1e-5})}, {"uncentred", {}}}});
}

TEST(TransformerKernels, AttentionSkipsOnlyWhatHasNoWeight) {
  for (float filler : {-INFINITY, std::numeric_limits<float>::lowest(), -10.0f})
    for (int64_t queries : {2, 150})
      // The first queries see no key, see the first few, or see all but those.
      for (auto [sign, lead] : {std::pair(1, -1), {1, 0}, {1, 130}, {-1, 140}}) {
        Program masked;
        masked.append(Select, {masked.append(LessEqual, {second, first}), product,
                               masked.addLiteral(filler)});
        Case test = attention(queries, 300, masked, Attention::SeesNoKey);
        test.inputs.insert(test.inputs.end(), {plain({queries, 1}), plain({300})});
        test.value = [=](size_t input, int64_t i) {
          return input < Attention::FirstTerm ? wobble(input, i)
                                              : sign * (i + (input == Attention::FirstTerm) * lead);
        };
        check(test);
      }
}

TEST(TransformerKernels, AttentionDoesNotTakeAThresholdForAMask) {
  Program strongest;
  strongest.append(
      Select, {strongest.append(Less, {first, product}), product, strongest.addLiteral(-INFINITY)});
  Case test = attention(20, 300, strongest, Attention::SeesNoKey);
  test.inputs.push_back(plain({}));
  test.value = [](size_t input, int64_t i) {
    return input == Attention::FirstTerm ? 0.5 : i * 7919 % 5 - 2.0;
  };
  check(test);
}

TEST(TransformerKernels, AttentionKeepsANanUnlessGuarded) {
  for (Attention::Guard guard : {Attention::None, Attention::SeesNoKey, Attention::AnyNan})
    for (int64_t queries : {2, 20}) {
      Case test = attention(queries, 140, {}, guard);
      test.value = [](size_t input, int64_t i) {
        return input == Attention::Keys && i == 5 ? NAN : wobble(input, i);
      };
      check(test);
    }
}

TEST(TransformerKernels, CodedWeights) {
  using enum Coding::Kind;
  for (Coding::Kind kind : {Coding::F32, F16, Bf16, Int8, Int4})
    for (bool hasZeros : {false, Coding::hasScales(kind)})
      for (const Coding &coding :
           {Coding{kind, 70, 33, 16, hasZeros}, Coding{kind, 130, 300, 48, hasZeros}})
        for (int64_t rows : {1, 3, 4, 100}) {
          // Odd bytes hold the exponents of floats, and so keep every number moderate.
          auto value = [](size_t input, int64_t i) -> double {
            return input == 0 ? wobble(0, i) : i % 2 == 1 ? 0x3C + i % 3 : i * 7919 % 256;
          };
          check({"coded_dense",
                 {plain({rows, coding.columns}), plain({coding.bytes()}, U8)},
                 {{"coding", ints(coding.attribute())}},
                 {},
                 value},
                3e-4);
          check({"coded_dense",
                 {plain({rows, coding.rows}), plain({coding.bytes()}, U8)},
                 {{"coding", ints(coding.attribute())}, {"transposed", {}}},
                 {},
                 value},
                3e-4);
        }
}

} // namespace
} // namespace nncc::test
