#include "dialects/nn/RunTime.h"
#include "passes/cost/Cost.h"
#include "passes/memory/Storage.h"
#include "passes/tile/Batch.h"

namespace nncc {

#define GEN_PASS_DEF_SPLITBATCHPASS
#include "passes/Passes.h.inc"

using plan::PlanDialect;

std::unique_ptr<Batch> Batch::of(FuncOp function) {
  auto calls = function.getOps<plan::CallOp>();
  if (function.getNumArguments() == 0 || hasPause(function) || plan::stateBytes(function) > 0 ||
      nn::isRoutine(function) ||
      llvm::any_of(calls, [](plan::CallOp op) { return !op.isKernel() || op.getDefines(); }))
    return nullptr;
  const bool isFixed = llvm::all_of(function.getArguments(), [](Value argument) {
    return plan::sizedLayoutOf(argument).isFixed();
  });
  std::unique_ptr<Batch> batch = isFixed ? fixedBatchOf(function) : symbolicBatchOf(function);
  return batch->areIndependent() ? std::move(batch) : nullptr;
}

void Batch::shrinkTo(int64_t count) {
  mlir::Builder attributes(function);
  function->setAttr(PlanDialect::batchAttribute, attributes.getI64IntegerAttr(size));
  function->setAttr(PlanDialect::samplesAttribute, attributes.getI64IntegerAttr(count));
  for (auto [number, argument] : llvm::enumerate(function.getArguments()))
    if (hasSamples(argument))
      function.setArgAttr(number, PlanDialect::hasSamplesAttribute, attributes.getUnitAttr());
  for (auto [number, result] : llvm::enumerate(results()))
    if (hasSamples(result))
      function.setResultAttr(number, PlanDialect::hasSamplesAttribute, attributes.getUnitAttr());
  retype(count);
  function.setType(
      attributes.getFunctionType(function.front().getArgumentTypes(), results().getTypes()));
}

/// A few sizes keep both the plan and the number of passes over the weights small.
static int64_t nextPortion(int64_t samples) {
  constexpr int64_t ratio = 8;
  return std::max<int64_t>(samples / ratio, 1);
}

/// For all the samples, if `count` run at a time and smaller portions take what is left.
static double microsecondsFor(const Batch &batch, int64_t count, const Target &target) {
  double sum = 0;
  for (int64_t left = batch.size; left > 0; left %= count, count = nextPortion(count))
    for (plan::CallOp op : FuncOp(batch.function).getOps<plan::CallOp>())
      if (const int64_t runs = left / count; runs > 0)
        sum += runs * Cost(batch.callFor(op, count), target).microseconds(target.workers);
  return sum;
}

/// The most that is live in the arena for each sample.
static int64_t liveBytesEach(const Batch &batch) {
  return ceilDiv(std::ranges::max(liveBytes(batch.function)), batch.size);
}

namespace {

struct SplitBatchPass : impl::SplitBatchPassBase<SplitBatchPass> {
  using SplitBatchPassBase::SplitBatchPassBase;

  void runOnOperation() override {
    for (FuncOp function : llvm::to_vector(getOperation().getOps<FuncOp>()))
      if (!function->hasAttr(PlanDialect::batchAttribute) &&
          failed(diagnoseErrors(function.getLoc(), [&] { split(function); })))
        return signalPassFailure();
  }

  int64_t chooseCount(const Batch &batch) const {
    int64_t most = limit < 0
                       ? batch.size
                       : std::clamp<int64_t>(limit / std::max<int64_t>(liveBytesEach(batch), 1), 1,
                                             batch.size);
    const int workers = std::max(std::min<int>(threads, sizedFor), 2);
    const Target target = {.backend = backend, .workers = workers, .precision = precision};
    std::map<int64_t, double> times = {{most, microsecondsFor(batch, most, target)}};
    // Portions that leave nothing over spare a GPU the launches for single samples.
    const int64_t even = ceilDiv(batch.size, ceilDiv(batch.size, most));
    times[even] = microsecondsFor(batch, even, target);
    for (int64_t count = 1; count < most; count *= 2)
      times[count] = microsecondsFor(batch, count, target);
    double longest = std::ranges::min(llvm::make_second_range(times)) * (1 + slack);
    return llvm::find_if(times, [&](auto entry) { return entry.second <= longest; })->first;
  }

  void split(FuncOp function) const {
    const std::unique_ptr<Batch> batch = Batch::of(function);
    if (!batch)
      return;
    if (function->hasAttr(nn::NNDialect::readsBatchAttribute)) {
      mlir::emitRemark(function.getLoc(),
                       "the model's results depend on the batch size, so the plan takes no smaller "
                       "batch; add a --shape for each that you need");
      return;
    }
    int64_t count = chooseCount(*batch);
    mlir::OpBuilder ops(function.getContext());
    ops.setInsertionPointAfter(function);
    for (int64_t fewer = count; fewer > 1;) {
      fewer = nextPortion(fewer);
      auto copy = cast<FuncOp>(ops.clone(*function));
      copy.setName(text("{}.{}", function.getName().str(), fewer));
      copy->setAttr(PlanDialect::remainderAttribute, ops.getUnitAttr());
      Batch::of(copy)->shrinkTo(fewer);
    }
    batch->shrinkTo(count);
  }
};

} // namespace
} // namespace nncc
