#pragma once

#include "runtime/core/Call.h"

#include <cstring>

namespace nncc {

/// How a matrix of weights lies in a vector of bytes, the same for every machine. Its rows come in
/// groups, and a group's columns in blocks. A block of integers starts with a float scale for each
/// row, and perhaps a float zero point. Then comes one column after another, except that two
/// columns of int4 share their bytes, the first in the low halves. Zeros fill what is incomplete.
struct Coding {
  /// Plans hold these numbers.
  enum Kind : uint8_t { F32, F16, Bf16, Int8, Int4 };
  static constexpr int64_t groupRows = 64;

  /// From a call's attribute `coding`. Throws unless `coded` holds exactly such a matrix.
  static Coding of(const Call &call, const Layout &coded);
  static Coding of(Dims attribute);
  Shape attribute() const { return {kind, rows, columns, blockColumns, hasZeros}; }

  static constexpr int bitsOf(Kind kind) { return std::array{32, 16, 16, 8, 4}[kind]; }
  static constexpr bool hasScales(Kind kind) { return kind >= Int8; }
  /// Of an even number of columns.
  static constexpr int64_t codeBytes(Kind kind, int64_t columns) {
    return columns * bitsOf(kind) * (groupRows / 8);
  }

  /// Of a product with it: the length of a sum, and how many sums a row of the input gives.
  std::pair<int64_t, int64_t> depthAndFilters(bool isTransposed) const {
    return isTransposed ? std::pair(rows, columns) : std::pair(columns, rows);
  }

  int64_t groups() const { return ceilDiv(rows, groupRows); }
  int64_t blocks() const { return ceilDiv(columns, blockColumns); }
  int64_t headerBytes() const { return (hasScales(kind) + hasZeros) * groupRows * sizeof(float); }
  int64_t blockBytes() const { return headerBytes() + codeBytes(kind, blockColumns); }
  int64_t groupBytes() const { return checkedMul(blocks(), blockBytes()); }
  int64_t bytes() const { return checkedMul(groups(), groupBytes()); }

  // Where these lie, in bytes.
  int64_t scaleAt(int64_t row, int64_t block) const {
    return row / groupRows * groupBytes() + block * blockBytes() + row % groupRows * sizeof(float);
  }
  int64_t zeroAt(int64_t row, int64_t block) const {
    return scaleAt(row, block) + groupRows * sizeof(float);
  }
  /// `column` counts within the block.
  int64_t codeAt(int64_t row, int64_t column) const {
    const int64_t lane = row % groupRows;
    return headerBytes() + (kind == Int4 ? column / 2 * groupRows + lane
                                         : (column * groupRows + lane) * bitsOf(kind) / 8);
  }
  int64_t blockAt(int64_t row, int64_t block) const {
    return scaleAt(row - row % groupRows, block);
  }

  /// Calls `visitor(column, weight)` along a row.
  template <typename Visitor>
  void decodeRow(const std::byte *coded, int64_t row, Visitor &&visitor) const {
    for (int64_t block = 0, column = 0; column < columns; ++block)
      for (int64_t i = 0; i < blockColumns && column < columns; ++i)
        visitor(column++, weightInBlock(coded, row, block, i));
  }
  float weightAt(const std::byte *coded, int64_t row, int64_t column) const {
    return weightInBlock(coded, row, column / blockColumns, column % blockColumns);
  }

  Kind kind;
  /// `blockColumns` is even.
  int64_t rows, columns, blockColumns;
  bool hasZeros = false;

private:
  template <typename T>
  static T read(const std::byte *from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }

  /// The weight of an integer is (code - zero) * scale.
  float weightInBlock(const std::byte *coded, int64_t row, int64_t block, int64_t column) const {
    const float scale = hasScales(kind) ? read<float>(coded + scaleAt(row, block)) : 1,
                zero = hasZeros ? read<float>(coded + zeroAt(row, block)) : 0;
    return (numberAt(coded + blockAt(row, block) + codeAt(row, column), column) - zero) * scale;
  }

  float numberAt(const std::byte *code, int64_t column) const {
    switch (kind) {
    case F32:
      return read<float>(code);
    case F16:
      return read<_Float16>(code);
    case Bf16:
      return convert<float>(read<Bfloat>(code));
    case Int8:
      return read<int8_t>(code);
    case Int4:
      return static_cast<int8_t>(read<uint8_t>(code) << (column % 2 == 0 ? 4 : 0)) >> 4;
    }
    __builtin_unreachable();
  }
};

const char *nameOf(Coding::Kind kind);

} // namespace nncc
