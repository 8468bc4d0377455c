#include "passes/memory/Storage.h"

#include "runtime/kernels/Kernel.h"

namespace nncc {

std::optional<unsigned> returnedAs(Value root) {
  for (mlir::OpOperand &result : root.getParentBlock()->getTerminator()->getOpOperands())
    if (plan::rootOf(result.get()) == root)
      return result.getOperandNumber();
  return std::nullopt;
}

SmallVector<unsigned> overwritableInputs(plan::CallOp call) {
  std::vector<size_t> allowed = verify(call.getCall()).overwritable;
  SmallVector<unsigned> inputs;
  for (size_t candidate : allowed) {
    Value root = plan::rootOf(call.getInputs()[candidate]);
    // The kernel must also tolerate every other way in which this call reads the buffer.
    auto isTolerated = [&](auto input) {
      return plan::rootOf(input.value()) != root || llvm::is_contained(allowed, input.index());
    };
    if (root.getDefiningOp<plan::CallOp>() && !returnedAs(root) &&
        plan::bytesOf(root) == plan::bytesOf(call.getResult(0)) &&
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

} // namespace nncc
