#include "compiler/Budget.h"

#include "compiler/PlanWriter.h"
#include "passes/memory/Storage.h"

namespace nncc {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;
using Preference = CompileOptions::Preference;

static Module arrange(Pipeline &pipeline, mlir::ModuleOp lowered,
                      std::optional<Pipeline::Tradeoff> tradeoff,
                      std::optional<int64_t> recomputesToFit = Pipeline::unlimited) {
  Module module = lowered.clone();
  pipeline.schedule(*module, pipeline.options.target, tradeoff);
  pipeline.place(*module, recomputesToFit);
  return module;
}

static Module fitTraining(Pipeline &pipeline, mlir::ModuleOp lowered, Preference preference,
                          std::optional<int64_t> budget) {
  return arrange(pipeline, lowered, std::nullopt,
                 preference == Preference::Memory  ? 0
                 : preference == Preference::Speed ? budget.value_or(Pipeline::unlimited)
                                                   : budget);
}

/// The fastest arrangement within `budget` that recomputes nothing, or null.
static Module fitByTiling(Pipeline &pipeline, mlir::ModuleOp lowered, int64_t budget,
                          bool allowsWinograd) {
  // The limit is on a prediction, which the packed arena may exceed by a little.
  constexpr int attempts = 3;
  for (int64_t attempt = 0, limit = budget; attempt < attempts && limit > 0; ++attempt) {
    Module module = arrange(pipeline, lowered, {{allowsWinograd, limit, 0}});
    if (arenaBytes(*module) <= budget)
      return module;
    limit -= std::max(arenaBytes(*module) - budget, (limit << attempt) / 32);
  }
  return nullptr;
}

static int64_t arenaForLargestInputs(mlir::ModuleOp module) {
  std::pair<int64_t, int64_t> largest;
  for (FuncOp function : module.getOps<FuncOp>()) {
    int64_t inputBytes = 0;
    for (Value input : function.getArguments())
      inputBytes += plan::bytesOf(input);
    largest = std::max(largest, {inputBytes, plan::arenaBytes(function)});
  }
  return largest.second;
}

static Module fitInference(Pipeline &pipeline, mlir::ModuleOp lowered, Preference preference,
                           int64_t budget) {
  constexpr Pipeline::Tradeoff fastest{true, -1, 0.002}, balanced{true, -1, 0.02},
      smallest{false, 0, 0};
  Pipeline::Tradeoff preferred = preference == Preference::Memory  ? smallest
                                 : preference == Preference::Speed ? fastest
                                                                   : balanced;
  Module module = arrange(pipeline, lowered, preferred);
  // Smaller inputs gain less from bands, so left to themselves they may take the larger arena.
  if (int64_t enough = arenaForLargestInputs(*module);
      enough < arenaBytes(*module) && enough <= budget)
    if (Module shared = fitByTiling(pipeline, lowered, enough, preferred.allowsWinograd))
      return shared;
  if (arenaBytes(*module) <= budget)
    return module;
  for (bool allowsWinograd : {true, false})
    if (Module tiled = fitByTiling(pipeline, lowered, budget, allowsWinograd))
      return tiled;
  // These groups do not depend on the budget, so the arena that a failure names is one that
  // succeeds.
  return arrange(pipeline, lowered, smallest, budget);
}

static Module fit(Pipeline &pipeline, mlir::ModuleOp lowered, Preference preference,
                  std::optional<int64_t> budget) {
  return pipeline.options.training
             ? fitTraining(pipeline, lowered, preference, budget)
             : fitInference(pipeline, lowered, preference, budget.value_or(Pipeline::unlimited));
}

Module fitBudget(Pipeline &pipeline, mlir::ModuleOp lowered, std::optional<int64_t> budget) {
  return fit(pipeline, lowered, pipeline.options.preference, budget);
}

static std::string describePeak(FuncOp function) {
  std::vector<Allocation> allocations = findAllocations(function);
  Shape live = liveBytes(function);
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
  double microseconds = 0;
};
} // namespace

static Point measure(Pipeline &pipeline, mlir::ModuleOp lowered, int64_t budget) {
  Module trial = fit(pipeline, lowered, Preference::Speed, budget);
  Point point{arenaBytes(*trial)};
  FuncOp function = *trial->getOps<FuncOp>().begin();
  for (plan::CallOp call : function.getOps<plan::CallOp>()) {
    point.microseconds += predictMicroseconds(call) / plan::samplesOf(function);
    point.recomputed += call.getRecomputes();
  }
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
                    (last = point.arena) / 1e6,
                    100 * (point.microseconds / std::max(most.microseconds, 1e-9) - 1),
                    point.recomputed);
  }
  return table;
}

} // namespace nncc
