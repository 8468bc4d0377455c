#include "passes/memory/Storage.h"
#include "passes/memory/search/Checker.h"

namespace nncc {

#define GEN_PASS_DEF_ORDERPASS
#include "passes/Passes.h.inc"

static memory::Schedule describeSchedule(ArrayRef<plan::CallOp> calls) {
  memory::Schedule schedule;
  llvm::DenseMap<Value, int> numbers;
  for (plan::CallOp call : calls) {
    require(!call.getOverwrites(), "calls cannot be reordered once they share storage");
    memory::Step &step = schedule.steps.emplace_back();
    step.scratch = alignUp(call.getScratch());
    for (Value input : call.getInputs())
      if (auto found = numbers.find(plan::rootOf(input)); found != numbers.end())
        step.reads.push_back(found->second);
    for (Value result : call.getResults()) {
      step.writes.push_back(numbers[result] = schedule.sizes.size());
      schedule.sizes.push_back(returnedAs(result) ? 0 : alignUp(plan::bytesOf(result)));
    }
    if (!returnedAs(call.getResult(0)))
      for (unsigned input : overwritableInputs(call))
        step.mayOverwrite.push_back(numbers.at(plan::rootOf(call.getInputs()[input])));
  }
  return schedule;
}

static void orderCalls(FuncOp function) {
  auto calls = llvm::to_vector(function.getOps<plan::CallOp>());
  memory::Schedule schedule = describeSchedule(calls);
  std::vector<int> order = memory::orderForLowPeak(schedule);
  if (std::optional<std::string> fault = memory::findOrderFault(schedule, order))
    fail("internal error: {}", *fault);

  // Everything moves to the end in turn, weights and views just ahead of their first reader.
  Operation *end = function.front().getTerminator();
  llvm::DenseSet<Operation *> moved;
  auto move = [&](Operation *op) {
    if (op && moved.insert(op).second)
      op->moveBefore(end);
  };
  auto moveOperands = [&](Operation *reader) {
    for (Value operand : reader->getOperands()) {
      move(plan::rootOf(operand).getDefiningOp());
      move(operand.getDefiningOp());
    }
  };
  for (int index : order) {
    moveOperands(calls[index]);
    move(calls[index]);
  }
  moveOperands(end);
}

namespace {
struct OrderPass : impl::OrderPassBase<OrderPass> {
  void runOnOperation() override {
    if (failed(diagnoseErrors(getOperation().getLoc(), [&] { orderCalls(getOperation()); })))
      signalPassFailure();
  }
};
} // namespace

} // namespace nncc
