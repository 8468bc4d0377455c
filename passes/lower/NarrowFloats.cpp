#include "dialects/nn/Builder.h"
#include "passes/Passes.h"
#include "runtime/backends/cpu/BySamples.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Linear.h"

namespace nncc {

#define GEN_PASS_DEF_NARROWFLOATSPASS
#include "passes/Passes.h.inc"

/// Whether each use of `value`, or of a view of it, passes the test.
static bool allReads(Value value, llvm::function_ref<bool(mlir::OpOperand &)> test) {
  return llvm::all_of(value.getUses(), [&](mlir::OpOperand &use) {
    return isa<nn::ViewOp>(use.getOwner()) ? allReads(use.getOwner()->getResult(0), test)
                                           : test(use);
  });
}

static bool multipliesFloats(Operation *op) {
  return isa<nn::ProductOp>(op) && holdsFloats(typeOf(op->getOperand(0)));
}

static bool isFactor(mlir::OpOperand &use) {
  return multipliesFloats(use.getOwner()) && use.getOperandNumber() < 2;
}

/// As a weight's gradient is, on its way to being added up.
static bool endsInVariable(mlir::OpOperand &use) {
  return llvm::any_of(use.getOwner()->getUsers(), llvm::IsaPred<nn::AssignOp>);
}

/// Whether the result is as good as its operands were. One that is broadcast may be no more than a
/// correction to something exact.
static bool followsNarrowOperand(Operation *op) {
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    bool isBroadcast = isa<nn::MapOp>(op) && !op->hasAttr("pieces") &&
                       plannedElementsOf(operand) < plannedElementsOf(op->getResult(0));
    return typeOf(operand) == ElementType::BF16 && !isBroadcast;
  });
}

static bool shouldNarrow(mlir::OpResult result) {
  Operation *op = result.getOwner();
  auto isKernel = [](mlir::OpOperand &use) { return isa<nn::KernelOp>(use.getOwner()); };
  if (typeOf(result) != ElementType::F32 || !allReads(result, isKernel))
    return false;
  if (allReads(result, isFactor))
    return true;
  if (isa<nn::WideResultOp>(op) || allReads(result, endsInVariable))
    return false;
  return multipliesFloats(op) || followsNarrowOperand(op);
}

static void narrow(Value value) {
  value.setType(tensorType(value.getContext(), ElementType::BF16, sizesOf(value)));
  for (Operation *user : value.getUsers())
    if (isa<nn::ViewOp>(user))
      narrow(user->getResult(0));
}

static void castIfConstant(mlir::OpOperand &use) {
  if (!use.get().getDefiningOp<nn::ConstantOp>() || typeOf(use.get()) != ElementType::F32)
    return;
  mlir::OpBuilder ops(use.getOwner());
  nn::Builder builder(ops, use.get().getLoc());
  use.assign(builder.kernel<nn::MapOp>(
      use.get(), builder.attribute("program", Program::of(Function::Identity)), ElementType::BF16));
}

static void narrowConstants(Operation *product) {
  // Such a weight is tiny, and meets no tensor core.
  if (inferResults(nn::getCall(product)).work == Work::DepthwiseProducts)
    return;
  for (mlir::OpOperand &factor : product->getOpOperands().take_front(2))
    castIfConstant(factor);
  // The libraries add a bias only if it has the result's type.
  auto layer = dyn_cast<nn::LinearOp>(product);
  if (layer && typeOf(layer.getResult()) == ElementType::BF16)
    castIfConstant(layer.getBiasMutable());
}

/// A CPU widens a few samples at a time for most kernels, so there must be many, and large ones.
static bool savesMemoryOnCpu(mlir::OpResult result) {
  constexpr int64_t fewestSamples = 4, fewestElements = 1 << 18;
  auto readsSamples = [&](mlir::OpOperand &use) {
    const auto haveSamples = cpu::inputsWithSamples(nn::getCall(use.getOwner()));
    return haveSamples && (*haveSamples)[use.getOperandNumber()] &&
           nn::sizeAlong(use.get(), 0) >= fewestSamples;
  };
  return plannedElementsOf(result) >= fewestElements && nn::sizeAlong(result, 0) >= fewestSamples &&
         !isa<nn::WideResultOp>(result.getOwner()) &&
         cpu::inputsWithSamples(nn::getCall(result.getOwner())) && allReads(result, readsSamples);
}

static bool gainsOnCpu(const LinearLayer &layer, bool hasAmx) {
  // On a large image, Winograd's method in float32 saves more than vectors of bfloat16 do.
  constexpr int64_t manyPixels = 24 * 24;
  const bool prefersWinograd = !hasAmx && layer.suitsWinograd() &&
                               elementCount(Dims(layer.outputShape).subspan(2)) >= manyPixels;
  return layer.suitsNarrowWeight && !prefersWinograd;
}

namespace {

struct NarrowFloatsPass : impl::NarrowFloatsPassBase<NarrowFloatsPass> {
  using NarrowFloatsPassBase::NarrowFloatsPassBase;

  void runOnOperation() override {
    if (backend == Backend::Cuda)
      return narrowAll();
    for (nn::KernelOp op : getOperation().getOps<nn::KernelOp>())
      for (mlir::OpResult result : op->getResults())
        if (trains && shouldNarrow(result) && savesMemoryOnCpu(result))
          narrow(result);
    for (nn::LinearOp layer : getOperation().getOps<nn::LinearOp>())
      if (gainsOnCpu(LinearLayer(nn::getCall(layer)), amx))
        castIfConstant(layer.getWeightMutable());
  }

  void narrowAll() {
    for (nn::KernelOp op : getOperation().getOps<nn::KernelOp>()) {
      for (mlir::OpResult result : op->getResults())
        if (shouldNarrow(result))
          narrow(result);
      if (multipliesFloats(op))
        narrowConstants(op);
    }
  }
};
} // namespace

} // namespace nncc
