#include "passes/train/Cut.h"
#include "passes/train/Training.h"

#include "llvm/ADT/SetVector.h"

namespace nncc {

#define GEN_PASS_DEF_CUTINTOPARTSPASS
#include "passes/Passes.h.inc"

namespace {

/// For each op, the first that all paths from it pass through, or null if only the end is such.
class PostDominators {
public:
  explicit PostDominators(FuncOp function) {
    for (Operation &op : llvm::reverse(function.front())) {
      Operation *common = op.use_empty() ? nullptr : *op.user_begin();
      for (Operation *user : op.getUsers())
        common = join(common, user);
      nearest[&op] = common;
    }
  }

  Operation *of(Operation *op) const { return nearest.lookup(op); }

private:
  Operation *join(Operation *a, Operation *b) const {
    while (a && b && a != b) {
      Operation *&earlier = a->isBeforeInBlock(b) ? a : b;
      earlier = of(earlier);
    }
    return a == b ? a : nullptr;
  }

  llvm::DenseMap<Operation *, Operation *> nearest;
};

} // namespace

/// The ops that depend on the inputs. Weights, and what is made of them alone, stay whole.
static llvm::SetVector<Operation *> findActivations(FuncOp function) {
  llvm::SetVector<Operation *> found;
  for (Operation &op : function.getOps())
    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return isa<mlir::BlockArgument>(operand) || found.contains(operand.getDefiningOp());
        }))
      found.insert(&op);
  return found;
}

int64_t largestActivationBytes(mlir::ModuleOp module) {
  int64_t largest = 0;
  for (FuncOp function : module.getOps<FuncOp>())
    for (Operation *op : findActivations(function))
      largest = std::max(largest, bytesWrittenBy(op));
  return largest;
}

namespace {

class CutIntoPartsPass : public impl::CutIntoPartsPassBase<CutIntoPartsPass> {
  using CutIntoPartsPassBase::CutIntoPartsPassBase;
  using Region = SmallVector<Operation *>;

  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (failed(diagnoseErrors(function.getLoc(), [&] { cutAll(function); })))
        return signalPassFailure();
  }

  bool isLarge(Operation *op) const { return bytesWrittenBy(op) > limit; }

  /// Each ends with a small op, and has all that lies between large ones and that. The last come
  /// first, since an earlier one may lie within them.
  SmallVector<Region> findRegions(FuncOp function) const {
    const PostDominators dominators(function);
    const llvm::SetVector<Operation *> activations = findActivations(function);
    llvm::DenseMap<Operation *, Region> largeBefore;
    for (Operation *large : activations) {
      if (!isLarge(large))
        continue;
      Operation *root = large;
      while (root && (bytesWrittenBy(root) == 0 || isLarge(root) || root->getNumResults() != 1))
        root = dominators.of(root);
      largeBefore[root].push_back(large);
    }

    SmallVector<Region> regions;
    for (Operation *root : llvm::reverse(activations)) {
      llvm::SetVector<Operation *> members;
      members.insert_range(largeBefore.lookup(root));
      for (size_t next = 0; next < members.size(); ++next)
        if (members[next] != root)
          members.insert_range(members[next]->getUsers());
      if (!members.empty())
        llvm::sort(regions.emplace_back(members.getArrayRef()),
                   [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    }
    return regions;
  }

  /// The one that leaves the least over the limit, and then repeats the least.
  std::optional<Cut> chooseCut(const Region &region) const {
    auto excessOf = [&](auto bytesAtOnce) {
      int64_t sum = 0;
      for (Operation *op : region)
        sum += std::max<int64_t>(bytesAtOnce(op) - limit, 0);
      return sum;
    };
    // Several tensors of a part are live together.
    const int64_t wanted =
        ceilDiv(2 * bytesWrittenBy(std::ranges::max(region, {}, bytesWrittenBy)), limit.getValue());
    std::optional<Cut> best;
    const int64_t uncut = excessOf(bytesWrittenBy);
    std::pair<int64_t, int64_t> least = {uncut, 0};
    const Shape shape = shapeOf(region.back()->getResult(0));
    for (auto [axis, size] : llvm::enumerate(shape))
      for (int64_t count = std::min(wanted, size);
           count > 1 && count <= std::min(4 * wanted + 16, size); ++count) {
        const Cut cut(region, axis, count);
        const std::pair rank(excessOf([&](Operation *op) { return cut.bytesAtOnce(op); }),
                             cut.repeatedBytes());
        if (rank < least && rank.first < uncut)
          std::tie(least, best) = std::pair(rank, cut);
        if (!cut.isMisaligned)
          break;
      }
    return best;
  }

  llvm::DenseSet<Value> findTrained(FuncOp function) const {
    if (function.getName() != "forward")
      return {};
    SmallVector<Value> sources(function.getOps<nn::ParameterOp>());
    if (differentiatesInputs)
      llvm::append_range(sources, function.getArguments());
    llvm::erase_if(sources, [](Value source) { return typeOf(source) != ElementType::F32; });
    return findActive(function, sources);
  }

  void cutAll(FuncOp function) {
    const llvm::DenseSet<Value> active = findTrained(function);
    // Ops that were cut stay until the end, so that the regions stay valid.
    llvm::DenseSet<Operation *> replaced;
    int64_t cuts = 0, most = 0;
    for (const Region &region : findRegions(function)) {
      const std::optional<Cut> cut =
          replaced.contains(region.back()) ? std::nullopt : chooseCut(region);
      if (!cut)
        continue;
      cut->apply(active);
      replaced.insert_range(cut->ops());
      ++cuts;
      most = std::max(most, cut->count);
    }
    rewrite(function);
    if (cuts > 0 && function.getName() == "forward")
      addToReport(getOperation(),
                  text("{} stretch{} of layers run{} in up to {} parts, which changes the order of "
                       "sums and dropout's masks\n",
                       cuts, cuts == 1 ? "" : "es", cuts == 1 ? "s" : "", most));
  }
};

} // namespace
} // namespace nncc
