#pragma once

#include "dialects/sizes/Size.h"

namespace nncc {

/// A `Layout` whose numbers may vary, and that is never packed. What it says of itself holds at
/// every size, and not just at the planned ones.
struct SizedLayout {
  SizedLayout() = default;
  SizedLayout(const Layout &layout)
      : type(layout.type), shape(layout.shape), strides(layout.strides), offset(layout.offset) {}
  static SizedLayout dense(ElementType type, const Sizes &shape, Dims order);
  static SizedLayout rowMajor(ElementType type, const Sizes &shape) {
    return dense(type, shape, rowMajorOrder(shape.size()));
  }

  size_t rank() const { return shape.size(); }
  bool isFixed() const { return shape.isFixed() && strides.isFixed() && offset.isFixed(); }
  Layout planned() const {
    return {type, shape.planned(), strides.planned(), offset.planned(), {}};
  }
  /// The shape, the strides and then the offset.
  Sizes numbers() const;
  SizedLayout substitute(const Size::Replacement &replace) const;
  void collectSymbols(std::set<Symbol> &symbols) const;

  bool isArrangedLike(const SizedLayout &other) const;
  bool isRowMajor() const { return isArrangedLike(rowMajor(type, shape)); }

  SizedLayout transposed(Dims permutation) const;
  SizedLayout broadcastTo(const Sizes &target) const;
  SizedLayout sliced(const Sizes &starts, Dims steps, const Sizes &sizes) const;
  /// Nothing unless some strides can be shown to describe the same elements in the new shape.
  std::optional<SizedLayout> reshaped(const Sizes &target) const;

  bool operator==(const SizedLayout &) const = default;

  ElementType type = ElementType::F32;
  Sizes shape, strides;
  Size offset;
};

} // namespace nncc
