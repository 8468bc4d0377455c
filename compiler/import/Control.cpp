#include "compiler/import/Control.h"

#include "dialects/nn/RunTime.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/SaveAndRestore.h"

namespace nncc::compose {

using mlir::func::FuncOp;
using nn::Builder;

Routine::Routine(Builder &b, SizeReader &sizes, mlir::TypeRange types,
                 llvm::function_ref<SmallVector<Value>(ValueRange)> build) {
  auto *dialect = b.ops.getContext()->getLoadedDialect<nn::NNDialect>();
  function =
      FuncOp::create(b.location, dialect->nextRoutineName(), b.ops.getFunctionType(types, {}));
  function.get()->setAttr(nn::NNDialect::routineAttribute, b.ops.getUnitAttr());
  const mlir::OpBuilder::InsertionGuard guard(b.ops);
  const llvm::SaveAndRestore knowledge(sizes.known);
  const llvm::SaveAndRestore location(b.location);
  b.ops.setInsertionPointToEnd(function->addEntryBlock());
  results = build(function->getArguments());
}

/// Copies into a routine what it reads of constants and sizes, where passes can see them.
static void copyKnownValues(mlir::Block &body) {
  auto isKnown = [](Value value) {
    return nn::dependsOnlyOnConstants(value) || value.getDefiningOp<nn::IotaOp>();
  };
  mlir::OpBuilder ops = mlir::OpBuilder::atBlockBegin(&body);
  mlir::IRMapping copies;
  auto copy = [&](Value value, auto &again) -> Value {
    if (!copies.contains(value)) {
      for (Value operand : value.getDefiningOp()->getOperands())
        again(operand, again);
      ops.clone(*value.getDefiningOp(), copies);
    }
    return copies.lookup(value);
  };
  for (Operation &op : body)
    for (mlir::OpOperand &operand : op.getOpOperands())
      if (operand.get().getParentBlock() != &body && isKnown(operand.get()))
        operand.set(copy(operand.get(), copy));
}

/// Makes further arguments of what the routines read from outside, and returns those values.
static SmallVector<Value> close(Builder &b, ArrayRef<Routine *> routines) {
  llvm::SetVector<Value> captured;
  for (Routine *routine : routines) {
    mlir::Block &body = routine->function->front();
    mlir::OpBuilder::atBlockEnd(&body).create<mlir::func::ReturnOp>(b.location, routine->results);
    copyKnownValues(body);
    for (Operation &op : body)
      for (Value operand : op.getOperands())
        if (operand.getParentBlock() != &body)
          captured.insert(operand);
  }
  for (Routine *routine : routines) {
    mlir::Block &body = routine->function->front();
    for (Value value : captured)
      value.replaceUsesWithIf(
          body.addArgument(value.getType(), value.getLoc()),
          [&](mlir::OpOperand &use) { return use.getOwner()->getBlock() == &body; });
    routine->function->setType(
        b.ops.getFunctionType(body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
  }
  return llvm::to_vector(captured);
}

/// A routine lies before its caller, until the network is finished.
static mlir::ArrayAttr insert(Builder &b, ArrayRef<Routine *> routines) {
  SmallVector<StringRef> names;
  for (Routine *routine : routines) {
    names.push_back(routine->function->getName());
    b.ops.insert(routine->function.release());
  }
  return b.ops.getStrArrayAttr(names);
}

static bool areAlike(Value a, Value b) { return typeOf(a) == typeOf(b) && rankOf(a) == rankOf(b); }

bool canJoin(const Routine &first, const Routine &second) {
  return std::ranges::equal(first.results, second.results, areAlike);
}

static Interval covering(const Size &a, const Size &b) {
  const Interval range = either(Quantity::of(a), Quantity::of(b)).range;
  return {std::max(range.least, 0.0), range.most};
}

SmallVector<Value> branch(Builder &b, SizeReader &sizes, const Size &condition, Routine first,
                          Routine second) {
  // Results whose sizes are equal on each side stay equal.
  std::map<Size, std::map<Size, Size, Size::Before>, Size::Before> joined;
  SmallVector<mlir::Type> types;
  for (auto [one, other] : llvm::zip(first.results, second.results)) {
    Sizes shape = sizesOf(one);
    for (auto [size, alternative] : llvm::zip(shape, sizesOf(other))) {
      if (size != alternative && !joined[size].contains(alternative))
        joined[size][alternative] = sizes.addSymbol(covering(size, alternative));
      size = size == alternative ? size : joined[size][alternative];
    }
    types.push_back(tensorType(b.ops.getContext(), typeOf(one), shape));
  }
  const SmallVector<Value> inputs = close(b, {&first, &second});
  const mlir::ArrayAttr names = insert(b, {&first, &second});
  return b.ops.create<nn::BranchOp>(b.location, types, inputs, names, condition).getResults();
}

namespace {

/// Finds the sizes of a loop's carried values by building its body until they hold.
class CarriedSizes {
public:
  CarriedSizes(SizeReader &sizes, const Loop &loop) : sizes(sizes), loop(loop) {
    for (Value value : loop.carried)
      for (const Size &size : shapes.emplace_back(sizesOf(value)))
        axes.push_back({size});
  }

  SmallVector<mlir::Type> types() const {
    SmallVector<mlir::Type> all;
    for (auto [value, shape] : llvm::zip(loop.carried, shapes))
      all.push_back(tensorType(value.getContext(), typeOf(value), shape));
    return all;
  }

  /// Widens them to hold what a trip has given. Returns whether they did already.
  bool admit(ValueRange next) {
    require(next.size() == shapes.size(), "the body gives {} of {} carried values", next.size(),
            shapes.size());
    bool isStable = true;
    auto axis = axes.begin();
    for (auto [value, initial, shape] : llvm::zip(next, loop.carried, shapes)) {
      if (!areAlike(value, initial))
        throw Refusal("a trip changes the type or the rank of a carried value");
      for (auto [size, given] : llvm::zip(shape, sizesOf(value)))
        isStable &= admit(*axis++, size, given);
    }
    return isStable;
  }

  bool changesIn(const Size &size) const {
    return llvm::any_of(
        axes, [&](const Axis &axis) { return axis.symbol && size.mentions(*axis.symbol); });
  }

private:
  struct Axis {
    Size initial;
    std::optional<Symbol> symbol = {};
    /// The most that a trip has been seen to add. Infinite once the user's bound applies.
    double growth = 0;
  };

  bool admit(Axis &axis, Size &size, const Size &given) {
    const double growth = (given - size).bounds().most;
    if (given == size ||
        (axis.symbol && (growth <= axis.growth || given.most() <= axis.symbol->most)))
      return true;
    axis.growth = axis.symbol ? INFINITY : std::max(growth, 0.0);
    size = sizes.addSymbol(
        {0, axis.initial.bounds().most +
                std::max(axis.growth == 0
                             ? 0
                             : axis.growth *
                                   (loop.trips.most() < maxElements ? loop.trips.most() : INFINITY),
                         1.0)});
    axis.symbol = *size.asSymbol();
    return false;
  }

  SizeReader &sizes;
  const Loop &loop;
  std::vector<Sizes> shapes;
  std::vector<Axis> axes;
};

} // namespace

/// A run fails if it begins more than `most` trips.
static SmallVector<Value> loopUpTo(int64_t most, Builder &b, SizeReader &sizes, const Loop &loop) {
  const Size number = sizes.addSymbol({0, most - 1.0});
  CarriedSizes carried(sizes, loop);
  std::optional<Routine> body;
  std::set<Symbol> outer;
  Trip trip;
  do {
    outer = sizes.symbols();
    body.emplace(b, sizes, carried.types(), [&](ValueRange arguments) {
      trip = loop.body(number, arguments);
      return llvm::to_vector(llvm::concat<Value>(trip.carried, trip.stacked));
    });
  } while (!carried.admit(trip.carried));

  // Only a loop that keeps something of each trip needs a bound on their number.
  if (most == maxElements && !trip.stacked.empty()) {
    body.reset();
    return loopUpTo(std::min(sizes.addSymbol({0, INFINITY}).most(), maxElements - 1), b, sizes,
                    loop);
  }
  const Size begun = sizes.addSymbol({0, 1.0 * most});
  const bool runsAll = isAtMost(1, loop.starts) && isAtMost(1, trip.continues) &&
                       isAtMost(0, loop.trips) && loop.trips.most() <= begun.most();
  SmallVector<mlir::Type> types = carried.types();
  for (Value value : trip.stacked) {
    Sizes shape = sizesOf(value);
    std::set<Symbol> symbols;
    shape.collectSymbols(symbols);
    for (const Size &size : shape)
      if (!std::ranges::includes(outer, symbols) || carried.changesIn(size) ||
          (number.asSymbol() && size.mentions(*number.asSymbol())))
        throw Refusal(text("what the trips give is stacked, but its shape {} can differ among them",
                           shape.str()));
    shape.insert(shape.begin(), runsAll ? loop.trips : begun);
    types.push_back(tensorType(b.ops.getContext(), typeOf(value), shape));
  }
  SmallVector<Value> inputs = loop.carried;
  inputs.append(close(b, &*body));
  const mlir::ArrayAttr names = insert(b, &*body);
  return b.ops
      .create<nn::LoopOp>(b.location, types, inputs, names, loop.carried.size(), loop.trips,
                          loop.starts, trip.continues, Sizes{number, begun})
      .getResults();
}

SmallVector<Value> loop(Builder &b, SizeReader &sizes, const Loop &loop) {
  const int64_t allowed = sizes.findBound(/*onlyByName=*/true).value_or(maxElements);
  return loopUpTo(std::clamp<int64_t>(loop.trips.most(), 1, allowed), b, sizes, loop);
}

} // namespace nncc::compose
