#include "runtime/core/Layout.h"

#include <numeric>
#include <ranges>

namespace nncc {

int64_t elementCount(Dims shape) {
  require(shape.size() <= maxRank, "a tensor has {} axes, and the limit is {}", shape.size(),
          maxRank);
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0)
      fail("the shape {} has a negative size", formatShape(shape));
    if (size > maxElements / count)
      fail("a tensor of shape {} has too many elements", formatShape(shape));
    count *= std::max<int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) ? 0 : count;
}

std::string formatShape(Dims shape) {
  std::string result;
  for (int64_t size : shape)
    result += (result.empty() ? "" : "x") + std::to_string(size);
  return result.empty() ? "scalar" : result;
}

Shape broadcastShapes(Dims a, Dims b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Shape result(a.begin(), a.end());
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t &size = result[a.size() - b.size() + axis];
    if (size == 1)
      size = b[axis];
    else if (b[axis] != 1 && b[axis] != size)
      fail("the shapes {} and {} do not broadcast", formatShape(a), formatShape(b));
  }
  return result;
}

Shape permuted(Dims values, Dims permutation) {
  Shape result;
  for (int64_t axis : permutation)
    result.push_back(values[axis]);
  return result;
}

Shape rowMajorOrder(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape channelsLastOrder(size_t rank) {
  Shape order = rowMajorOrder(rank);
  if (rank > 2)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Packing Packing::rowMajor(Dims shape) {
  Layout layout = Layout::rowMajor(ElementType::F32, shape);
  return {layout.shape, layout.strides, {}, {}};
}

int64_t Packing::storedElements() const {
  require(elementCount(shape) > 0 && strides.size() == shape.size() &&
              blockAxes.size() == blockSizes.size() && elementCount(blockSizes) > 0,
          "a packed layout is malformed");
  Shape outer = shape;
  for (size_t block = 0; block < blockAxes.size(); ++block) {
    require(static_cast<size_t>(blockAxes[block]) < shape.size(), "a block has no axis");
    outer[blockAxes[block]] = ceilDiv(outer[blockAxes[block]], blockSizes[block]);
  }
  int64_t stored = elementCount(blockSizes);
  for (size_t axis = 0; axis < outer.size(); ++axis) {
    require(strides[axis] >= 0, "a packed layout has a negative stride");
    stored = checkedAdd(stored, checkedMul(outer[axis] - 1, strides[axis]));
  }
  return stored;
}

Layout Layout::dense(ElementType type, Dims shape, Dims order) {
  elementCount(shape);
  Layout layout{type, {shape.begin(), shape.end()}, Shape(shape.size()), 0, {}};
  int64_t stride = 1;
  for (int64_t axis : std::views::reverse(order)) {
    layout.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

Layout Layout::rowMajor(ElementType type, Dims shape) {
  return dense(type, shape, rowMajorOrder(shape.size()));
}

std::pair<int64_t, int64_t> Layout::byteRange() const {
  if (elements() == 0)
    return {0, 0};
  int64_t first = offset, end = checkedAdd(offset, packing ? packing->storedElements() : 1);
  for (size_t axis = 0; !packing && axis < rank(); ++axis) {
    int64_t &bound = strides[axis] < 0 ? first : end;
    bound = checkedAdd(bound, checkedMul(shape[axis] - 1, strides[axis]));
  }
  return {checkedMul(first, sizeOf(type)), checkedMul(end, sizeOf(type))};
}

Shape Layout::order() const {
  Shape keys(rank());
  int64_t key = std::numeric_limits<int64_t>::max();
  for (size_t axis = 0; axis < rank(); ++axis)
    keys[axis] = key = shape[axis] > 1 && strides[axis] != 0 ? std::abs(strides[axis]) : key;
  Shape axes = rowMajorOrder(rank());
  std::ranges::sort(axes, {}, [&](int64_t axis) { return std::pair(-keys[axis], axis); });
  return axes;
}

bool Layout::isDense(Dims order) const { return isArrangedLike(dense(type, shape, order)); }

bool Layout::isDenseInOrderOf(const Layout &other) const {
  return (isDense() && other.isDense(order())) || (other.isDense() && isDense(other.order()));
}

static bool runsAlong(const Layout &layout, size_t inner, size_t outer) {
  return layout.isContiguousAlong(inner) &&
         (layout.strides[outer] >= layout.shape[inner] || layout.shape[outer] == 1);
}

bool Layout::holdsRows() const { return runsAlong(*this, rank() - 1, rank() - 2); }
bool Layout::holdsMatrices() const {
  return holdsRows() || runsAlong(*this, rank() - 2, rank() - 1);
}

int64_t Layout::distinctBytes() const {
  int64_t bytes = sizeOf(type);
  for (size_t axis = 0; axis < rank(); ++axis)
    bytes *= strides[axis] == 0 && !packing ? 1 : shape[axis];
  return bytes;
}

bool Layout::isArrangedLike(const Layout &other) const {
  if (shape != other.shape || sizeOf(type) != sizeOf(other.type) || packing || other.packing)
    return false;
  for (size_t axis = 0; axis < rank(); ++axis)
    if (shape[axis] > 1 && strides[axis] != other.strides[axis])
      return elements() == 0;
  return true;
}

Layout Layout::transposed(Dims permutation) const {
  return {type, permuted(shape, permutation), permuted(strides, permutation), offset, {}};
}

Layout Layout::broadcastTo(Dims target) const {
  Layout result{type, {target.begin(), target.end()}, Shape(target.size()), offset, {}};
  for (size_t axis = 0; axis < rank(); ++axis)
    if (shape[axis] != 1)
      result.strides[target.size() - rank() + axis] = strides[axis];
  return result;
}

Layout Layout::sliced(Dims starts, Dims steps, Dims sizes) const {
  Layout result{type, {sizes.begin(), sizes.end()}, strides, offset + offsetOf(starts), {}};
  for (size_t axis = 0; axis < rank(); ++axis)
    if (sizes[axis] > 1)
      result.strides[axis] *= steps[axis];
  return result;
}

std::optional<Layout> Layout::reshaped(Dims target) const {
  Layout result = rowMajor(type, target);
  result.offset = offset;
  if (elements() == 0)
    return result;
  // From the innermost axis outwards, `run` elements lie `stride` apart and await a new axis.
  int64_t run = 1, stride = 1;
  size_t source = rank();
  for (size_t axis = target.size(); axis-- > 0;) {
    while (run % target[axis] != 0) {
      if (shape[--source] == 1)
        continue;
      if (run == 1)
        stride = strides[source];
      else if (strides[source] != stride * run)
        return std::nullopt;
      run *= shape[source];
    }
    result.strides[axis] = stride;
    stride *= target[axis];
    run /= target[axis];
  }
  return result;
}

void coalesce(std::span<Layout> layouts, size_t minimumRank) {
  Shape shape;
  std::vector<Shape> strides(layouts.size());
  for (int64_t axis : layouts.front().order()) {
    int64_t size = layouts.front().shape[axis];
    if (size == 1)
      continue;
    bool merges = !shape.empty();
    for (size_t i = 0; merges && i < layouts.size(); ++i)
      merges = strides[i].back() == layouts[i].strides[axis] * size;
    if (!merges)
      shape.push_back(1);
    shape.back() *= size;
    for (size_t i = 0; i < layouts.size(); ++i) {
      strides[i].resize(shape.size());
      strides[i].back() = layouts[i].strides[axis];
    }
  }
  size_t missing = minimumRank - std::min(minimumRank, shape.size());
  shape.insert(shape.begin(), missing, 1);
  for (size_t i = 0; i < layouts.size(); ++i) {
    strides[i].insert(strides[i].begin(), missing, 0);
    layouts[i].shape = shape;
    layouts[i].strides = std::move(strides[i]);
  }
}

std::optional<AxisSplit> splitAround(const Layout &layout, Dims axes) {
  if (!layout.isDense())
    return std::nullopt;
  AxisSplit split;
  for (int64_t axis : layout.order()) {
    int64_t size = layout.shape[axis];
    if (std::ranges::count(axes, axis) == 0)
      (split.length == 1 ? split.outer : split.inner) *= size;
    else if (split.inner == 1 || size == 1)
      split.length *= size;
    else
      return std::nullopt;
  }
  return split;
}

} // namespace nncc
