#include "dialects/nn/Constants.h"

#include "dialects/Limits.h"
#include "dialects/nn/Dialect.h"
#include "dialects/nn/Quantization.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/core/Copy.h"
#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using mlir::DenseElementsAttr;
using mlir::DenseResourceElementsAttr;

namespace nncc::nn {

mlir::ElementsAttr toAttribute(mlir::MLIRContext *context, const Array &array) {
  constexpr int64_t largestInline = 16;
  mlir::RankedTensorType type = tensorType(context, array.type, array.shape);
  ArrayRef<char> bytes(static_cast<const char *>(array.data), array.bytes().size());
  if (array.elements() > largestInline) {
    // Each entry point makes the same weights again.
    auto *dialect = context->getLoadedDialect<NNDialect>();
    Array shared = dialect->arrays.share(array);
    mlir::AsmResourceBlob blob(
        {static_cast<const char *>(shared.data), bytes.size()}, sizeOf(array.type),
        [owner = shared.owner](void *, size_t, size_t) {}, /*dataIsMutable=*/false);
    return DenseResourceElementsAttr::get(type, dialect->nextBlobName(), std::move(blob));
  }
  if (array.type == ElementType::Bool)
    return DenseElementsAttr::get(type,
                                  ArrayRef<bool>(SmallVector<bool>(bytes.begin(), bytes.end())));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

Array toArray(mlir::ElementsAttr attribute) {
  ElementType type = *toElementType(attribute.getElementType());
  Shape shape = attribute.getShapedType().getShape();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(attribute))
    return {type, shape, resource.getData().data(), nullptr};

  auto dense = cast<DenseElementsAttr>(attribute);
  if (type == ElementType::Bool) {
    auto bits = dense.getValues<bool>();
    return Array::of(type, shape, std::vector<uint8_t>(bits.begin(), bits.end()));
  }
  auto [array, data] = Array::allocate(type, shape);
  Layout layout = Layout::rowMajor(type, shape);
  copyElements(dense.getRawData().data(),
               dense.isSplat() ? Layout::rowMajor(type, {}).broadcastTo(shape) : layout, data,
               layout);
  return array;
}

bool hasAllElements(mlir::ElementsAttr attribute) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(attribute))
    return resource.getData().size() == toArray(attribute).bytes().size();
  return isa<DenseElementsAttr>(attribute);
}

/// Null stands for an argument.
static bool isVariableSource(Operation *op) {
  return !op || isa<ParameterOp, ControlOp>(op) ||
         (hasVaryingSizes(op) && llvm::none_of(op->getOperands(), varies));
}

SmallVector<Value> variableSources(Value value, size_t atMost) {
  // Depth first along first operands, which is where a network's data usually flows.
  SmallVector<Value> pending = {value}, sources;
  llvm::DenseSet<Value> seen;
  while (!pending.empty() && sources.size() < atMost) {
    Value next = pending.pop_back_val();
    Operation *op = next.getDefiningOp();
    if (isVariableSource(op)) {
      sources.push_back(next);
      continue;
    }
    for (Value operand : llvm::reverse(op->getOperands()))
      if (seen.insert(operand).second)
        pending.push_back(operand);
  }
  return sources;
}

static bool isConstantWithin(Value value, int &visitsLeft) {
  Operation *op = value.getDefiningOp();
  --visitsLeft;
  return !isVariableSource(op) && !hasVaryingSizes(op) && visitsLeft >= 0 &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isConstantWithin(operand, visitsLeft); });
}

bool dependsOnlyOnConstants(Value value) {
  // Passes ask this of every op, and must not walk back to the network's input each time.
  int visitsLeft = 512;
  return isConstantWithin(value, visitsLeft);
}

std::optional<float> getScalar(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  auto splat = constant ? dyn_cast<mlir::SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!splat || !splat.getElementType().isF32())
    return std::nullopt;
  return splat.getSplatValue<float>();
}

/// Always a copy, since the operand's memory may be released once it has been folded away.
static Array evaluateView(ViewOp op, ArrayView operand) {
  Value result = op->getResult(0);
  if (!isa<ReshapeOp>(op))
    operand.layout = op.getView(operand.layout)->planned();
  auto [array, data] = Array::allocate(typeOf(result), shapeOf(result));
  copyElements(operand.firstElement(), operand.layout, data,
               Layout::rowMajor(array.type, operand.layout.shape));
  return array;
}

static Array evaluateDequantize(DequantizeOp op, const ArrayView &operand) {
  Grids grids = gridsOf(op.getInput());
  auto [array, data] = Array::allocate(ElementType::F32, shapeOf(op));
  auto *out = static_cast<float *>(data);
  forEachIndex(array.shape, [&](Dims index) {
    const Grid &grid = grids.each[grids.axis ? index[*grids.axis] : 0];
    *out++ =
        (load<float>(operand.layout.type, operand.firstElement(), operand.layout.offsetOf(index)) -
         grid.zero) *
        grid.scale;
  });
  return array;
}

std::vector<Array> evaluate(Operation *op, ArrayRef<ArrayView> operands) {
  int64_t most = isa<BroadcastOp>(op) ? limits::repeatedElements : limits::computedElements;
  for (Value result : op->getResults())
    require(elementCount(shapeOf(result)) <= most,
            "a constant of shape {} is over the limit of {} elements", formatShape(shapeOf(result)),
            most);
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return {evaluateDequantize(dequantize, operands[0])};
  if (auto view = dyn_cast<ViewOp>(op))
    return {evaluateView(view, operands[0])};

  Call call = getCall(op);
  std::vector<const void *> inputs;
  for (auto [layout, operand] : llvm::zip(call.inputs, operands)) {
    layout = operand.layout;
    inputs.push_back(operand.firstElement());
  }
  std::vector<Array> results;
  std::vector<void *> outputs;
  for (const Layout &layout : call.outputs) {
    auto [array, data] = Array::allocate(layout.type, layout.shape);
    results.push_back(array);
    outputs.push_back(data);
  }
  AlignedBuffer scratch(verify(call).scratchBytes);
  findKernel(call.kernel).reference(call, {inputs, outputs, scratch.data()});
  return results;
}

Array evaluate(Value value) {
  llvm::DenseMap<Value, Array> known;
  for (SmallVector<Operation *> pending = {value.getDefiningOp()}; !pending.empty();) {
    Operation *op = pending.back();
    auto missing = llvm::find_if(op->getOperands(), [&](Value x) { return !known.contains(x); });
    if (missing != op->operand_end()) {
      pending.push_back((*missing).getDefiningOp());
      continue;
    }
    pending.pop_back();
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      known[constant] = toArray(constant.getValue());
      continue;
    }
    auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return ArrayView(known[x]); });
    for (auto [result, array] : llvm::zip(op->getResults(), evaluate(op, operands)))
      known[result] = array;
  }
  return known[value];
}

} // namespace nncc::nn
