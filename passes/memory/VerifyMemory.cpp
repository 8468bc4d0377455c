// Naive on purpose: no lifetimes, no notion of shared storage, only a replay of reads and writes.

#include "passes/Passes.h"
#include "passes/memory/VerifyBands.h"

#include <map>

namespace nncc {

#define GEN_PASS_DEF_VERIFYMEMORYPASS
#include "passes/Passes.h.inc"

namespace {

struct Extent {
  static constexpr int64_t arena = -1;
  /// The arena, or the number of a function result.
  int64_t buffer;
  int64_t begin, end;

  auto operator<=>(const Extent &) const = default;
};

class Replay {
public:
  Replay(int64_t arenaBytes, ValueRange results) : capacities{{Extent::arena, arenaBytes}} {
    for (auto [number, result] : llvm::enumerate(results))
      capacities[number] = elementCount(plan::sizedLayoutOf(result).shape.most()) *
                           sizeOf(plan::layoutOf(result).type);
  }

  void declare(plan::VariableOp variable) {
    auto offset = static_cast<int64_t>(variable.getOffset());
    write(variable, {Extent::arena, offset, checkedAdd(offset, plan::bytesOf(variable))});
  }

  void run(plan::CallOp call) {
    // The runtime checks the bands that it makes itself.
    if (call.isGroup() && !call.isScheduledAtRunTime())
      verifyBands(call);
    llvm::for_each(call.getInputs(), [&](Value input) { requireIntact(input); });
    for (mlir::OpResult result : call.getResults())
      write(result, extentOf(result));
    auto scratch = static_cast<int64_t>(call.getScratchOffset());
    write(Value(), {Extent::arena, scratch, checkedAdd(scratch, call.getScratch())});

    std::vector<size_t> overwritable = call.getOverwritable();
    // A kernel reads until it ends, except from an input that it may overwrite exactly.
    for (auto [index, input] : llvm::enumerate(call.getInputs())) {
      if (!llvm::is_contained(overwritable, index) ||
          places.lookup(plan::rootOf(input)) != extentOf(call->getResult(0)))
        requireIntact(input);
    }
    llvm::for_each(call.getResults(), [&](Value result) { requireIntact(result); });
  }

  void finish(Operation *terminator) const {
    for (auto [number, result] : llvm::enumerate(terminator->getOperands())) {
      const Layout &layout = plan::layoutOf(result);
      requireIntact(result);
      require(places.contains(plan::rootOf(result)) && layout.isRowMajor() &&
                  layout.byteRange().first == 0 &&
                  plan::sizedLayoutOf(result).shape.product() ==
                      plan::sizedLayoutOf(plan::rootOf(result)).shape.product() &&
                  std::cmp_equal(places.lookup(plan::rootOf(result)).buffer, number),
              "result {} is not in its output buffer", number);
    }
  }

private:
  static Extent extentOf(mlir::OpResult result) {
    auto call = cast<plan::CallOp>(result.getOwner());
    if (std::optional<int64_t> output = call.getOutputNumber(result.getResultNumber()))
      return {*output, 0, plan::bytesOf(result)};
    std::optional<int64_t> offset = call.getArenaOffset(result.getResultNumber());
    require(offset.has_value(), "a result has no place");
    return {Extent::arena, *offset, checkedAdd(*offset, plan::bytesOf(result))};
  }

  void requireIntact(Value buffer) const {
    require(!overwritten.contains(plan::rootOf(buffer)),
            "a value is overwritten before its last use");
  }

  void write(Value value, Extent range) {
    require(range.begin % alignment == 0 && range.begin >= 0 &&
                range.end <= capacities.lookup(range.buffer),
            "a buffer is misaligned or lies outside {}",
            range.buffer == Extent::arena ? "the arena" : "its output");
    if (value)
      places[value] = range;
    if (range.begin >= range.end)
      return;
    // Intact values are disjoint, so those that it overlaps are the last to begin before its end.
    auto next = intact.lower_bound({range.buffer, range.end, range.end});
    while (next != intact.begin()) {
      auto [place, other] = *std::prev(next);
      if (place.buffer != range.buffer || place.end <= range.begin)
        break;
      overwritten.insert(other);
      intact.erase(place);
    }
    if (value)
      intact[range] = value;
  }

  llvm::DenseMap<int64_t, int64_t> capacities;
  llvm::DenseMap<Value, Extent> places;
  std::map<Extent, Value> intact;
  llvm::DenseSet<Value> overwritten;
};

struct VerifyMemoryPass : impl::VerifyMemoryPassBase<VerifyMemoryPass> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    Replay replay(plan::arenaBytes(function), function.front().getTerminator()->getOperands());
    for (plan::VariableOp variable : function.getOps<plan::VariableOp>())
      if (failed(diagnoseErrors(variable.getLoc(), [&] { replay.declare(variable); })))
        return signalPassFailure();
    for (Operation &op : getOperation().getOps()) {
      auto check = [&] {
        if (auto call = dyn_cast<plan::CallOp>(op))
          replay.run(call);
        else if (isa<mlir::func::ReturnOp>(op))
          replay.finish(&op);
      };
      if (failed(diagnoseErrors(op.getLoc(), check)))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace nncc
