// Which results share storage, and where each piece of storage lies.

#include "passes/memory/Storage.h"
#include "passes/memory/search/Packing.h"

namespace nncc {

#define GEN_PASS_DEF_SHARESTORAGEPASS
#define GEN_PASS_DEF_ASSIGNBUFFERSPASS
#include "passes/Passes.h.inc"

void shareStorage(FuncOp function) {
  llvm::DenseMap<Value, Operation *> lastReader;
  for (plan::CallOp call : function.getOps<plan::CallOp>())
    for (Value input : call.getInputs())
      lastReader[plan::rootOf(input)] = call;
  for (plan::CallOp call : function.getOps<plan::CallOp>())
    for (unsigned input : overwritableInputs(call))
      if (!call.getOverwrites() && lastReader[plan::rootOf(call.getInputs()[input])] == call)
        call.setOverwrites(input);
}

/// Sets the entry for `result` in one of its call's lists.
static void setEntry(mlir::OpResult result, mlir::StringAttr list, int64_t value) {
  Operation *call = result.getOwner();
  Shape entries(call->getNumResults(), -1);
  if (auto existing = call->getAttrOfType<mlir::DenseI64ArrayAttr>(list))
    entries = existing.asArrayRef();
  entries[result.getResultNumber()] = value;
  call->setAttr(list, mlir::DenseI64ArrayAttr::get(call->getContext(), entries));
}

/// Each piece of storage, and then each call's scratch.
static std::vector<memory::Buffer> buffersOf(ArrayRef<Storage> storage,
                                             ArrayRef<plan::CallOp> calls) {
  std::vector<memory::Buffer> buffers;
  buffers.reserve(storage.size() + calls.size());
  for (const Storage &piece : storage)
    buffers.push_back({piece.firstStep, piece.lastStep + 1, piece.output ? 0 : piece.bytes});
  int64_t step = 0;
  for (plan::CallOp call : calls) {
    buffers.push_back({step, step + 1, alignUp(call.getScratch())});
    ++step;
  }
  return buffers;
}

static void place(const Storage &piece, int64_t offset) {
  for (mlir::OpResult result : piece.results) {
    auto call = cast<plan::CallOp>(result.getOwner());
    if (piece.output)
      setEntry(result, call.getOutputsAttrName(), *piece.output);
    else
      setEntry(result, call.getOffsetsAttrName(), offset);
  }
}

void assignBuffers(FuncOp function) {
  const std::vector<Storage> storage = findStorage(function);
  auto calls = llvm::to_vector(function.getOps<plan::CallOp>());
  const memory::Packing packing = memory::pack(buffersOf(storage, calls));
  // Variables lie at the arena's start.
  const int64_t start = plan::stateBytes(function);
  for (auto [piece, offset] : llvm::zip(storage, packing.offsets))
    place(piece, start + offset);
  for (auto [call, offset] : llvm::zip(calls, ArrayRef(packing.offsets).drop_front(storage.size())))
    if (call.getScratch() > 0)
      call.setScratchOffset(start + offset);
  function->setAttr(plan::PlanDialect::arenaBytesAttribute,
                    mlir::Builder(function).getI64IntegerAttr(start + packing.bytes));
}

namespace {

struct ShareStoragePass : impl::ShareStoragePassBase<ShareStoragePass> {
  void runOnOperation() override { shareStorage(getOperation()); }
};

struct AssignBuffersPass : impl::AssignBuffersPassBase<AssignBuffersPass> {
  void runOnOperation() override {
    if (failed(diagnoseErrors(getOperation().getLoc(), [&] { assignBuffers(getOperation()); })))
      signalPassFailure();
  }
};

} // namespace
} // namespace nncc
