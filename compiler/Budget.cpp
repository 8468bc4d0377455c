#include "compiler/Budget.h"

#include "compiler/PlanWriter.h"
#include "passes/memory/Cost.h"
#include "passes/memory/Storage.h"

#include <numeric>

namespace nncc {

static std::string describePeak(FuncOp function) {
  std::vector<Allocation> allocations = findAllocations(function);
  std::vector<int64_t> live(llvm::range_size(function.getOps<plan::CallOp>()) + 1);
  for (const Allocation &allocation : allocations) {
    live[allocation.firstStep] += allocation.bytes;
    live[allocation.lastStep + 1] -= allocation.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  int64_t peak = std::ranges::max_element(live) - live.begin();
  std::erase_if(allocations, [&](const Allocation &allocation) {
    return peak < allocation.firstStep || allocation.lastStep < peak;
  });
  if (int64_t state = plan::stateBytes(function); state > 0)
    allocations.push_back({"weights, their gradients and other state", 0, state, 0, 0});
  std::ranges::stable_sort(allocations, std::greater(), &Allocation::bytes);

  constexpr size_t shown = 8;
  std::string lines;
  int64_t rest = 0;
  for (auto [index, allocation] : llvm::enumerate(allocations)) {
    if (index < shown)
      lines += text("\n{:>14}  {}", allocation.bytes, allocation.name);
    else
      rest += allocation.bytes;
  }
  return rest > 0 ? text("{}\n{:>14}  {} more", lines, rest, allocations.size() - shown) : lines;
}

void requireWithinBudget(mlir::ModuleOp module, int64_t budget) {
  int64_t arena = arenaBytes(module);
  for (FuncOp function : module.getOps<FuncOp>())
    if (arena > budget && plan::arenaBytes(function) == arena)
      fail("the smallest arena reached is {} bytes, which is over the budget of {}; raise it, or "
           "use a smaller --shape. These bytes are live at the peak:{}",
           arena, budget, describePeak(function));
}

namespace {
struct Point {
  int64_t arena, recomputed = 0;
  double extraTime = 0;
};
} // namespace

static Point measure(Pipeline &pipeline, mlir::ModuleOp module, std::optional<int64_t> budget) {
  mlir::OwningOpRef<mlir::ModuleOp> trial = module.clone();
  pipeline.place(*trial, budget);
  Point point{arenaBytes(*trial)};
  double once = 0, again = 0;
  for (plan::CallOp call : (*trial->getOps<FuncOp>().begin()).getOps<plan::CallOp>()) {
    (call.getRecomputes() ? again : once) += predictMicroseconds(call.getCall());
    point.recomputed += call.getRecomputes();
  }
  point.extraTime = again > 0 ? again / once : 0;
  return point;
}

std::string describeMemoryCurve(Pipeline &pipeline, mlir::ModuleOp module) {
  constexpr int intervals = 8;
  Point most = measure(pipeline, module, Pipeline::unlimited), least = measure(pipeline, module, 0);
  std::string table = text("{:>16}{:>12}{:>12}{:>18}\n", "budget in bytes", "arena MB",
                           "extra time", "recomputed steps");
  int64_t last = Pipeline::unlimited;
  for (int step = 0; step <= intervals; ++step) {
    // The time rises steeply near the least arena, so the budgets crowd there.
    int64_t budget = least.arena + (most.arena - least.arena) / (intervals * intervals) *
                                       (intervals - step) * (intervals - step);
    Point point = step == 0 ? most : step == intervals ? least : measure(pipeline, module, budget);
    if (point.arena < last)
      table += text("{:>16}{:>12.2f}{:>11.1f}%{:>18}\n", step == 0 ? most.arena : budget,
                    (last = point.arena) / 1e6, 100 * point.extraTime, point.recomputed);
  }
  return table;
}

} // namespace nncc
