#include "dialects/nn/Constants.h"
#include "passes/cost/Cost.h"
#include "passes/memory/Storage.h"
#include "passes/tile/bands/Geometry.h"

#include <cstring>

namespace nncc {

#define GEN_PASS_DEF_SPLITBATCHPASS
#include "passes/Passes.h.inc"

using bands::Parts;
using plan::PlanDialect;

/// Whether an operand that no sample affects is the same for each of them along `axis`.
static bool repeatsAlong(Value operand, size_t axis, int64_t batch) {
  const Layout &layout = plan::layoutOf(operand);
  auto weight = plan::rootOf(operand).getDefiningOp<plan::WeightOp>();
  if (layout.strides[axis] == 0)
    return true;
  if (!weight || layout.packing)
    return false;
  Array values = nn::toArray(weight.getValue());
  int64_t size = sizeOf(layout.type), each = layout.shape[axis] / batch;
  Shape later = layout.shape;
  later[axis] -= each;
  bool repeats = true;
  forEachIndex(later, [&](Dims index) {
    const std::byte *element =
        values.bytes().data() + (layout.offset + layout.offsetOf(index)) * size;
    repeats &= std::memcmp(element, element + each * layout.strides[axis] * size, size) == 0;
  });
  return repeats;
}

/// A few sizes keep both the plan and the number of passes over the weights small.
static int64_t nextPortion(int64_t samples) {
  constexpr int64_t ratio = 8;
  return std::max<int64_t>(samples / ratio, 1);
}

namespace {

/// Follows the samples of a batch through a function's buffers.
class Batch {
public:
  explicit Batch(FuncOp function) : function(function) {
    if (function.getNumArguments() == 0 || hasPause(function) || plan::stateBytes(function) > 0)
      return;
    const Layout &first = plan::layoutOf(function.getArgument(0));
    size = first.rank() > 0 ? first.shape[0] : 1;
    for (Value argument : function.getArguments())
      if (const Layout &layout = plan::layoutOf(argument);
          layout.rank() > 0 && layout.shape[0] == size && layout.elements() > 0)
        samples[argument] = Parts::along(layout, 0, size);
    isIndependent = size > 1 && !samples.empty() &&
                    llvm::all_of(function.getOps<plan::CallOp>(),
                                 [&](plan::CallOp call) { return follow(call); }) &&
                    llvm::all_of(results(), [&](Value result) {
                      return !hasSamples(result) || axisOf(result) == 0;
                    });
  }

  /// For all the samples, if `count` run at a time and smaller portions take what is left.
  double microseconds(int64_t count, const Target &target) const {
    double sum = 0;
    for (int64_t left = size; left > 0; left %= count, count = nextPortion(count))
      for (plan::CallOp op : FuncOp(function).getOps<plan::CallOp>())
        if (const int64_t runs = left / count; runs > 0)
          sum += runs * Cost(callFor(op, count), target).microseconds(target.workers);
    return sum;
  }

  /// The most that is live in the arena for each sample.
  int64_t liveBytesEach() const { return ceilDiv(std::ranges::max(liveBytes(function)), size); }

  /// Retypes the function for `count` samples. This object is then spent.
  void shrinkTo(int64_t count) {
    // All layouts are found before any type changes.
    std::vector<std::pair<mlir::OpOperand *, Layout>> uses;
    for (plan::CallOp op : function.getOps<plan::CallOp>())
      for (auto [use, layout] : llvm::zip(op->getOpOperands(), callFor(op, count).inputs))
        uses.emplace_back(&use, layout);
    for (mlir::OpOperand &use : function.front().getTerminator()->getOpOperands())
      uses.emplace_back(&use, layoutFor(use.get(), count));
    mark(count);
    for (auto [root, parts] : samples)
      root.setType(typeFor(parts.shrink(plan::layoutOf(root), count)));
    for (auto &[use, layout] : uses) {
      Value old = use->get(), root = plan::rootOf(old);
      use->assign(layout == plan::layoutOf(root)
                      ? root
                      : mlir::OpBuilder(use->getOwner())
                            .create<plan::ViewOp>(old.getLoc(), typeFor(layout), root));
      if (old != root && old.use_empty())
        old.getDefiningOp()->erase();
    }
    function.setType(mlir::FunctionType::get(
        function.getContext(), function.front().getArgumentTypes(), results().getTypes()));
  }

  int64_t size = 1;
  bool isIndependent = false;

private:
  ValueRange results() { return function.front().getTerminator()->getOperands(); }
  mlir::Type typeFor(const Layout &layout) {
    return plan::BufferType::get(function.getContext(), layout);
  }
  bool hasSamples(Value buffer) const { return samples.contains(plan::rootOf(buffer)); }
  std::optional<size_t> axisOf(Value buffer) const {
    return samples.at(plan::rootOf(buffer)).axisOf(plan::layoutOf(buffer));
  }
  Layout layoutFor(Value buffer, int64_t count) const {
    const Layout &layout = plan::layoutOf(buffer);
    return hasSamples(buffer) ? samples.at(plan::rootOf(buffer)).shrink(layout, count) : layout;
  }

