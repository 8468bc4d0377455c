#include "passes/cost/Cost.h"
#include "passes/memory/CallGraph.h"
#include "passes/memory/Storage.h"
#include "passes/memory/search/Checker.h"
#include "passes/memory/search/Rematerialization.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

#define GEN_PASS_DEF_REMATERIALIZEPASS
#include "passes/Passes.h.inc"

/// Whether a call only passes over about as many bytes as it writes. A sum of two tensors does not
/// count: repeating those would replay a whole chain of residuals.
static bool isAlmostFree(Operation *op) {
  Call call = cast<plan::CallOp>(op).getCall();
  int64_t read = 0;
  for (const Layout &input : call.inputs)
    read += input.distinctBytes();
  return inferResults(call).products == 0 && 2 * read < 3 * call.outputs[0].distinctBytes();
}

static std::vector<int> search(const memory::Schedule &schedule, int64_t liveBytes) {
  // A move gets slower as a graph outgrows the cache, so thousands of steps get fewer moves each.
  constexpr int64_t ampleMoves = 600'000, movesPerStep = 60;
  std::vector<int> sequence = memory::rematerialize(
      schedule, {.budget = std::max<int64_t>(liveBytes, 0),
                 .maxMoves = ampleMoves + movesPerStep * std::ssize(schedule.steps)});
  if (std::optional<std::string> fault = memory::findSequenceFault(schedule, sequence))
    fail("internal error: {}", *fault);
  return sequence;
}

/// The arena that the later passes would pack.
static int64_t arenaFor(FuncOp function, std::span<const int> sequence) {
  mlir::OwningOpRef<FuncOp> trial = function.clone();
  CallGraph(*trial).arrange(sequence);
  shareStorage(*trial);
  assignBuffers(*trial);
  return plan::arenaBytes(*trial);
}

static std::vector<int> fitBudget(FuncOp function, const memory::Schedule &schedule,
                                  int64_t budget) {
  // Packing may waste a little, which the next search leaves room for.
  constexpr int attempts = 6;
  int64_t target = budget - plan::stateBytes(function);
  for (int attempt = 0; attempt < attempts && target > 0; ++attempt) {
    std::vector<int> sequence = search(schedule, target);
    const int64_t peak = memory::sequencePeak(schedule, sequence);
    const int64_t excess = arenaFor(function, sequence) - budget;
    if (excess <= 0)
      return sequence;
    if (peak > target)
      break;
    // The margin doubles each time, and the same sequence must not do again.
    const int64_t margin = std::max(excess, (target << attempt) / 256);
    target = std::min(target - margin, peak - 1);
  }
  // This does not depend on the budget, so the arena that a failure names is one that succeeds.
  return search(schedule, 0);
}

static void rematerialize(FuncOp function, int64_t budget, const Target &target) {
  if (budget < 0 && !hasPause(function))
    return;
  CallGraph graph(function);
  graph.predictCosts(target);
  if (budget >= 0)
    return graph.arrange(fitBudget(function, graph.schedule, budget));
  for (auto [op, step] : llvm::zip(graph.ops, graph.schedule.steps))
    step.isRepeatable = step.isRepeatable && isAlmostFree(op);
  graph.arrange(search(graph.schedule, 0));
}

namespace {
struct RematerializePass : impl::RematerializePassBase<RematerializePass> {
  using RematerializePassBase::RematerializePassBase;

  void runOnOperation() override {
    const Target target = {.backend = backend, .precision = precision};
    if (failed(diagnoseErrors(getOperation().getLoc(),
                              [&] { rematerialize(getOperation(), budget, target); })))
      signalPassFailure();
  }
};
} // namespace

} // namespace nncc
