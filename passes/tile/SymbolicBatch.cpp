#include "dialects/nn/RunTime.h"
#include "passes/tile/Batch.h"
#include "runtime/kernels/Reach.h"

namespace nncc {
namespace {

class SymbolicBatch final : public Batch {
public:
  explicit SymbolicBatch(FuncOp function) : Batch(function) {}

private:
  bool areIndependent() override {
    const Sizes &first = plan::sizedLayoutOf(function.getArgument(0)).shape;
    const Symbol *found = first.empty() ? nullptr : first[0].asSymbol();
    if (!found || found->least < 1)
      return false;
    symbol = *found;
    batch = first[0];
    size = symbol.most;
    auto isFree = [&](const nn::Requirement &requirement) {
      return !requirement.value.mentions(symbol) && !requirement.other.mentions(symbol);
    };
    auto isCut = [&](Value buffer, bool mayBeMultiple) {
      const Sizes &shape = plan::sizedLayoutOf(buffer).shape;
      if (!mentionsBatch(shape))
        return !hasSamples(buffer);
      const std::optional<Size> each =
          axisOf(shape) == 0 ? shape[0].exactQuotient(batch) : std::nullopt;
      return each && each->isFixed() && (mayBeMultiple || *each == 1);
    };
    for (Value argument : function.getArguments()) {
      if (!isCut(argument, /*mayBeMultiple=*/false))
        return false;
      if (const SizedLayout &layout = plan::sizedLayoutOf(argument); mentionsBatch(layout.shape))
        strides[argument] = layout.strides[0];
    }
    return llvm::all_of(nn::requirementsOf(function), isFree) &&
           llvm::all_of(function.getOps<plan::CallOp>(),
                        [&](plan::CallOp op) { return follow(op); }) &&
           llvm::all_of(results(), [&](Value result) {
             return isCut(result, /*mayBeMultiple=*/true) &&
                    (!hasSamples(result) || passesThroughSamples(result, 0));
           });
  }

  bool hasSamples(Value buffer) const override { return strides.contains(plan::rootOf(buffer)); }

  bool mentionsBatch(const Sizes &sizes) const {
    return llvm::any_of(sizes, [&](const Size &each) { return each.mentions(symbol); });
  }

  /// The only axis that grows with the batch, if it has so many rows for each sample.
  std::optional<size_t> axisOf(const Sizes &shape) const {
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (std::optional<Size> each = shape[axis].exactQuotient(batch); each && *each != 0) {
        Sizes rest = shape;
        rest[axis] = *each;
        return mentionsBatch(rest) ? std::nullopt : std::optional(axis);
      }
    return std::nullopt;
  }

  Size::Replacement withBatch(int64_t count) const {
    return [this, count](const Symbol &each) { return each == symbol ? count : Size::of(each); };
  }

  /// Whether each part of a view along `axis` lies within one sample, and all lie alike.
  bool passesThroughSamples(Value buffer, size_t axis) const {
    const SizedLayout &view = plan::sizedLayoutOf(buffer);
    const Size &stride = strides.at(plan::rootOf(buffer));
    if (view.strides[axis] * view.shape[axis] != stride * batch)
      return false;
    // Strides that step over the whole batch drop out, and what is left covers the first sample.
    const SizedLayout inner = view.substitute(withBatch(0));
    auto skipsWholeBatches = [&](const Size &all, const Size &within) {
      return (all - within).exactQuotient(stride * batch).has_value();
    };
    Size first = inner.offset, last = first;
    for (size_t each = 0; each < view.rank(); ++each) {
      const Size &step = inner.strides[each];
      (step.planned() < 0 ? first : last) += (view.shape[each].substitute(withBatch(1)) - 1) * step;
      if (view.shape[each] != 1 && !skipsWholeBatches(view.strides[each], step))
        return false;
    }
    return skipsWholeBatches(view.offset, inner.offset) && isAtMost(0, first) &&
           isAtMost(last + 1, stride);
  }

  bool keepsSamplesApart(Value input, const Reach &reach) const {
    const SizedLayout &layout = plan::sizedLayoutOf(input);
    if (!reach.axis)
      return !hasSamples(input) && !mentionsBatch(layout.numbers());
    if (!reach.isOneToOne() || axisOf(layout.shape) != reach.axis)
      return false;
    return hasSamples(input) ? passesThroughSamples(input, *reach.axis)
                             : layout.strides[*reach.axis] == 0 && !layout.offset.mentions(symbol);
  }

  bool follow(plan::CallOp op) {
    if (!op.getSymbols().contains(symbol) &&
        llvm::none_of(op.getInputs(), [&](Value input) { return hasSamples(input); }))
      return true;
    for (mlir::NamedAttribute parameter : op.getParameters())
      if (isa<nn::SizesAttr>(parameter.getValue()) && mentionsBatch(toSizes(parameter.getValue())))
        return false;
    const std::optional<size_t> axis = axisOf(plan::sizedLayoutOf(op.getResult(0)).shape);
    const Reaches reaches = axis ? reachesOf(op.getCall(), *axis) : std::nullopt;
    if (!reaches || !llvm::all_of(llvm::zip(op.getInputs(), *reaches), [&](auto pair) {
          return keepsSamplesApart(std::get<0>(pair), std::get<1>(pair));
        }))
      return false;
    for (Value result : op.getResults()) {
      const SizedLayout &layout = plan::sizedLayoutOf(result);
      strides[result] = layout.strides[*axis] * layout.shape[*axis].substitute(withBatch(1));
    }
    return true;
  }

  Call callFor(plan::CallOp op, int64_t count) const override {
    return op.getCallAt(withBatch(count));
  }

  void retype(int64_t count) override {
    auto shrink = [&](ValueRange buffers) {
      for (Value buffer : buffers)
        if (const SizedLayout &layout = plan::sizedLayoutOf(buffer); !layout.isFixed())
          buffer.setType(
              plan::BufferType::get(function.getContext(), layout.substitute(withBatch(count))));
    };
    shrink(function.getArguments());
    for (Operation &op : function.getOps())
      shrink(op.getResults());
  }

  Symbol symbol;
  Size batch;
  /// From one sample to the next, in each buffer that has them.
  llvm::DenseMap<Value, Size> strides;
};

} // namespace

std::unique_ptr<Batch> symbolicBatchOf(FuncOp function) {
  return std::make_unique<SymbolicBatch>(function);
}

} // namespace nncc
