#include "dialects/nn/Quantization.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"

using mlir::getElementTypeOrSelf;
using mlir::quant::UniformQuantizedPerAxisType;
using mlir::quant::UniformQuantizedType;

namespace nncc::nn {

static int64_t lowestOf(ElementType storage) { return storage == ElementType::I8 ? -128 : 0; }
static int64_t highestOf(ElementType storage) { return lowestOf(storage) + 255; }

bool Grid::suits(ElementType storage) const {
  return (storage == ElementType::I8 || storage == ElementType::U8) && std::isnormal(scale) &&
         scale > 0 && zero >= lowestOf(storage) && zero <= highestOf(storage);
}

IntegerRole integerRoleOf(Operation *op) {
  auto integerOp = llvm::dyn_cast_if_present<IntegerOp>(op);
  return integerOp ? integerOp.getIntegerRole() : IntegerRole::None;
}

bool isQuantized(Value tensor) {
  return isa<UniformQuantizedType, UniformQuantizedPerAxisType>(getElementTypeOrSelf(tensor));
}

Grids gridsOf(Value quantized) {
  if (auto type = dyn_cast<UniformQuantizedType>(getElementTypeOrSelf(quantized)))
    return {{{static_cast<float>(type.getScale()), type.getZeroPoint()}}};
  auto type = cast<UniformQuantizedPerAxisType>(getElementTypeOrSelf(quantized));
  Grids grids{{}, type.getQuantizedDimension()};
  for (auto [scale, zero] : llvm::zip(type.getScales(), type.getZeroPoints()))
    grids.each.push_back({static_cast<float>(scale), zero});
  return grids;
}

Grid gridOf(Value quantized) { return gridsOf(quantized).each.front(); }

std::pair<float, float> limitsOf(Value quantized) {
  auto [scale, zero] = gridOf(quantized);
  return {(lowestOf(typeOf(quantized)) - zero) * scale,
          (highestOf(typeOf(quantized)) - zero) * scale};
}

mlir::RankedTensorType quantizedLike(Value like, ElementType storage, const Grids &grids) {
  mlir::Builder types(like.getContext());
  unsigned flags = storage == ElementType::I8 ? mlir::quant::QuantizationFlags::Signed : 0;
  auto scales = llvm::map_to_vector(grids.each, [](Grid grid) -> double { return grid.scale; });
  auto zeros = llvm::map_to_vector(grids.each, [](Grid grid) { return grid.zero; });
  mlir::Type element =
      UniformQuantizedType::get(flags, types.getI8Type(), types.getF32Type(), scales[0], zeros[0],
                                lowestOf(storage), highestOf(storage));
  if (grids.axis)
    element =
        UniformQuantizedPerAxisType::get(flags, types.getI8Type(), types.getF32Type(), scales,
                                         zeros, *grids.axis, lowestOf(storage), highestOf(storage));
  return tensorType(element, sizesOf(like));
}

mlir::RankedTensorType withElementsOf(Value like, Value other) {
  return tensorType(getElementTypeOrSelf(other), sizesOf(like));
}

DequantizeOp findDequantize(Value value) {
  while (auto view = value.getDefiningOp<ViewOp>())
    value = view->getOperand(0);
  return value.getDefiningOp<DequantizeOp>();
}

static LogicalResult verifyConversion(Operation *op, Value real, Value quantized) {
  if (typeOf(real) != ElementType::F32 || !isQuantized(quantized) || sizeOf(typeOf(quantized)) != 1)
    return op->emitOpError("converts between f32 and an 8-bit quantized type");
  Grids grids = gridsOf(quantized);
  if (grids.axis &&
      (*grids.axis >= rankOf(real) || sizesOf(real)[*grids.axis] != std::ssize(grids.each)))
    return op->emitOpError("expected a scale for each position along the quantized axis");
  return success();
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyConversion(*this, getInput(), getResult())))
    return failure();
  return gridsOf(getResult()).axis ? emitOpError("takes one scale; only weights have several")
                                   : success();
}

LogicalResult DequantizeOp::verify() { return verifyConversion(*this, getResult(), getInput()); }

LogicalResult StorageCastOp::verify() {
  return typeOf(getInput()) == typeOf(getResult()) ? success()
                                                   : emitOpError("keeps the storage type");
}

mlir::OpFoldResult QuantizeOp::fold(FoldAdaptor) {
  auto inverse = getInput().getDefiningOp<DequantizeOp>();
  return inverse && inverse.getInput().getType() == getType() ? inverse.getInput()
                                                              : mlir::OpFoldResult();
}

mlir::OpFoldResult StorageCastOp::fold(FoldAdaptor) {
  auto twin = getInput().getDefiningOp<StorageCastOp>();
  if (twin)
    getInputMutable().assign(twin.getInput());
  if (getInput().getType() == getType())
    return getInput();
  return twin ? getResult() : mlir::OpFoldResult();
}

} // namespace nncc::nn