  /// Whether each part of the results along `axis` reads one sample, as the others read theirs.
  bool keepsSamplesApart(plan::CallOp op, const Call &call, size_t axis) const {
    Reaches reaches =
        call.outputs[0].shape[axis] % size == 0 ? reachesOf(call, axis) : std::nullopt;
    return reaches && llvm::all_of(llvm::zip(op.getInputs(), *reaches), [&](auto pair) {
             auto [input, reach] = pair;
             if (!reach.axis)
               return !hasSamples(input);
             return reach.stride == 1 && reach.extent == 1 &&
                    (hasSamples(input) ? axisOf(input) == reach.axis
                                       : repeatsAlong(input, *reach.axis, size));
           });
  }

  bool follow(plan::CallOp op) {
    if (llvm::none_of(op.getInputs(), [&](Value input) { return hasSamples(input); }))
      return true;
    Call call = op.getCall();
    for (size_t axis = 0; !op.isGroup() && axis < call.outputs[0].rank(); ++axis)
      if (keepsSamplesApart(op, call, axis)) {
        axes[op] = axis;
        for (Value result : op.getResults())
          samples[result] = Parts::along(plan::layoutOf(result), axis, size);
        return true;
      }
    return false;
  }

  Call callFor(plan::CallOp op, int64_t count) const {
    Call call = op.getCall();
    if (!axes.contains(op))
      return call;
    size_t axis = axes.at(op);
    call = narrow(call, axis, {0, call.outputs[0].shape[axis] / size * count});
    for (auto [input, layout] : llvm::zip(op.getInputs(), call.inputs))
      if (hasSamples(input))
        layout = layoutFor(input, count);
    for (auto [result, layout] : llvm::zip(op.getResults(), call.outputs))
      layout = layoutFor(result, count);
    return call;
  }

  void mark(int64_t count) {
    mlir::Builder attributes(function);
    function->setAttr(PlanDialect::batchAttribute, attributes.getI64IntegerAttr(size));
    function->setAttr(PlanDialect::samplesAttribute, attributes.getI64IntegerAttr(count));
    for (auto [number, argument] : llvm::enumerate(function.getArguments()))
      if (hasSamples(argument))
        function.setArgAttr(number, PlanDialect::hasSamplesAttribute, attributes.getUnitAttr());
    for (auto [number, result] : llvm::enumerate(results()))
      if (hasSamples(result))
        function.setResultAttr(number, PlanDialect::hasSamplesAttribute, attributes.getUnitAttr());
  }

  FuncOp function;
  /// By root, and by call.
  llvm::DenseMap<Value, Parts> samples;
  llvm::DenseMap<Operation *, size_t> axes;
};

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
                       : std::clamp<int64_t>(limit / std::max<int64_t>(batch.liveBytesEach(), 1), 1,
                                             batch.size);
    const int workers = std::max(std::min<int>(threads, sizedFor), 2);
    const Target target = {.backend = backend, .workers = workers, .precision = precision};
    std::map<int64_t, double> times = {{most, batch.microseconds(most, target)}};
    // Portions that leave nothing over spare a GPU the launches for single samples.
    const int64_t even = ceilDiv(batch.size, ceilDiv(batch.size, most));
    times[even] = batch.microseconds(even, target);
    for (int64_t count = 1; count < most; count *= 2)
      times[count] = batch.microseconds(count, target);
    double longest = std::ranges::min(llvm::make_second_range(times)) * (1 + slack);
    return llvm::find_if(times, [&](auto entry) { return entry.second <= longest; })->first;
  }

  void split(FuncOp function) const {
    Batch batch(function);
    if (!batch.isIndependent)
      return;
    if (function->hasAttr(nn::NNDialect::readsBatchAttribute)) {
      mlir::emitRemark(function.getLoc(),
                       "the model's results depend on the batch size, so the plan takes no smaller "
                       "batch; add a --shape for each that you need");
      return;
    }
    int64_t count = chooseCount(batch);
    mlir::OpBuilder ops(function.getContext());
    ops.setInsertionPointAfter(function);
    for (int64_t fewer = count; fewer > 1;) {
      fewer = nextPortion(fewer);
      auto copy = cast<FuncOp>(ops.clone(*function));
      copy.setName(text("{}.{}", function.getName().str(), fewer));
      copy->setAttr(PlanDialect::remainderAttribute, ops.getUnitAttr());
      Batch(copy).shrinkTo(fewer);
    }
    batch.shrinkTo(count);
  }
};

} // namespace
} // namespace nncc
