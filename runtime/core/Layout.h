#pragma once

#include "runtime/core/ElementType.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace nncc {

using Shape = std::vector<int64_t>;
using Dims = std::span<const int64_t>;

inline constexpr size_t maxRank = 16;
/// Bounds every tensor, so that sums and small multiples of its sizes cannot overflow.
inline constexpr int64_t maxElements = int64_t{1} << 48;
/// Of the arena, of each buffer in it, and of each weight.
inline constexpr int64_t alignment = 64;

inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
/// For any signs. The divisor 0 gives 0.
inline int64_t floorDiv(int64_t a, int64_t b) {
  if (b == 0 || b == -1)
    return checkedMul(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
inline int64_t alignUp(int64_t bytes) { return checkedAdd(bytes, alignment - 1) & -alignment; }

/// Throws unless `shape` is within the limits above.
int64_t elementCount(Dims shape);
/// "1x3x224x224", or "scalar".
std::string formatShape(Dims shape);
/// NumPy's rule. Throws if the shapes do not broadcast.
Shape broadcastShapes(Dims a, Dims b);
Shape permuted(Dims values, Dims permutation);

/// An order lists a tensor's axes from the outermost in memory to the innermost.
Shape rowMajorOrder(size_t rank);
Shape channelsLastOrder(size_t rank);

/// A kernel's own arrangement of a weight. The weight's row-major elements are regarded as having
/// `shape`. Each block splits its size off the low end of an axis, the last block first, and the
/// blocks nest densely, the last innermost. `strides` step over what remains of each axis.
struct Packing {
  Shape shape, strides, blockAxes, blockSizes;

  static Packing rowMajor(Dims shape);
  /// The number of elements stored, padding included. Throws if the description is malformed.
  int64_t storedElements() const;
  bool operator==(const Packing &) const = default;
};

/// Where the elements of a tensor lie in a buffer. Strides and the offset count elements; a stride
/// may be zero or negative.
struct Layout {
  ElementType type = ElementType::F32;
  Shape shape, strides;
  int64_t offset = 0;
  /// Replaces `strides`.
  std::optional<Packing> packing;

  static Layout dense(ElementType type, Dims shape, Dims order);
  static Layout rowMajor(ElementType type, Dims shape);

  size_t rank() const { return shape.size(); }
  int64_t elements() const { return elementCount(shape); }
  int64_t offsetOf(Dims index) const {
    int64_t sum = 0;
    for (size_t axis = 0; axis < index.size(); ++axis)
      sum += index[axis] * strides[axis];
    return sum;
  }

  /// The bytes touched, as [first, second) from the buffer's start. Throws on overflow.
  std::pair<int64_t, int64_t> byteRange() const;
  /// The bytes of its distinct elements, which are fewer than it shows if it is broadcast.
  int64_t distinctBytes() const;
  /// The axes by falling stride. Those with no say, of size 1 or broadcast, follow their neighbour.
  Shape order() const;
  bool isDense(Dims order) const;
  bool isDense() const { return isDense(order()); }
  bool isRowMajor() const { return isDense(rowMajorOrder(rank())); }
  bool isChannelsLast() const { return isDense(channelsLastOrder(rank())); }
  /// Whether both are dense, with their axes in one order. Their sizes may differ.
  bool isDenseInOrderOf(const Layout &other) const;
  bool isContiguousAlong(size_t axis) const { return strides[axis] == 1 || shape[axis] == 1; }
  /// Whether the last axis is contiguous, and the rows along it do not overlap.
  bool holdsRows() const;
  /// The same, or with the last two axes the other way around.
  bool holdsMatrices() const;
  /// Whether both put each element the same number of bytes from their first.
  bool isArrangedLike(const Layout &other) const;

  Layout transposed(Dims permutation) const;
  Layout broadcastTo(Dims target) const;
  Layout sliced(Dims starts, Dims steps, Dims sizes) const;
  /// Nothing if no strides describe the same elements in the new shape.
  std::optional<Layout> reshaped(Dims target) const;

  bool operator==(const Layout &) const = default;
};

/// Gives equally shaped layouts as few axes as possible, in the memory order of the first, but at
/// least `minimumRank`. Corresponding elements still correspond.
void coalesce(std::span<Layout> layouts, size_t minimumRank);

/// A dense tensor seen as outer x length x inner, where `length` spans some chosen axes.
struct AxisSplit {
  int64_t outer = 1, length = 1, inner = 1;
};
/// Nothing unless `layout` is dense and `axes` are neighbours in memory.
std::optional<AxisSplit> splitAround(const Layout &layout, Dims axes);

} // namespace nncc
