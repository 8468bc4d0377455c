// Branches and loops. What can be decided while compiling is.

#include "compiler/import/Control.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

#include <numeric>

namespace nncc::onnx {
namespace {

/// However long the computation behind it is.
bool isConstant(const Datum &datum) {
  auto isFixed = [](Value value) { return nn::variableSources(value, 1).empty(); };
  return !datum.stackedItems && !datum.hasHiddenItems &&
         (datum.sequence ? llvm::all_of(*datum.sequence, isFixed)
                         : !datum.tensor || isFixed(datum.tensor));
}

/// 1 or 0, or a formula that may have unknowns.
Size truthOf(Node &node, Builder &b, const Datum &condition) {
  require(condition.tensor && sizesOf(condition.tensor).product() == 1,
          "the condition must be a tensor with one element");
  Value truth = b.cast(condition.tensor, ElementType::Bool);
  return isConstant(truth) ? nn::evaluate(truth).values<int64_t>()[0] : node.sizes.readOne(truth);
}

/// The tensors in `data`, with those of sequences.
SmallVector<Value> tensorsIn(const Data &data) {
  SmallVector<Value> tensors;
  for (const Datum &datum : data) {
    if (datum.stackedItems || datum.hasHiddenItems)
      throw Refusal("a sequence that a loop adds to cannot come out of a branch");
    llvm::append_range(tensors, datum.sequence.value_or(SmallVector<Value>()));
    if (datum.tensor)
      tensors.push_back(datum.tensor);
  }
  return tensors;
}

Data replaceTensors(Data data, ValueRange tensors) {
  auto next = tensors.begin();
  for (Datum &datum : data) {
    if (datum.sequence)
      for (Value &item : *datum.sequence)
        item = *next++;
    if (datum.tensor)
      datum.tensor = *next++;
  }
  return data;
}

/// One side of an `If`.
struct Side {
  Side(Node &node, Builder &b, const char *name) : name(name) {
    try {
      routine.emplace(b, node.sizes, mlir::TypeRange(), [&](ValueRange) {
        results = node.convertGraph(name, {});
        return tensorsIn(results);
      });
    } catch (const NodeError &error) {
      if (error.isRefusal)
        throw;
      problem = error.what();
    }
  }

  int64_t totalRank() const {
    return std::transform_reduce(routine->results.begin(), routine->results.end(), int64_t{0},
                                 std::plus(), rankOf);
  }

  const char *name;
  Data results;
  /// Without one, it does not work at the sizes that the plan takes.
  std::optional<compose::Routine> routine;
  std::string problem;
};

Data branch(Node &node, Builder &b) {
  node.ignore({"then_branch", "else_branch"});
  const Size condition = node.sizes.settle(truthOf(node, b, node.input()));
  if (condition.isFixed())
    return node.convertGraph(condition == 0 ? "else_branch" : "then_branch", {});

  Side first(node, b, "then_branch"), second(node, b, "else_branch");
  if (!first.routine && !second.routine)
    throw NodeError(first.problem);
  if (first.routine && second.routine && compose::canJoin(*first.routine, *second.routine))
    return replaceTensors(first.results,
                          compose::branch(b, node.sizes, condition, std::move(*first.routine),
                                          std::move(*second.routine)));
  // Ranks differ where an exporter has guarded a squeeze, which the model means to take place.
  const bool keepsFirst =
      !second.routine || (first.routine && first.totalRank() <= second.totalRank());
  const Side &kept = keepsFirst ? first : second, &lost = keepsFirst ? second : first;
  mlir::emitWarning(b.location,
                    text("a run that takes its {} will fail, since {}", lost.name,
                         lost.routine ? "that gives another rank or type than the other"
                                      : "that does not work at these sizes: " + lost.problem));
  b.agree(condition, keepsFirst);
  return node.convertGraph(kept.name, {});
}

/// The state of a `Loop` or a `Scan`, whose first trips may be written out.
struct Iteration {
  /// From the trip's number and the carried values, it gives the condition, their successors and
  /// what is to be stacked.
  using Body = llvm::function_ref<Data(const Size &, const Data &)>;

  Data run(Body body) {
    while (goesOn == 1 && trips.isFixed() && done < trips.fixed() && shouldUnroll()) {
      Data results = body(done++, carried);
      goesOn = conditionIn(results);
      std::copy_n(results.begin() + 1, carried.size(), carried.begin());
      for (auto [number, value] : llvm::enumerate(scannedIn(results)))
        scanned[number].push_back(compose::unsqueeze(b, value, {0}));
    }
    // With no trips at all, the body still has to give the stacked results their shapes.
    if (done == 0 || (goesOn != 0 && trips != done))
      runRest(body);
    for (const auto &[number, parts] : scanned)
      carried.emplace_back(b.concat(parts, 0));
    return carried;
  }

  /// Exporters compute some shapes and indices in loops, which later nodes need to know.
  bool shouldUnroll() const {
    constexpr int64_t few = 16, mostOnConstants = 1000;
    const bool hasSequence =
        llvm::any_of(carried, [](const Datum &each) { return each.sequence.has_value(); });
    return trips.fixed() <= few || node.mode.hasVariables ||
           (done < mostOnConstants && llvm::all_of(carried, isConstant) &&
            llvm::all_of(
                scanned, [](const auto &entry) { return isConstant(entry.second.back()); })) ||
           (hasSequence && trips.fixed() <= mostOnConstants);
  }

  Size conditionIn(const Data &results) const {
    require(results.size() > carried.size(), "the body has too few outputs");
    return hasCondition ? truthOf(node, b, results[0]) : 1;
  }

