#include "passes/memory/Storage.h"

#include "passes/cost/Cost.h"

#include <numeric>

namespace nncc {

std::optional<unsigned> returnedAs(Value root) {
  for (mlir::OpOperand &result : root.getParentBlock()->getTerminator()->getOpOperands())
    if (plan::rootOf(result.get()) == root)
      return result.getOperandNumber();
  return std::nullopt;
}

bool isTransient(Value root) {
  auto call = root.getDefiningOp<plan::CallOp>();
  return call && !call.getAssigns() && !returnedAs(root);
}

SmallVector<unsigned> overwritableInputs(plan::CallOp call) {
  // What is written before a pause cannot lie in a buffer that the caller gives after it.
  bool isOutputAfterPause =
      returnedAs(call.getResult(0)) && hasPause(call->getParentOfType<FuncOp>());
  if (call.getAssigns() || isOutputAfterPause)
    return {};
  std::vector<size_t> allowed = call.getOverwritable();
  SmallVector<unsigned> inputs;
  for (size_t candidate : allowed) {
    Value root = plan::rootOf(call.getInputs()[candidate]);
    // The kernel must also tolerate every other way in which this call reads the buffer.
    auto isTolerated = [&](auto input) {
      return plan::rootOf(input.value()) != root || llvm::is_contained(allowed, input.index());
    };
    if (isTransient(root) && plan::bytesOf(root) == plan::bytesOf(call.getResult(0)) &&
        llvm::all_of(llvm::enumerate(call.getInputs()), isTolerated))
      inputs.push_back(candidate);
  }
  return inputs;
}

std::vector<Storage> findStorage(FuncOp function) {
  std::vector<Storage> storage;
  llvm::DenseMap<Value, size_t> storageOf;
  int64_t step = 0;
  for (plan::CallOp call : function.getOps<plan::CallOp>()) {
    for (Value input : call.getInputs())
      if (auto found = storageOf.find(plan::rootOf(input)); found != storageOf.end())
        storage[found->second].lastStep = step;
    for (mlir::OpResult result : call.getResults()) {
      if (call.getAssigns())
        continue;
      size_t index = storage.size();
      if (result.getResultNumber() == 0 && call.getOverwrites())
        index = storageOf.at(plan::rootOf(call.getInputs()[*call.getOverwrites()]));
      else
        storage.push_back({{}, alignUp(plan::bytesOf(result)), step, step, {}});
      storageOf[result] = index;
      storage[index].results.push_back(result);
      storage[index].output = returnedAs(result);
    }
    ++step;
  }
  return storage;
}

Shape liveBytes(FuncOp function) {
  auto calls = llvm::to_vector(function.getOps<plan::CallOp>());
  Shape live(calls.size() + 1);
  for (const Storage &storage : findStorage(function))
    if (!storage.output) {
      live[storage.firstStep] += storage.bytes;
      live[storage.lastStep + 1] -= storage.bytes;
    }
  std::partial_sum(live.begin(), live.end(), live.begin());
  for (auto [bytes, call] : llvm::zip(live, calls))
    bytes += alignUp(call.getScratch());
  return live;
}

double predictMicroseconds(plan::CallOp call, const Target &target) {
  return call.isKernel() ? predictMicroseconds(call.getCall(), target)
                         : call.getCall().real("microseconds", 0);
}

std::string labelOf(Operation *op) {
  std::string label = nodeLabel(op->getLoc());
  if (auto call = dyn_cast<plan::CallOp>(op); call && call.isGroup() && !label.empty())
    return text("{} to {}", nodeNames(op->getLoc()).front().str(),
                nodeNames(op->getLoc()).back().str());
  auto place = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  return label.empty() && place ? text("line {}", place.getLine()) : label;
}

/// The call that computes a result, which for a group's lies in its body.
static Operation *writerOf(mlir::OpResult result) {
  auto call = cast<plan::CallOp>(result.getOwner());
  if (!call.isGroup())
    return call;
  Operation *yield = call.getBody().front().getTerminator();
  return yield->getOperand(result.getResultNumber()).getDefiningOp();
}

std::vector<Allocation> findAllocations(FuncOp function) {
  std::vector<Allocation> allocations;
  llvm::DenseMap<Operation *, int64_t> stepOf;
  for (plan::CallOp call : function.getOps<plan::CallOp>()) {
    int64_t step = stepOf.size();
    stepOf[call] = step;
    allocations.push_back({(call.isGroup() ? "bands of " : "scratch of ") + labelOf(call),
                           static_cast<int64_t>(call.getScratchOffset()),
                           alignUp(call.getScratch()), step, step});
  }
  for (const Storage &storage : findStorage(function)) {
    if (storage.output)
      continue;
    // Shared storage goes by the name of whichever result it holds at the time.
    for (auto [i, result] : llvm::enumerate(storage.results)) {
      auto call = cast<plan::CallOp>(result.getOwner());
      bool isOverwritten = i + 1 < storage.results.size();
      int64_t lastStep =
          isOverwritten ? stepOf[storage.results[i + 1].getOwner()] - 1 : storage.lastStep;
      allocations.push_back({labelOf(writerOf(result)),
                             *call.getArenaOffset(result.getResultNumber()), storage.bytes,
                             stepOf[call], lastStep});
    }
  }
  std::erase_if(allocations, [](const Allocation &allocation) { return allocation.bytes == 0; });
  return allocations;
}

} // namespace nncc
