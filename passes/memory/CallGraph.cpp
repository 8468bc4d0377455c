#include "passes/memory/CallGraph.h"

#include "passes/memory/Storage.h"

#include "mlir/IR/IRMapping.h"

namespace nncc {

CallGraph::CallGraph(FuncOp function) : function(function) {
  for (Operation &op : function.getOps()) {
    if (!isa<plan::CallOp, plan::PauseOp>(op))
      continue;
    ops.push_back(&op);
    schedule.steps.emplace_back();
    if (auto call = dyn_cast<plan::CallOp>(op))
      addCall(call);
  }
  if (auto *pause = llvm::find_if(ops, llvm::IsaPred<plan::PauseOp>); pause != ops.end())
    orderAroundPause(pause - ops.begin());
  orderAssignments();
  orderAroundDefinitions();
}

void CallGraph::predictCosts(const Target &target) {
  for (auto [op, step] : llvm::zip(ops, schedule.steps))
    if (auto call = dyn_cast<plan::CallOp>(op))
      step.cost = std::llround(predictMicroseconds(call, target));
}

int CallGraph::addBuffer(int64_t bytes) {
  schedule.sizes.push_back(bytes);
  return schedule.sizes.size() - 1;
}

void CallGraph::addCall(plan::CallOp call) {
  require(!call.getOverwrites(), "calls cannot be reordered once they share storage");
  memory::Step &step = schedule.steps.back();
  step.scratch = alignUp(call.getScratch());
  step.isRepeatable = llvm::all_of(call.getResults(), isTransient);
  for (Value input : call.getInputs())
    if (auto found = buffers.find(plan::rootOf(input)); found != buffers.end())
      step.reads.push_back(found->second);
  for (Value result : call.getResults()) {
    const int64_t arenaBytes = isTransient(result) ? alignUp(plan::bytesOf(result)) : 0;
    buffers[result] = addBuffer(arenaBytes);
    step.writes.push_back(buffers[result]);
  }
  if (isTransient(call.getResult(0)))
    for (unsigned input : overwritableInputs(call))
      step.mayOverwrite.push_back(buffers.at(plan::rootOf(call.getInputs()[input])));
}

void CallGraph::order(int earlier, int later) {
  memory::Step &first = schedule.steps[earlier];
  // An empty buffer that one writes and the other reads keeps them in order, at no cost.
  bool writesEmptyBuffer = !first.writes.empty() && schedule.sizes[first.writes.back()] == 0;
  if (!writesEmptyBuffer)
    first.writes.push_back(addBuffer(0));
  schedule.steps[later].reads.push_back(first.writes.back());
}

void CallGraph::orderAroundPause(int pause) {
  for (int step = 0; step < pause; ++step)
    if (!schedule.steps[step].isRepeatable)
      order(step, pause);
  for (int step = pause + 1; step < std::ssize(ops); ++step)
    order(pause, step);
}

void CallGraph::orderAssignments() {
  llvm::DenseMap<int64_t, int> assigners;
  for (auto [step, op] : llvm::enumerate(ops))
    if (auto call = dyn_cast<plan::CallOp>(op); call && call.getAssigns())
      assigners[*call.getAssigns()] = step;
  for (int reader = 0; reader < std::ssize(ops); ++reader)
    for (Value input : ops[reader]->getOperands()) {
      auto variable = plan::rootOf(input).getDefiningOp<plan::VariableOp>();
      auto assigner = variable ? assigners.find(variable.getOffset()) : assigners.end();
      if (assigner != assigners.end() && assigner->second != reader) {
        order(reader, assigner->second);
        schedule.steps[reader].spoilers.push_back(assigner->second);
      }
    }
}

void CallGraph::orderAroundDefinitions() {
  std::set<Symbol> given;
  for (Value argument : function.getArguments())
    plan::sizedLayoutOf(argument).collectSymbols(given);
  std::map<Symbol, int> definers;
  int lastDefiner = -1;
  for (auto [step, op] : llvm::enumerate(ops)) {
    auto call = dyn_cast<plan::CallOp>(op);
    if (!call)
      continue;
    // Those that define keep their order, so each comes after whatever its routines may mention,
    // and a call need only follow the last that it depends on.
    const bool defines = call.isControl() || call.getDefines();
    int after = defines ? std::exchange(lastDefiner, step) : -1;
    for (const Symbol &symbol : call.getSymbols()) {
      if (auto known = definers.find(symbol); known != definers.end())
        after = std::max(after, known->second);
      else if (defines && !given.contains(symbol))
        definers[symbol] = step;
    }
    if (after >= 0)
      order(after, step);
    schedule.steps[step].isRepeatable &= !defines;
  }
}

void CallGraph::arrange(std::span<const int> sequence) const {
  // The body is built anew, with weights and views just ahead of each reader.
  mlir::Block &body = FuncOp(function).front();
  auto former = llvm::map_to_vector(body, [](Operation &op) { return &op; });
  auto builder = mlir::OpBuilder::atBlockEnd(&body);
  mlir::IRMapping latest;
  auto place = [&](Operation *op) {
    for (Value operand : op->getOperands()) {
      Operation *root = plan::rootOf(operand).getDefiningOp();
      if (llvm::isa_and_present<plan::WeightOp>(root))
        builder.clone(*root, latest);
      if (auto view = operand.getDefiningOp<plan::ViewOp>())
        builder.clone(*view, latest);
    }
    // A group that runs again needs arguments of its own, which cloning skips if they are mapped.
    for (mlir::Region &inner : op->getRegions())
      for (Value argument : inner.getArguments())
        latest.erase(argument);
    return builder.clone(*op, latest);
  };
  for (Operation *op : former)
    if (isa<plan::VariableOp>(op))
      place(op);
  std::vector<bool> hasRun(ops.size());
  for (int step : sequence) {
    Operation *placed = place(ops[step]);
    if (hasRun[step])
      cast<plan::CallOp>(placed).setRecomputes(true);
    hasRun[step] = true;
  }
  place(former.back());
  for (Operation *op : llvm::reverse(former))
    op->erase();
}

} // namespace nncc
