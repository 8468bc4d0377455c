#pragma once

#include "runtime/core/Layout.h"

#include <memory>

namespace nncc {

/// The element types that files hold: the runtime's, and some that are converted to those.
struct StoredType {
  enum Kind : char {
    Float = 'f',
    BFloat = 'B',
    Signed = 'i',
    Unsigned = 'u',
    Bool = 'b',
    /// Floats of one byte, which only the compiler reads. The last two have no negative zero.
    E4M3 = '4',
    E5M2 = '5',
    E4M3UZ = '$',
    E5M2UZ = '%',
    /// Integers of four bits, which only the compiler reads, into a byte each.
    Signed4 = 'n',
    Unsigned4 = 'N'
  };
  Kind kind = Float;
  int bytes = 4;

  static StoredType of(ElementType type);
  /// The type that such values are computed in. Throws if there is none.
  ElementType computedAs() const;
  bool isFloat8() const { return kind == E4M3 || kind == E5M2 || kind == E4M3UZ || kind == E5M2UZ; }
  bool isInt4() const { return kind == Signed4 || kind == Unsigned4; }
  /// Whether it is a float type other than float32.
  bool isConvertedFloat() const {
    return kind == BFloat || isFloat8() || (kind == Float && bytes != 4);
  }
  std::string name() const;
  bool operator==(const StoredType &) const = default;
};

/// A dense row-major array, whose memory `owner` keeps alive.
struct Array {
  ElementType type = ElementType::F32;
  Shape shape;
  const void *data = nullptr;
  std::shared_ptr<const void> owner;

  /// An array on the heap, to be filled through the pointer.
  static std::pair<Array, void *> allocate(ElementType type, Shape shape);

  /// Reads little-endian elements that `owner` keeps alive, without a copy if they are usable as
  /// they are. `bytes` must have the right size.
  static Array decode(StoredType stored, Shape shape, std::span<const std::byte> bytes,
                      std::shared_ptr<const void> owner);

  template <typename T>
  static Array of(ElementType type, Shape shape, const std::vector<T> &values) {
    auto [array, data] = allocate(type, std::move(shape));
    for (int64_t i = 0; i < array.elements(); ++i)
      store(type, data, i, values[i]);
    return array;
  }

  int64_t elements() const { return elementCount(shape); }
  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte *>(data), static_cast<size_t>(elements() * sizeOf(type))};
  }

  template <typename T>
  std::vector<T> values() const {
    std::vector<T> result(elements());
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = load<T>(type, data, i);
    return result;
  }

  /// The same values in another type. Throws if that is an integer type that cannot hold one.
  Array as(ElementType target) const;
};

struct NamedArray {
  std::string name;
  Array array;
};

} // namespace nncc
