#include "dialects/nn/Growth.h"
#include "dialects/nn/RunTime.h"
#include "passes/memory/CallGraph.h"
#include "passes/memory/Storage.h"
#include "passes/tile/Groups.h"
#include "passes/tile/bands/Grouping.h"
#include "passes/tile/bands/Streaming.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

#define GEN_PASS_DEF_TILEBANDSPASS
#include "passes/Passes.h.inc"

namespace {

/// A function's calls as the search for groups sees them.
class Network {
public:
  Network(FuncOp function, const Target &target)
      : calls(llvm::to_vector(function.getOps<plan::CallOp>())), target(target),
        requirements(nn::requirementsOf(function)) {
    llvm::for_each(calls, [&](plan::CallOp call) { add(call); });
  }

  SmallVector<plan::CallOp> calls;
  std::vector<bands::Node> nodes;
  /// Each node's axis of rows, and its scale.
  Shape axes, scales;

private:
  /// The earlier node whose result a buffer views.
  std::optional<size_t> producerOf(Value buffer) const {
    auto found = numbers.find(plan::rootOf(buffer).getDefiningOp());
    return found == numbers.end() ? std::nullopt : std::optional(found->second);
  }

  bool readsByRows(Value input, const Reach &reach) const {
    std::optional<size_t> producer = producerOf(input);
    return producer && nodes[*producer].rows > 0 && reach.axis &&
           nn::areEqual(plan::sizedLayoutOf(input).shape[*reach.axis],
                        plan::sizedLayoutOf(plan::rootOf(input)).shape[axes[*producer]],
                        requirements) &&
           bands::readsByRows(plan::layoutOf(input), *reach.axis,
                              plan::layoutOf(plan::rootOf(input)), axes[*producer]);
  }

  /// The outermost in memory, so that a band is dense. A kernel that writes slices follows what it
  /// reads instead, or else takes a row-major image by its height.
  std::optional<size_t> chooseAxis(plan::CallOp op, const Call &call) const {
    const Layout &result = call.outputs[0];
    Shape order = result.order();
    std::erase_if(order, [&](int64_t axis) { return result.shape[axis] == 1; });
    if (order.empty() || call.outputs.size() > 1 || result.elements() == 0 || op.isControl() ||
        op.getAssigns())
      return std::nullopt;
    if (!findKernel(call.kernel).writesSlices)
      return order[0];
    for (int64_t axis : order)
      if (Reaches reaches = reachesOf(call, axis))
        for (auto [input, reach] : llvm::zip(op.getInputs(), *reaches))
          if (readsByRows(input, reach))
            return axis;
    return result.rank() >= 4 && order[0] == 1 && result.shape[2] > 1 ? 2 : order[0];
  }

  void describeBands(bands::Node &node, const Call &call, size_t axis) const {
    int64_t rows = call.outputs[0].shape[axis];
    auto chosen = selectImplementation(
        target.withWorkers(1), narrow(call, axis, {0, std::min(rows, bands::Node::sampledRows)}));
    node.rows = chosen->repacking ? 0 : rows;
    node.bandScratchBytes = chosen->scratchBytes;
  }

  /// The call's own, and those with fewer workers that need less scratch.
  std::vector<bands::Node::Staffing> staffingsOf(plan::CallOp op, const Call &call) const {
    std::vector<int> counts = workerCounts(op.getWorkersAmong(target.workers));
    std::vector<bands::Node::Staffing> staffings = {
        {counts[0], static_cast<int64_t>(op.getScratch())}};
    // Where sizes vary, the scratch is the most over many of them.
    if (op.isControl() || !op.getSymbols().empty())
      return staffings;
    for (int count : llvm::drop_begin(counts)) {
      auto chosen = selectImplementation(target.withWorkers(count), call);
      if (!chosen->repacking && chosen->scratchBytes < staffings.back().scratchBytes)
        staffings.push_back({count, chosen->scratchBytes});
    }
    return staffings;
  }

  void add(plan::CallOp op) {
    require(!op.isGroup() && !op.getOverwrites(),
            "calls cannot be grouped twice, or once they share storage");
    Call call = op.getCall();
    bands::Node node;
    if (op.isKernel())
      node.cost = Cost(call, target);
    node.staffings = staffingsOf(op, call);
    for (Value result : op.getResults()) {
      node.bytes += plan::bytesOf(result);
      node.arenaBytes += isTransient(result) ? alignUp(plan::bytesOf(result)) : 0;
      if (!isTransient(result))
        node.lastReader = calls.size();
    }
    std::optional<size_t> axis = op->use_empty() ? std::nullopt : chooseAxis(op, call);
    Reaches reaches = axis ? reachesOf(call, *axis) : std::nullopt;
    if (reaches)
      describeBands(node, call, *axis);

    double scale = 0;
    SmallVector<unsigned> overwritable = overwritableInputs(op);
    for (auto [index, input] : llvm::enumerate(op.getInputs())) {
      if (isa<mlir::BlockArgument>(plan::rootOf(input)))
        node.givenBytes += plan::layoutOf(input).distinctBytes();
      if (reaches && !(*reaches)[index].axis)
        node.rereadBytes += trafficOfRereading(call, index);
      std::optional<size_t> producer = producerOf(input);
      if (!producer)
        continue;
      bool isByRows = reaches && readsByRows(input, (*reaches)[index]);
      node.inputs.push_back({*producer, isByRows ? std::optional((*reaches)[index]) : std::nullopt,
                             llvm::is_contained(overwritable, index)});
      if (isByRows)
        scale = std::max(scale, 1.0 * nodes[*producer].scale * (*reaches)[index].stride /
                                    (*reaches)[index].repeats);
      nodes[*producer].lastReader = std::max(nodes[*producer].lastReader, nodes.size());
    }
    if (scale > 0)
      node.scale = std::clamp(scale, 1.0, 0x1p40);
    numbers[op] = nodes.size();
    scales.push_back(node.scale);
    nodes.push_back(std::move(node));
    axes.push_back(axis.value_or(0));
  }

