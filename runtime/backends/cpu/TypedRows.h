#pragma once

#include "runtime/core/Function.h"

/// Loops over contiguous elements of any type. They apply the scalar definitions, and the compiler
/// makes vector loops of them for each instruction set.
namespace nncc::cpu::simd {

/// Whether maps compute in it.
template <typename T>
inline constexpr bool isLaneType = std::is_same_v<T, float> || std::is_same_v<T, uint8_t> ||
                                   std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t>;

/// The inverse of `visitType`.
template <typename T>
ElementType typeOf() {
  auto type = ElementType();
  while (!visitType(type, []<typename Stored>(Stored) { return std::is_same_v<Stored, T>; }))
    type = static_cast<ElementType>(static_cast<int>(type) + 1);
  return type;
}

/// As `nncc::convert` does. One of the types is a lane type.
void convertRow(ElementType to, void *out, ElementType from, const void *in, int64_t count);
/// Repeats one element of `size` bytes.
void fillRow(void *out, const void *element, int64_t size, int64_t count);

/// out[i] = function(a[i], b[i], c[i]), cut to the lane's width. `out` may be any of the three.
template <typename Lane>
void applyToIntegers(Function function, Lane *out, const Lane *a, const Lane *b, const Lane *c,
                     int64_t count);

} // namespace nncc::cpu::simd
