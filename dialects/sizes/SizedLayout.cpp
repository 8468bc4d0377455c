// Lists of sizes: shapes and layouts.

#include "dialects/sizes/SizedLayout.h"

#include <ranges>

namespace nncc {

template <typename Result>
static Result mapEach(const Sizes &sizes, auto function) {
  Result results;
  for (const Size &size : sizes)
    results.push_back(std::invoke(function, size));
  return results;
}

bool Sizes::isFixed() const { return std::ranges::all_of(*this, &Size::isFixed); }

Shape Sizes::fixed() const {
  if (!isFixed())
    fail("it needs fixed sizes, but gets {}; give each one value with --dim or --shape", str());
  return planned();
}

Shape Sizes::planned() const { return mapEach<Shape>(*this, &Size::planned); }
Shape Sizes::most() const { return mapEach<Shape>(*this, &Size::most); }

Size Sizes::product() const {
  if (isFixed())
    return elementCount(planned());
  Size product = 1;
  for (const Size &size : *this)
    product *= size;
  return product;
}

Sizes Sizes::permuted(Dims permutation) const {
  Sizes result;
  for (int64_t axis : permutation)
    result.push_back((*this)[axis]);
  return result;
}

Sizes Sizes::substitute(const Size::Replacement &replace) const {
  return mapEach<Sizes>(*this, [&](const Size &size) { return size.substitute(replace); });
}

void Sizes::collectSymbols(std::set<Symbol> &symbols) const {
  for (const Size &size : *this)
    size.collectSymbols(symbols);
}

SizedLayout SizedLayout::dense(ElementType type, const Sizes &shape, Dims order) {
  if (shape.isFixed())
    return Layout::dense(type, shape.fixed(), order);
  SizedLayout layout;
  layout.type = type;
  layout.shape = layout.strides = shape;
  Size stride = 1;
  for (int64_t axis : std::views::reverse(order)) {
    layout.strides[axis] = stride;
    stride *= shape[axis];
  }
  return layout;
}

Sizes SizedLayout::numbers() const {
  Sizes all = shape;
  all.insert(all.end(), strides.begin(), strides.end());
  all.push_back(offset);
  return all;
}

SizedLayout SizedLayout::substitute(const Size::Replacement &replace) const {
  SizedLayout result = *this;
  result.shape = shape.substitute(replace);
  result.strides = strides.substitute(replace);
  result.offset = offset.substitute(replace);
  return result;
}

void SizedLayout::collectSymbols(std::set<Symbol> &symbols) const {
  shape.collectSymbols(symbols);
  strides.collectSymbols(symbols);
  offset.collectSymbols(symbols);
}

bool SizedLayout::isArrangedLike(const SizedLayout &other) const {
  if (shape != other.shape || sizeOf(type) != sizeOf(other.type))
    return false;
  for (size_t axis = 0; axis < rank(); ++axis)
    if (shape[axis] != 1 && strides[axis] != other.strides[axis])
      return shape.product() == 0;
  return true;
}

SizedLayout SizedLayout::transposed(Dims permutation) const {
  SizedLayout result = *this;
  result.shape = shape.permuted(permutation);
  result.strides = strides.permuted(permutation);
  return result;
}

SizedLayout SizedLayout::broadcastTo(const Sizes &target) const {
  SizedLayout result = *this;
  result.shape = target;
  result.strides.assign(target.size(), 0);
  for (size_t axis = 0; axis < rank(); ++axis)
    if (shape[axis] != 1)
      result.strides[target.size() - rank() + axis] = strides[axis];
  return result;
}

SizedLayout SizedLayout::sliced(const Sizes &starts, Dims steps, const Sizes &sizes) const {
  SizedLayout result = *this;
  result.shape = sizes;
  for (size_t axis = 0; axis < rank(); ++axis) {
    result.offset += starts[axis] * strides[axis];
    if (sizes[axis] != 0 && sizes[axis] != 1)
      result.strides[axis] *= steps[axis];
  }
  return result;
}

std::optional<SizedLayout> SizedLayout::reshaped(const Sizes &target) const {
  if (isFixed() && target.isFixed())
    return planned().reshaped(target.fixed());
  SizedLayout result = rowMajor(type, target);
  result.offset = offset;
  // The counts may be equal only by a requirement, and then nothing below would divide.
  if (isRowMajor() || target.product() == 0)
    return result;
  // From the innermost axis outwards, `run` elements lie `stride` apart and await a new axis.
  Size run = 1, stride = 1;
  size_t source = rank();
  for (size_t axis = target.size(); axis-- > 0;) {
    std::optional<Size> left;
    while (!(left = run.exactQuotient(target[axis]))) {
      if (source == 0)
        return std::nullopt;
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
    run = *left;
  }
  return result;
}

} // namespace nncc
