#include "dialects/nn/Constants.h"
#include "passes/tile/Batch.h"
#include "runtime/bands/Geometry.h"
#include "runtime/core/Index.h"

#include <cstring>

namespace nncc {

using bands::Parts;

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

namespace {

class FixedBatch final : public Batch {
public:
  explicit FixedBatch(FuncOp function) : Batch(function) {}

private:
  bool areIndependent() override {
    const Layout &first = plan::layoutOf(function.getArgument(0));
    size = first.rank() > 0 ? first.shape[0] : 1;
    for (Value argument : function.getArguments())
      if (const Layout &layout = plan::layoutOf(argument);
          layout.rank() > 0 && layout.shape[0] == size && layout.elements() > 0)
        samples[argument] = Parts::along(layout, 0, size);
    return size > 1 && !samples.empty() &&
           llvm::all_of(function.getOps<plan::CallOp>(),
                        [&](plan::CallOp call) { return follow(call); }) &&
           llvm::all_of(results(),
                        [&](Value result) { return !hasSamples(result) || axisOf(result) == 0; });
  }

  void retype(int64_t count) override {
    // All layouts are found before any type changes.
    std::vector<std::pair<mlir::OpOperand *, Layout>> uses;
    for (plan::CallOp op : function.getOps<plan::CallOp>())
      for (auto [use, layout] : llvm::zip(op->getOpOperands(), callFor(op, count).inputs))
        uses.emplace_back(&use, layout);
    for (mlir::OpOperand &use : function.front().getTerminator()->getOpOperands())
      uses.emplace_back(&use, layoutFor(use.get(), count));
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
  }

  mlir::Type typeFor(const Layout &layout) {
    return plan::BufferType::get(function.getContext(), layout);
  }
  bool hasSamples(Value buffer) const override { return samples.contains(plan::rootOf(buffer)); }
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
             return reach.isOneToOne() &&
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

  Call callFor(plan::CallOp op, int64_t count) const override {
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

  /// By root, and by call.
  llvm::DenseMap<Value, Parts> samples;
  llvm::DenseMap<Operation *, size_t> axes;
};

} // namespace

std::unique_ptr<Batch> fixedBatchOf(FuncOp function) {
  return std::make_unique<FixedBatch>(function);
}

} // namespace nncc