  SmallVector<Value> scannedIn(const Data &results) const {
    return llvm::map_to_vector(
        llvm::drop_begin(results, 1 + carried.size()), [](const Datum &datum) {
          require(static_cast<bool>(datum.tensor), "a scan output must be a tensor");
          return datum.tensor;
        });
  }

  /// A sequence is not carried: the one item that each trip adds to it is stacked.
  compose::Trip runTrip(Body body, const Size &number, ValueRange tensors) const {
    Data state = carried;
    for (auto next = tensors.begin(); Datum &datum : state) {
      datum.hasHiddenItems = datum.sequence.has_value();
      datum.stackedItems = nullptr;
      if (datum.sequence)
        datum.sequence->clear();
      else if (datum.tensor)
        datum.tensor = *next++;
    }
    const Data results = body(number + done, state);
    compose::Trip trip{{}, scannedIn(results), node.sizes.settle(conditionIn(results))};
    for (auto [before, after] : llvm::zip(state, llvm::drop_begin(results))) {
      if (before.tensor ? !after.tensor : !after.hasHiddenItems || after.sequence->size() != 1)
        throw Refusal(
            "a loop can carry only tensors, and sequences that each trip adds one item to");
      (before.tensor ? trip.carried : trip.stacked)
          .push_back(before.tensor ? after.tensor : after.sequence->front());
    }
    return trip;
  }

  void runRest(Body body) {
    SmallVector<Value> tensors;
    for (const Datum &datum : carried)
      if (datum.tensor)
        tensors.push_back(datum.tensor);
    auto trip = [&](const Size &number, ValueRange arguments) {
      return runTrip(body, number, arguments);
    };
    const SmallVector<Value> results = compose::loop(
        b, node.sizes,
        {trips == maxElements ? trips : trips - done, node.sizes.settle(goesOn), tensors, trip});

    const ArrayRef<Value> stacked = ArrayRef(results).drop_front(tensors.size());
    const size_t sequences = carried.size() - tensors.size();
    for (auto [number, value] : llvm::enumerate(stacked.drop_back(sequences)))
      scanned[number].push_back(value);
    const Value *last = results.begin(), *added = stacked.end() - sequences;
    for (Datum &datum : carried) {
      if (datum.tensor) {
        datum.tensor = *last++;
        continue;
      }
      SmallVector<Value> parts = stackedPartsOf(b, datum);
      parts.push_back(*added++);
      datum = Datum::sequenceOf({});
      datum.stackedItems = b.concat(parts, 0);
    }
  }

  Node &node;
  Builder &b;
  Size trips, goesOn;
  bool hasCondition;
  Data carried;
  int64_t done = 0;
  std::map<size_t, SmallVector<Value>> scanned = {};
};

Data loop(Node &node, Builder &b) {
  require(node.arguments.size() >= 2, "expected a trip count and a condition");
  const bool hasCondition = static_cast<bool>(node.optionalInput(1));
  Iteration iteration{node,
                      b,
                      node.optionalInput(0)
                          ? node.sizes.settleCount(node.sizes.readOne(node.input(0)))
                          : maxElements,
                      hasCondition ? truthOf(node, b, node.input(1)) : 1,
                      hasCondition,
                      {}};
  iteration.carried.assign(node.arguments.begin() + 2, node.arguments.end());
  return iteration.run([&](const Size &number, Data arguments) {
    arguments.insert(arguments.begin(), {b.valueOf(number), b.scalar(1, ElementType::Bool)});
    return node.convertGraph("body", arguments);
  });
}

Data scan(Node &node, Builder &b) {
  require(node.opset >= 9, "it needs opset 9 or later");
  const int64_t count = node.integer("num_scan_inputs"),
                states = std::ssize(node.arguments) - count;
  require(count > 0 && states >= 0, "it cannot scan {} of its {} inputs", count,
          node.arguments.size());
  auto listed = [&](const char *name, size_t index) {
    return index < node.integers(name).size() ? node.integers(name)[index] : 0;
  };
  const Size trips = nn::extentAlong(node.input(states), listed("scan_input_axes", 0));
  Iteration iteration{node, b, trips, 1, false, {}};
  iteration.carried.assign(node.arguments.begin(), node.arguments.begin() + states);
  Data results = iteration.run([&](const Size &number, Data arguments) {
    for (int64_t index = 0; index < count; ++index) {
      const int64_t axis = listed("scan_input_axes", index);
      Value all = node.input(states + index);
      b.agree(trips, nn::extentAlong(all, axis));
      arguments.emplace_back(compose::item(
          b, all, axis, listed("scan_input_directions", index) ? trips - 1 - number : number));
    }
    Data given = node.convertGraph("body", arguments);
    given.emplace(given.begin());
    return given;
  });
  node.ignore({"scan_output_axes", "scan_output_directions"});
  for (auto [index, result] : llvm::enumerate(llvm::drop_begin(results, states))) {
    if (listed("scan_output_directions", index))
      result.tensor = compose::reverse(b, result.tensor, 0);
    result.tensor = compose::moveAxis(b, result.tensor, 0, listed("scan_output_axes", index));
  }
  return results;
}

} // namespace

void addControlOperators(OperatorTable &table) {
  table.add("If", branch, "Both branches give one rank; otherwise a run can take only one");
  table.add("Loop", loop, "What is carried keeps its rank, and what is stacked its shape");
  table.add("Scan", scan, "From opset 9");
  table.add("Identity", [](Node &node, Builder &) {
    require(!node.arguments.empty(), "input 0 is missing");
    return node.arguments[0];
  });
}

} // namespace nncc::onnx
