#pragma once

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/TypedRows.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/core/Index.h"

#include <cstring>

namespace nncc::cpu {

/// A few rows and columns of the two innermost axes.
struct Tile {
  int64_t rows = 0, columns = 0;
  int64_t elements() const { return rows * columns; }
};

/// One operand's view of the grid of tiles.
struct TiledOperand {
  /// Steps from tile to tile.
  Layout grid;
  int64_t rowStride, columnStride;

  int64_t placeOf(const Index &at) const { return grid.offset + grid.offsetOf(at); }
  bool isContiguous(Tile tile) const {
    return (columnStride == 1 || tile.columns == 1) &&
           (rowStride == tile.columns || tile.rows == 1);
  }
};

/// Cuts equally shaped operands into tiles of at most `budget` elements, which follow the memory
/// order of `leader`.
class Tiling {
public:
  Tiling(const Layout &leader, std::vector<Layout> layouts, int64_t budget);

  Tile tileAt(Dims at) const {
    return {std::min(full.rows, whole.rows - at[at.size() - 2] * full.rows),
            std::min(full.columns, whole.columns - at.back() * full.columns)};
  }

  /// Calls `makeVisitor()` on each worker, and the result with each of its positions and tiles.
  template <typename MakeVisitor>
  void forEachTile(const MakeVisitor &makeVisitor) const {
    const Shape &grid = operands[0].grid.shape;
    parallelFor(elementCount(grid), full.elements(), [&](int64_t begin, int64_t end) {
      auto visitor = makeVisitor();
      for (Index at = Index::unravel(begin, grid); begin < end; ++begin, at.advance(grid))
        visitor(at, tileAt(at));
    });
  }

  std::vector<TiledOperand> operands;
  /// The two innermost axes, and a tile that is not at their ends.
  Tile whole, full;
};

/// Between contiguous rows.
template <typename To, typename From>
void convertRow(To *out, const From *in, int64_t count) {
  if constexpr (std::is_same_v<To, From>)
    std::memmove(out, in, count * sizeof(To));
  else if constexpr (requires { simd::convert(out, in, count); })
    simd::convert(out, in, count);
  else
    simd::convertRow(simd::typeOf<To>(), out, simd::typeOf<From>(), in, count);
}

template <typename To, typename From>
void moveRow(To *out, int64_t outStride, const From *in, int64_t inStride, int64_t count) {
  if (outStride == 1 && inStride == 1)
    return convertRow(out, in, count);
  if (outStride == 1 && inStride == 0) {
    const To element = convert<To>(*in);
    if constexpr (std::is_same_v<To, float>)
      return simd::fill(out, element, count);
    return simd::fillRow(out, &element, sizeof element, count);
  }
  for (int64_t i = 0; i < count; ++i)
    out[i * outStride] = convert<To>(in[i * inStride]);
}

template <typename To, typename From>
void moveTile(To *out, int64_t outRow, int64_t outColumn, const From *in, int64_t inRow,
              int64_t inColumn, Tile tile) {
  if (outColumn == 1 && inColumn == 1 && outRow == tile.columns && inRow == tile.columns)
    return moveRow(out, 1, in, 1, tile.elements());
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>) {
    if (outColumn == 1 && inColumn == 1)
      return simd::copyRows(out, outRow, in, inRow, tile.rows, tile.columns);
    if (outColumn == 1 && inRow == 1 && inColumn > 1 && std::min(tile.rows, tile.columns) >= 4)
      return simd::transpose(out, outRow, in, inColumn, tile.rows, tile.columns);
  }
  if (tile.columns < 8 && tile.rows > tile.columns)
    return moveTile(out, outColumn, outRow, in, inColumn, inRow, {tile.columns, tile.rows});
  for (int64_t row = 0; row < tile.rows; ++row)
    moveRow(out + row * outRow, outColumn, in + row * inRow, inColumn, tile.columns);
}

} // namespace nncc::cpu
