#include "runtime/core/Array.h"

#include "runtime/core/AlignedBuffer.h"

#include <bit>
#include <cstring>

namespace nncc {

StoredType StoredType::of(ElementType type) {
  if (isNarrowFloat(type))
    return {type == ElementType::BF16 ? BFloat : Float, 2};
  return visitType(type, []<typename T>(T) {
    Kind kind = std::is_enum_v<T>             ? Bool
                : std::is_floating_point_v<T> ? Float
                : std::is_signed_v<T>         ? Signed
                                              : Unsigned;
    return StoredType{kind, sizeof(T)};
  });
}

ElementType StoredType::computedAs() const {
  if ((kind == Float && (bytes == 2 || bytes == 8)) || (kind == BFloat && bytes == 2) || isFloat8())
    return ElementType::F32;
  if (isInt4())
    return kind == Signed4 ? ElementType::I8 : ElementType::U8;
  for (int type = 0; type <= static_cast<int>(lastElementType); ++type)
    if (of(static_cast<ElementType>(type)) == *this)
      return static_cast<ElementType>(type);
  fail("the element type {} is not supported", name());
}

std::string StoredType::name() const {
  if (kind == Bool)
    return "bool";
  if (isInt4())
    return kind == Signed4 ? "int4" : "uint4";
  const char *family = kind == Float || isFloat8() ? "float"
                       : kind == BFloat            ? "bfloat"
                       : kind == Signed            ? "int"
                                                   : "uint";
  return text("{}{}", family, 8 * bytes);
}

std::pair<Array, void *> Array::allocate(ElementType type, Shape shape) {
  auto buffer = std::make_shared<AlignedBuffer>(elementCount(shape) * sizeOf(type));
  return {{type, std::move(shape), buffer->data(), buffer}, buffer->data()};
}

template <typename Stored, typename Widen>
static void widenEach(std::span<const std::byte> bytes, void *out, Widen widen) {
  for (size_t i = 0; i < bytes.size() / sizeof(Stored); ++i) {
    Stored value;
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    static_cast<float *>(out)[i] = widen(value);
  }
}

Array Array::decode(StoredType stored, Shape shape, std::span<const std::byte> bytes,
                    std::shared_ptr<const void> owner) {
  ElementType type = stored.computedAs();
  if (int64_t needed = elementCount(shape) * stored.bytes; std::ssize(bytes) != needed)
    fail("a {} array of {} takes {} bytes, but there are {}", formatShape(shape), stored.name(),
         needed, bytes.size());
  bool isNative = stored == StoredType::of(type);
  if (isNative && owner && !bytes.empty() &&
      reinterpret_cast<uintptr_t>(bytes.data()) % stored.bytes == 0)
    return {type, std::move(shape), bytes.data(), std::move(owner)};

  auto [array, data] = allocate(type, std::move(shape));
  // A mask of the lowest double must stay finite, or multiplying it by zero would give NaN.
  auto cast = [](double value) {
    bool isExtreme = std::abs(value) == std::numeric_limits<double>::max();
    return static_cast<float>(isExtreme ? std::copysign(std::numeric_limits<float>::max(), value)
                                        : value);
  };
  if (isNative)
    std::ranges::copy(bytes, static_cast<std::byte *>(data));
  else if (stored.kind == StoredType::BFloat)
    widenEach<uint16_t>(bytes, data,
                        [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  else if (stored.bytes == 2)
    widenEach<_Float16>(bytes, data, cast);
  else
    widenEach<double>(bytes, data, cast);
  return array;
}

Array Array::as(ElementType target) const {
  if (target == type)
    return *this;
  auto [array, out] = allocate(target, shape);
  for (int64_t i = 0, count = elements(); i < count; ++i) {
    auto value = load<long double>(type, data, i);
    store(target, out, i, value);
    require(target == ElementType::F32 || load<long double>(target, out, i) == value,
            "{} cannot hold the value {}", nameOf(target), static_cast<double>(value));
  }
  return array;
}

} // namespace nncc