  Target target;
  std::vector<nn::Requirement> requirements;
  llvm::DenseMap<Operation *, size_t> numbers;
};

struct TileBandsPass : impl::TileBandsPassBase<TileBandsPass> {
  using TileBandsPassBase::TileBandsPassBase;

  void runOnOperation() override {
    FuncOp function = getOperation();
    if (!hasPause(function) && failed(diagnoseErrors(function.getLoc(), [&] { tile(function); })))
      signalPassFailure();
  }

  Target targetFor(int workers) const {
    return targetOf(ChooseKernelsPassOptions{backend, precision, workers, sizedFor, instructions});
  }

  /// The calls come in the best order for whole tensors, which may part those that bands would
  /// join.
  std::optional<bands::Cut> reorderIfBetter(FuncOp function, const bands::Goal &goal,
                                            const bands::Cut &present) const {
    const std::vector<int> order = bands::orderForStreaming(CallGraph(function).schedule);
    if (llvm::is_sorted(order))
      return std::nullopt;
    mlir::OwningOpRef<FuncOp> trial = function.clone();
    CallGraph(*trial).arrange(order);
    bands::Cut cut = bands::chooseGroups(Network(*trial, targetFor(goal.threads)).nodes, goal);
    // It must save more than the prediction's own error.
    constexpr double leastSaving = 1.1;
    const bool isOver = present.bytes > goal.limit.value_or(maxElements);
    if (cut.bytes * leastSaving > present.bytes ||
        (!isOver && cut.time > present.time * (1 + goal.slack)))
      return std::nullopt;
    CallGraph(function).arrange(order);
    return cut;
  }

  void tile(FuncOp function) const {
    const int workers = std::min<int>(threads, sizedFor);
    // Slices are small beside the state, and bands would be scheduled again for every token.
    if (const std::optional<nn::Growth> growth = nn::Growth::of(function);
        growth && growth->fresh && limit < 0)
      return;
    const int64_t room = std::max<int64_t>(limit - plan::stateBytes(function), 0);
    const bands::Goal goal{workers, limit < 0 ? std::nullopt : std::optional(room), slack};
    Network network(function, targetFor(workers));
    bands::Cut cut = bands::chooseGroups(network.nodes, goal);
    if (std::optional<bands::Cut> better = reorderIfBetter(function, goal, cut)) {
      network = Network(function, targetFor(workers));
      cut = std::move(*better);
    }
    for (const bands::Choice &choice : cut.groups) {
      if (choice.rows > 0)
        formGroup(network, choice);
      else
        restaff(network.calls[choice.nodes.begin], network.nodes[choice.nodes.begin], choice);
    }
  }

  void restaff(plan::CallOp call, const bands::Node &node, const bands::Choice &choice) const {
    for (auto [workers, scratchBytes] : llvm::drop_begin(node.staffings))
      if (workers == choice.workers) {
        call.setWorkersAmong(workers, threads);
        call.setScratch(scratchBytes);
      }
  }

  void formGroup(const Network &network, const bands::Choice &choice) const {
    auto calls = ArrayRef(network.calls).slice(choice.nodes.begin, choice.nodes.size());
    bands::Group group =
        groupOf(calls, Dims(network.axes).subspan(choice.nodes.begin),
                Dims(network.scales).subspan(choice.nodes.begin), choice.rows, choice.lanes);
    try {
      // A routine's operands may move from one trip to the next.
      const bool isSized =
          nn::isRoutine(calls[0]->getParentOp()) ||
          llvm::any_of(calls, [](plan::CallOp call) { return !call.getSymbols().empty(); });
      const Target target = targetFor(choice.workers);
      (isSized ? wrapInSizedGroup(calls, group, target, choice.microseconds)
               : wrapInGroup(calls, group, target, choice.microseconds))
          .setWorkersAmong(choice.workers, threads);
    } catch (const bands::NeedsRepacking &) {
      return; // The calls stay whole.
    }
  }
};

} // namespace
} // namespace nncc
