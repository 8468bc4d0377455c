#include "runtime/backends/cpu/conv/Decoding.h"

#include "runtime/backends/cpu/Dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Decoding.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

constexpr int groupRows = Coding::groupRows, groupVectors = groupRows / lanes;

template <typename T>
HWY_INLINE auto loadAs(const std::byte *row, int vector) {
  return hn::LoadU(hn::Rebind<T, decltype(d)>(), reinterpret_cast<const T *>(row) + vector * lanes);
}

/// One block of a group.
template <Coding::Kind kind, bool hasZeros>
struct Block {
  static constexpr int64_t pairBytes = Coding::codeBytes(kind, 2);

  HWY_INLINE Block(const Coding &coding, const std::byte *group, int64_t number)
      : header(group + number * coding.blockBytes()), codes(header + coding.headerBytes()) {}

  HWY_INLINE Floats scaled(Floats numbers, int vector) const {
    return Coding::hasScales(kind) ? numbers * loadAs<float>(header, vector) : numbers;
  }

  /// Some rows of the first or the second of a pair of columns, not yet scaled.
  HWY_INLINE Floats numbers(const std::byte *pair, bool isSecond, int vector) const {
    constexpr hn::Rebind<int32_t, decltype(d)> words;
    const std::byte *column = pair + (kind != Coding::Int4 && isSecond ? pairBytes / 2 : 0);
    if constexpr (kind == Coding::F32) {
      return loadAs<float>(column, vector);
    } else if constexpr (kind == Coding::F16) {
      return hn::PromoteTo(d, loadAs<hwy::float16_t>(column, vector));
    } else if constexpr (kind == Coding::Bf16) {
      return hn::PromoteTo(d, loadAs<hwy::bfloat16_t>(column, vector));
    } else {
      auto code = hn::PromoteTo(words, loadAs<int8_t>(column, vector));
      if constexpr (kind == Coding::Int4)
        code = isSecond ? hn::ShiftRight<4>(code) : hn::ShiftRight<28>(hn::ShiftLeft<28>(code));
      const Floats number = hn::ConvertTo(d, code);
      return hasZeros ? number - loadAs<float>(header, groupVectors + vector) : number;
    }
  }

  /// The processor's own guess starts again at every page.
  static HWY_INLINE void prefetchBeyond(const std::byte *pair) {
    constexpr int distance = 2048;
    UNROLLED for (int line = 0; line < pairBytes; line += alignment)
        __builtin_prefetch(pair + distance + line);
  }

  const std::byte *header, *codes;
};

/// Calls `visitor` with the type of a coding's blocks.
HWY_INLINE void visitBlocks(const Coding &coding, auto visitor) {
  using enum Coding::Kind;
  using std::type_identity;
  switch (coding.kind) {
  case F32:
    return visitor(type_identity<Block<F32, false>>());
  case F16:
    return visitor(type_identity<Block<F16, false>>());
  case Bf16:
    return visitor(type_identity<Block<Bf16, false>>());
  case Int8:
    return coding.hasZeros ? visitor(type_identity<Block<Int8, true>>())
                           : visitor(type_identity<Block<Int8, false>>());
  case Int4:
    return coding.hasZeros ? visitor(type_identity<Block<Int4, true>>())
                           : visitor(type_identity<Block<Int4, false>>());
  }
}

HWY_FLATTEN void decodePanel(const Coding &coding, const std::byte *group, Range columns,
                             float *panel) {
  visitBlocks(coding, [&]<typename Coded>(std::type_identity<Coded>) HWY_ATTR {
    for (int64_t column = columns.begin; column < columns.end;) {
      const int64_t number = column / coding.blockColumns, first = number * coding.blockColumns,
                    end = std::min(first + coding.blockColumns, columns.end);
      const Coded block(coding, group, number);
      for (; column < end; column += 2, panel += 2 * groupRows) {
        const std::byte *pair = block.codes + (column - first) / 2 * Coded::pairBytes;
        Coded::prefetchBeyond(pair);
        UNROLLED for (int v = 0; v < 2 * groupVectors; ++v)
            hn::StoreU(block.scaled(block.numbers(pair, v >= groupVectors, v % groupVectors),
                                    v % groupVectors),
                       d, panel + v * lanes);
      }
    }
  });
}

HWY_FLATTEN void multiplyRow(const Coding &coding, const std::byte *group, const float *input,
                             float *out, int64_t count) {
  Floats totals[groupVectors];
  simd::HWY_NAMESPACE::clear(totals);
  visitBlocks(coding, [&]<typename Coded>(std::type_identity<Coded>) HWY_ATTR {
    for (int64_t number = 0, blocks = coding.blocks(); number < blocks; ++number) {
      const Coded block(coding, group, number);
      int64_t column = number * coding.blockColumns;
      const int64_t end = std::min(column + coding.blockColumns, coding.columns);
      Floats sums[groupVectors];
      simd::HWY_NAMESPACE::clear(sums);
      auto add = [&](const std::byte *pair, bool isSecond) HWY_ATTR {
        const Floats term = splat(input[column + isSecond]);
        UNROLLED for (int v = 0; v < groupVectors; ++v) sums[v] =
            hn::MulAdd(block.numbers(pair, isSecond, v), term, sums[v]);
      };
      const std::byte *pair = block.codes;
      for (; column + 1 < end; column += 2, pair += Coded::pairBytes) {
        Coded::prefetchBeyond(pair);
        add(pair, /*isSecond=*/false);
        add(pair, /*isSecond=*/true);
      }
      if (column < end)
        add(pair, /*isSecond=*/false);
      UNROLLED for (int v = 0; v < groupVectors; ++v) totals[v] =
          totals[v] + block.scaled(sums[v], v);
    }
  });
  UNROLLED for (int v = 0; v < groupVectors; ++v) if (v * lanes < count)
      storeUpTo(totals[v], out + v * lanes, count - v * lanes);
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void decodePanel(const Coding &coding, const std::byte *group, Range columns, float *panel) {
  DISPATCH(decodePanel, coding, group, columns, panel);
}
void multiplyRow(const Coding &coding, const std::byte *group, const float *input, float *out,
                 int64_t count) {
  DISPATCH(multiplyRow, coding, group, input, out, count);
}

} // namespace nncc::cpu::conv
#endif
