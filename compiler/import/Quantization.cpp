#include "compiler/import/Quantization.h"

#include "dialects/nn/Quantization.h"

namespace nncc::compose {

using nn::Builder;
using nn::dependsOnlyOnConstants;

/// The grids that a quantized type would have, if one can express the scale and the zero point.
static std::optional<nn::Grids> findGrids(Value tensor, Value scale, Value zero) {
  if (!dependsOnlyOnConstants(scale) || !dependsOnlyOnConstants(zero))
    return std::nullopt;
  const Shape shape = broadcastShapes(shapeOf(scale), shapeOf(zero)),
              whole = sizesOf(tensor).planned();
  if (elementCount(shape) == 0 || broadcastShapes(shape, whole) != whole)
    return std::nullopt;
  nn::Grids grids;
  if (int64_t count = elementCount(shape); count > 1) {
    auto along = llvm::find(shape, count);
    if (along == shape.end() || !dependsOnlyOnConstants(tensor))
      return std::nullopt;
    grids.axis = rankOf(tensor) - (shape.end() - along);
  }
  std::vector<float> scales = nn::evaluate(scale).values<float>();
  Shape zeros = nn::evaluate(zero).values<int64_t>();
  for (int64_t i = 0; i < elementCount(shape); ++i)
    if (!grids.each.emplace_back(scales[i % scales.size()], zeros[i % zeros.size()])
             .suits(typeOf(zero)))
      return std::nullopt;
  return grids;
}

/// One scale that is known only at run time can stand apart, as a factor.
static bool isMeasured(Value scale) {
  return sizesOf(scale).product() == 1 && !dependsOnlyOnConstants(scale);
}

Value quantize(Builder &b, Value real, Value scale, Value zero, bool saturates) {
  real = b.cast(real, ElementType::F32);
  if (isMeasured(scale))
    return quantize(b, b.div(real, scale), b.scalar(1), zero, saturates);
  std::optional<nn::Grids> grids =
      dependsOnlyOnConstants(real) ? std::nullopt : findGrids(real, scale, zero);
  if (!grids)
    return b.cast(
        b.add(b.map(Function::RoundEven, b.div(real, scale)), b.cast(zero, ElementType::F32)),
        typeOf(zero));
  Value quantized = b.ops.create<nn::QuantizeOp>(
      b.location, nn::quantizedLike(real, typeOf(zero), *grids), real, saturates);
  return b.ops.create<nn::StorageCastOp>(
      b.location, tensorType(real.getContext(), typeOf(zero), sizesOf(real)), quantized);
}

Value dequantize(Builder &b, Value integers, Value scale, Value zero) {
  require(typeOf(integers) == typeOf(zero), "a zero point of type {} does not suit {} values",
          nameOf(typeOf(zero)), nameOf(typeOf(integers)));
  if (isMeasured(scale))
    return b.mul(dequantize(b, integers, b.scalar(1), zero), scale);
  std::optional<nn::Grids> grids = findGrids(integers, scale, zero);
  if (!grids)
    return b.mul(b.sub(b.cast(integers, ElementType::F32), b.cast(zero, ElementType::F32)), scale);
  Value quantized = b.ops.createOrFold<nn::StorageCastOp>(
      b.location, nn::quantizedLike(integers, typeOf(zero), *grids), integers);
  return b.ops.create<nn::DequantizeOp>(
      b.location, tensorType(integers.getContext(), ElementType::F32, sizesOf(integers)),
      quantized);
}

} // namespace nncc::compose
