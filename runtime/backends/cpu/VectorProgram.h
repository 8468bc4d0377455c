#pragma once

#include "runtime/core/Function.h"

#include <array>
#include <span>

/// The vector loops of elementwise programs.
namespace nncc::cpu::simd {

/// out[i] = function(a[i], b[i], c[i]). Arguments beyond the function's arity are not read.
void apply(Function function, float *out, const float *a, const float *b, const float *c,
           int64_t count);

/// The most elements that go through a program together.
inline constexpr int64_t blockElements = 128;

/// Where one of a program's values lies.
struct Slot {
  float *data;
  /// Whether it holds a whole run. Otherwise it holds one block, which every block uses.
  bool advances;

  float *at(int64_t position) const { return data + position * advances; }
};

/// An instruction on slots. Its value stays in registers for the next one.
struct Step {
  Function function;
  std::array<uint8_t, 3> arguments;
  uint8_t result;
  /// Whether the first argument is the previous step's value.
  bool isChained;
  /// Whether anything needs the value in its slot.
  bool isStored;
  /// A run to which the value is added, if any.
  float *totals;
};

/// `streams` are the runs that lie in main memory, and that later calls are likely to continue.
void evaluate(std::span<const Step> steps, const Slot *slots, std::span<const float *const> streams,
              int64_t count);

/// The columns [first, end) of a matrix that lies in several buffers.
struct Piece {
  int64_t first, end, rowStride;
};
/// Copies some of that matrix's rows, `rowStep` apart, and some of its columns to dense rows.
void joinPieces(float *out, std::span<const Piece> pieces, const void *const *buffers, int64_t row,
                int64_t rowStep, int64_t rows, int64_t column, int64_t columns);

void copyRows(float *out, int64_t outStride, const float *in, int64_t inStride, int64_t rows,
              int64_t columns);

} // namespace nncc::cpu::simd
