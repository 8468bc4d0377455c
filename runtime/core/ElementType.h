#pragma once

#include "runtime/core/Error.h"
#include "runtime/core/Portable.h"

#include <array>

namespace nncc {

/// Plans and the C API hold these numbers: only append.
enum class ElementType : uint8_t { F32, Bool, I8, U8, I16, U16, I32, U32, I64, BF16, F16 };
inline constexpr ElementType lastElementType = ElementType::F16;

/// These are only ways to store a float32 inside a plan: no input or output has them.
NNCC_PORTABLE inline bool isNarrowFloat(ElementType type) {
  return type == ElementType::BF16 || type == ElementType::F16;
}

NNCC_PORTABLE inline bool holdsFloats(ElementType type) {
  return type == ElementType::F32 || isNarrowFloat(type);
}

/// NumPy's name for the type.
inline const char *nameOf(ElementType type) {
  constexpr const char *names[] = {"float32", "bool",   "int8",  "uint8",    "int16",  "uint16",
                                   "int32",   "uint32", "int64", "bfloat16", "float16"};
  return names[static_cast<int>(type)];
}

/// Calls `visitor` with a value of the C++ type that stores `type`.
template <typename Visitor>
NNCC_PORTABLE decltype(auto) visitType(ElementType type, Visitor &&visitor) {
  switch (type) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in their argument's type.
  case ElementType::F32:
    return visitor(float{});
  case ElementType::Bool:
    return visitor(Boolean{});
  case ElementType::I8:
    return visitor(int8_t{});
  case ElementType::U8:
    return visitor(uint8_t{});
  case ElementType::I16:
    return visitor(int16_t{});
  case ElementType::U16:
    return visitor(uint16_t{});
  case ElementType::I32:
    return visitor(int32_t{});
  case ElementType::U32:
    return visitor(uint32_t{});
  case ElementType::I64:
    return visitor(int64_t{});
  case ElementType::BF16:
    return visitor(Bfloat{});
  case ElementType::F16:
    return visitor(Half{});
    // NOLINTEND(bugprone-branch-clone)
  }
  __builtin_unreachable();
}

NNCC_PORTABLE inline int64_t sizeOf(ElementType type) {
  return visitType(type, [](auto value) -> int64_t { return sizeof(value); });
}

template <typename T>
NNCC_PORTABLE T load(ElementType type, const void *data, int64_t index) {
  return visitType(type, [&]<typename Stored>(Stored) {
    return convert<T>(static_cast<const Stored *>(data)[index]);
  });
}

template <typename T>
NNCC_PORTABLE void store(ElementType type, void *data, int64_t index, T value) {
  visitType(type, [&]<typename Stored>(Stored) {
    static_cast<Stored *>(data)[index] = convert<Stored>(value);
  });
}

/// As `store`, but an integer is the nearest one, or the even one of two.
NNCC_PORTABLE inline void storeNearest(ElementType type, void *data, int64_t index, float value) {
  store(type, data, index, holdsFloats(type) ? value : std::nearbyint(value));
}

} // namespace nncc
