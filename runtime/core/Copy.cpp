#include "runtime/core/Copy.h"

#include "runtime/core/Index.h"

#include <cstring>

namespace nncc {

template <typename T>
static void copyMatrices(const T *source, const Layout &from, T *destination, const Layout &to) {
  size_t row = to.rank() - 2, column = row + 1;
  int64_t rows = to.shape[row], columns = to.shape[column];
  // A transposition goes by small squares, whose cache lines survive until they are used up.
  int64_t side = from.strides[column] > 1 ? 16 : std::max(rows, columns);
  int64_t fromRow = from.strides[row], fromColumn = from.strides[column], toRow = to.strides[row],
          toColumn = to.strides[column];
  forEachIndex(Dims(to.shape).first(row), [&](const Index &outer) {
    const T *in = source + from.offsetOf(outer);
    T *out = destination + to.offsetOf(outer);
    for (int64_t top = 0; top < rows; top += side)
      for (int64_t left = 0; left < columns; left += side)
        for (int64_t r = top, bottom = std::min(top + side, rows); r < bottom; ++r)
          for (int64_t c = left, right = std::min(left + side, columns); c < right; ++c)
            out[r * toRow + c * toColumn] = in[r * fromRow + c * fromColumn];
  });
}

void copyElements(const void *source, Layout from, void *destination, Layout to) {
  if (to.elements() == 0)
    return;
  std::array layouts{std::move(to), std::move(from)};
  coalesce(layouts, 2);
  visitType(layouts[0].type, [&]<typename T>(T) {
    copyMatrices(static_cast<const T *>(source), layouts[1], static_cast<T *>(destination),
                 layouts[0]);
  });
}

/// An element's place is the sum of one entry from each axis's table.
static std::vector<Shape> offsetTables(const Packing &packing) {
  std::vector<Shape> tables;
  for (int64_t axis = 0; axis < std::ssize(packing.shape); ++axis) {
    Shape &table = tables.emplace_back(packing.shape[axis]);
    for (int64_t position = 0; position < std::ssize(table); ++position) {
      int64_t rest = position, blockStride = 1;
      for (size_t block = packing.blockAxes.size(); block-- > 0;) {
        if (packing.blockAxes[block] == axis) {
          table[position] += rest % packing.blockSizes[block] * blockStride;
          rest /= packing.blockSizes[block];
        }
        blockStride *= packing.blockSizes[block];
      }
      table[position] += rest * packing.strides[axis];
    }
  }
  // An axis of size 1 adds nothing.
  std::erase_if(tables, [](const Shape &table) { return table.size() == 1; });
  if (tables.empty())
    tables = {{0}};
  return tables;
}

/// Makes one axis of `axis` and the next.
static void mergeTables(std::vector<Shape> &tables, size_t axis) {
  require(axis + 1 < tables.size(), "a weight is packed for another shape");
  Shape merged;
  for (int64_t outer : tables[axis])
    for (int64_t inner : tables[axis + 1])
      merged.push_back(outer + inner);
  tables[axis + 1] = std::move(merged);
  tables.erase(tables.begin() + static_cast<ptrdiff_t>(axis));
}

/// Kernels regard one weight as having different shapes: 3x3 taps to one are 9 to another.
static void unifyAxes(std::vector<Shape> &a, std::vector<Shape> &b) {
  for (size_t axis = 0; axis < std::min(a.size(), b.size()); ++axis)
    while (a[axis].size() != b[axis].size())
      mergeTables(a[axis].size() < b[axis].size() ? a : b, axis);
  require(a.size() == b.size(), "a weight is packed for another shape");
}

bool arrangeAlike(const Packing &a, const Packing &b) {
  if (a == b)
    return true;
  if (a.storedElements() != b.storedElements())
    return false;
  std::vector<Shape> ofA = offsetTables(a), ofB = offsetTables(b);
  unifyAxes(ofA, ofB);
  return ofA == ofB;
}

template <typename T>
static void repackAxes(const T *source, std::span<const Shape> from, T *destination,
                       std::span<const Shape> to) {
  for (size_t i = 0; i < from[0].size(); ++i) {
    if (from.size() == 1)
      destination[to[0][i]] = source[from[0][i]];
    else
      repackAxes(source + from[0][i], from.subspan(1), destination + to[0][i], to.subspan(1));
  }
}

void repack(ElementType type, const void *source, const Packing &from, void *destination,
            const Packing &to) {
  std::vector<Shape> sources = offsetTables(from), destinations = offsetTables(to);
  unifyAxes(sources, destinations);
  std::memset(destination, 0, to.storedElements() * sizeOf(type));
  visitType(type, [&]<typename T>(T) {
    repackAxes(static_cast<const T *>(source), sources, static_cast<T *>(destination),
               destinations);
  });
}

} // namespace nncc
