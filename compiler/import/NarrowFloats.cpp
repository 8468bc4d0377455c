#include "compiler/import/NarrowFloats.h"

#include <numbers>

namespace nncc {

using enum Function;
using llvm::APFloat;

ElementType computedType(mlir::MLIRContext *context, StoredType stored) {
  if (stored.isConvertedFloat())
    mlir::emitRemark(
        mlir::UnknownLoc::get(context),
        text("the model's {} tensors are read and computed as float32", stored.name()));
  return stored.computedAs();
}

static const llvm::fltSemantics &semanticsOf(StoredType float8) {
  switch (float8.kind) {
  case StoredType::E4M3:
    return APFloat::Float8E4M3FN();
  case StoredType::E5M2:
    return APFloat::Float8E5M2();
  case StoredType::E4M3UZ:
    return APFloat::Float8E4M3FNUZ();
  default:
    return APFloat::Float8E5M2FNUZ();
  }
}

static Value roundToFloat8(nn::Builder &b, Value x, const llvm::fltSemantics &format,
                           bool saturates) {
  const double largest = APFloat::getLargest(format).convertToDouble();
  x = b.map(Clip, {x, saturates ? -largest : -2 * largest, saturates ? largest : 2 * largest});
  // The logarithm errs only beside a power of two, where either spacing rounds to that power.
  Value exponent = b.map(Floor, b.mul(b.map(Log, b.map(Abs, x)), std::numbers::log2e));
  exponent = b.map(Max, {exponent, 1.0 * APFloat::semanticsMinExponent(format)});
  Value spacing = b.map(
      RoundToBfloat, b.map(Pow, {2.0, b.sub(exponent, APFloat::semanticsPrecision(format) - 1.0)}));
  Value rounded = b.mul(b.map(RoundEven, b.div(x, spacing)), spacing);
  if (saturates)
    return rounded;
  return b.select(b.map(LessEqual, {b.map(Abs, rounded), largest}), rounded,
                  b.mul(rounded, APFloat::semanticsHasInf(format) ? INFINITY : NAN));
}

Value castAs(nn::Builder &b, Value input, StoredType stored, bool saturates) {
  require(!stored.isInt4(), "a cast to {} is not supported", stored.name());
  Value result = b.cast(input, computedType(b.ops.getContext(), stored));
  if (stored.isFloat8())
    return roundToFloat8(b, result, semanticsOf(stored), saturates);
  if (!stored.isConvertedFloat() || stored.bytes != 2)
    return result;
  return b.map(stored.kind == StoredType::BFloat ? RoundToBfloat : RoundToHalf, result);
}

static Array unpackInt4(StoredType stored, Shape shape, std::span<const std::byte> bytes) {
  const int64_t count = elementCount(shape);
  if (std::ssize(bytes) != ceilDiv(count, 2))
    fail("a {} array of {} takes {} bytes, but there are {}", formatShape(shape), stored.name(),
         ceilDiv(count, 2), bytes.size());
  auto [array, data] = Array::allocate(stored.computedAs(), std::move(shape));
  const int sign = stored.kind == StoredType::Signed4 ? 8 : 0;
  for (int64_t i = 0; i < count; ++i)
    static_cast<int8_t *>(data)[i] =
        ((std::to_integer<int>(bytes[i / 2] >> (i % 2 * 4)) & 0xF) ^ sign) - sign;
  return array;
}

Array decodeArray(StoredType stored, Shape shape, std::span<const std::byte> bytes,
                  std::shared_ptr<const void> owner) {
  if (stored.isInt4())
    return unpackInt4(stored, std::move(shape), bytes);
  if (!stored.isFloat8())
    return Array::decode(stored, std::move(shape), bytes, std::move(owner));
  std::array<float, 256> meanings{};
  for (auto [code, meaning] : llvm::enumerate(meanings))
    meaning = APFloat(semanticsOf(stored), llvm::APInt(8, code)).convertToFloat();
  std::vector<float> values;
  for (uint8_t code :
       Array::decode({StoredType::Unsigned, 1}, shape, bytes, std::move(owner)).values<uint8_t>())
    values.push_back(meanings[code]);
  return Array::of(ElementType::F32, std::move(shape), values);
}

} // namespace nncc
