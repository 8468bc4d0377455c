#include "compiler/Budget.h"

#include "compiler/PlanWriter.h"
#include "dialects/nn/Growth.h"
#include "passes/cost/Cost.h"
#include "passes/memory/Storage.h"

namespace nncc {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;
using Preference = CompileOptions::Preference;

/// For one sample of the first entry point.
static double predictMicroseconds(mlir::ModuleOp module, const Target &target) {
  FuncOp function = *module.getOps<FuncOp>().begin();
  double sum = 0;
  for (plan::CallOp call : function.getOps<plan::CallOp>())
    sum += !call.isKernel()
               ? predictMicroseconds(call, target)
               : Cost(call.getCall(), target).microseconds(call.getWorkersAmong(target.workers));
  return sum / plan::samplesOf(function);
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

static bool fits(const Module &module, int64_t budget) {
  return module && arenaBytes(*module) <= budget;
}

static Module smallerOf(Module first, Module second) {
  return std::move(fits(first, arenaBytes(*second)) ? first : second);
}

namespace {

/// Arranges a lowered module in several ways, with memory for `sizedFor` of the target's threads.
/// The arenas depend on that number alone.
class Arranger {
public:
  Arranger(Pipeline &pipeline, mlir::ModuleOp lowered, int sizedFor)
      : pipeline(pipeline), lowered(lowered), sizedFor(sizedFor),
        trains(pipeline.options.training.has_value()) {}

  /// The preferred one if it fits, or else the fastest that does, or else the smallest. That one
  /// does not depend on the budget, so the arena that a failure names is one that succeeds.
  Module fit(Preference preference, int64_t budget) const {
    Module smallest = preferred(preference);
    if (fits(smallest, budget))
      return smallest;

    Module fastest = trains ? arrange(std::nullopt, budget) : tileWithin(budget, /*slack=*/0);
    if (preference == Preference::Speed)
      fastest = fasterOf(std::move(fastest), preferred(Preference::Balance), budget);
    if (fits(fastest, budget))
      return fastest;

    smallest = smallerOf(std::move(fastest), std::move(smallest));
    return trains ? std::move(smallest) : smallerOf(arrange(thinnest, budget), std::move(smallest));
  }

private:
  using Tradeoff = Pipeline::Tradeoff;
  static constexpr Tradeoff fastestBands{true, -1, 0.002}, balanced{true, -1, 0.02},
      thinnest{false, 0, 0};

  Module arrange(std::optional<Tradeoff> tradeoff,
                 std::optional<int64_t> recomputesToFit = Pipeline::unlimited) const {
    Module module = mlir::ModuleOp(lowered).clone();
    pipeline.schedule(*module, pipeline.options.target, sizedFor, tradeoff);
    pipeline.place(*module, pipeline.options.target, recomputesToFit);
    return module;
  }

  Module preferred(Preference preference) const {
    switch (preference) {
    case Preference::Speed:
      return trains ? arrange(std::nullopt) : tile(fastestBands);
    case Preference::Balance:
      return trains ? arrange(std::nullopt, /*recomputesToFit=*/std::nullopt) : tileInBalance();
    case Preference::Memory:
      // Each search goes by a prediction, so the one for the least may lose to the other.
      Module least = trains ? arrange(std::nullopt, /*recomputesToFit=*/0) : tile(thinnest);
      return smallerOf(std::move(least), preferred(Preference::Balance));
    }
    llvm_unreachable("there is no other preference");
  }

  Module tile(Tradeoff tradeoff) const {
    Module module = arrange(tradeoff);
    // Smaller inputs gain less from bands, so left to themselves they may take the larger arena.
    if (int64_t enough = arenaForLargestInputs(*module); enough < arenaBytes(*module))
      if (Module shared = tileWithin({tradeoff.allowsWinograd, enough, 0}))
        return shared;
    return module;
  }

  /// More cores must not make a model's memory a surprise.
  Module tileInBalance() const {
    constexpr int fewWorkers = 2, mostGrowth = 3;
    if (sizedFor <= fewWorkers)
      return tile(balanced);
    Module forFew = Arranger(pipeline, lowered, fewWorkers).tile(balanced);
    const int64_t allowed = mostGrowth * arenaBytes(*forFew);
    Module forAll = tile(balanced);
    if (!fits(forAll, allowed))
      forAll = tileWithin(allowed, balanced.slack);
    return forAll ? std::move(forAll) : std::move(forFew);
  }

  /// An arrangement within the trade-off's limit that recomputes nothing, or null.
  Module tileWithin(Tradeoff tradeoff) const {
    // The search limits a prediction, which the packed arena may exceed by a little.
    constexpr int attempts = 3;
    const int64_t budget = tradeoff.limit;
    for (int attempt = 0; attempt < attempts && tradeoff.limit > 0; ++attempt) {
      Module module = arrange(tradeoff);
      if (fits(module, budget))
        return module;
      tradeoff.limit -= std::max(arenaBytes(*module) - budget, (tradeoff.limit << attempt) / 32);
    }
    return nullptr;
  }

  /// Without Winograd's scratch there is room for more workers, or for taller bands.
  Module tileWithin(int64_t budget, double slack) const {
    Module withWinograd = tileWithin({/*allowsWinograd=*/true, budget, slack});
    return fasterOf(std::move(withWinograd), tileWithin({/*allowsWinograd=*/false, budget, slack}),
                    budget);
  }

  /// If only one fits the budget, that one; if neither does, the smaller.
  Module fasterOf(Module first, Module second, int64_t budget) const {
    if (!second)
      return first;
    if (!fits(first, budget) || !fits(second, budget))
      return smallerOf(std::move(first), std::move(second));
    const Target &target = pipeline.options.target;
    bool isFirst = predictMicroseconds(*first, target) <= predictMicroseconds(*second, target);
    return std::move(isFirst ? first : second);
  }

  Pipeline &pipeline;
  mlir::ModuleOp lowered;
  int sizedFor;
  bool trains;
};

} // namespace

/// As a last resort, fewer workers get memory of their own.
static Module fitWorkers(Pipeline &pipeline, mlir::ModuleOp lowered, Preference preference,
                         int64_t budget) {
  Module smallest;
  for (int sizedFor : workerCounts(pipeline.options.target.workers)) {
    smallest = smallerOf(std::move(smallest),
                         Arranger(pipeline, lowered, sizedFor).fit(preference, budget));
    if (fits(smallest, budget))
      break;
  }
  return smallest;
}

static Module fit(Pipeline &pipeline, Lowerings lowerings, Preference preference, int64_t budget) {
  Module smallest;
  for (const Module &lowered : lowerings) {
    smallest = smallerOf(std::move(smallest), fitWorkers(pipeline, *lowered, preference, budget));
    if (preference != Preference::Memory && fits(smallest, budget))
      break;
  }
  return smallest;
}

Module fitBudget(Pipeline &pipeline, Lowerings lowerings, std::optional<int64_t> budget) {
  return fit(pipeline, lowerings, pipeline.options.preference,
             budget.value_or(Pipeline::unlimited));
}

static std::string describePeak(FuncOp function) {
  std::vector<Allocation> allocations = findAllocations(function);
  Shape live = liveBytes(function);
  int64_t peak = std::ranges::max_element(live) - live.begin();
  std::erase_if(allocations, [&](const Allocation &allocation) {
    return peak < allocation.firstStep || allocation.lastStep < peak;
  });
  if (int64_t state = plan::stateBytes(function); state > 0)
    allocations.push_back(
        {hasPause(function) ? "weights, their gradients and other state" : "the state", 0, state, 0,
         0});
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
           "use {}. These bytes are live at the peak:{}",
           arena, budget,
           nn::Growth::of(function) ? "a shorter --context or --dim, or --state-type f16"
                                    : "a smaller --shape",
           describePeak(function));
}

namespace {
struct Point {
  int64_t arena, recomputed = 0;
  double microseconds = 0;
};
} // namespace

static Point measure(Pipeline &pipeline, Lowerings lowerings, int64_t budget) {
  Module trial = fit(pipeline, lowerings, Preference::Speed, budget);
  Point point{arenaBytes(*trial), 0, predictMicroseconds(*trial, pipeline.options.target)};
  FuncOp function = *trial->getOps<FuncOp>().begin();
  for (plan::CallOp call : function.getOps<plan::CallOp>())
    point.recomputed += call.getRecomputes();
  return point;
}

std::string describeMemoryCurve(Pipeline &pipeline, Lowerings lowerings) {
  constexpr int intervals = 8;
  Point most = measure(pipeline, lowerings, Pipeline::unlimited),
        least = measure(pipeline, lowerings, 0);
  std::string table = text("{:>16}{:>12}{:>12}{:>18}\n", "budget in bytes", "arena MB",
                           "extra time", "recomputed steps");
  int64_t last = Pipeline::unlimited;
  for (int step = 0; step <= intervals; ++step) {
    // The time rises steeply near the least arena, so the budgets crowd there.
    int64_t budget = least.arena + (most.arena - least.arena) / (intervals * intervals) *
                                       (intervals - step) * (intervals - step);
    Point point = step == 0           ? most
                  : step == intervals ? least
                                      : measure(pipeline, lowerings, budget);
    if (point.arena < last)
      table += text("{:>16}{:>12.2f}{:>11.1f}%{:>18}\n", step == 0 ? most.arena : budget,
                    (last = point.arena) / 1e6,
                    100 * (point.microseconds / std::max(most.microseconds, 1e-9) - 1),
                    point.recomputed);
  }
  return table;
}

} // namespace nncc
