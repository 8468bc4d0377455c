// Branches, loops and sequences. All of them are resolved while compiling.

#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

/// However long the computation behind it is.
static bool isConstant(Value value) { return nn::variableSources(value, 1).empty(); }

static bool isTrue(Value condition) {
  require(static_cast<bool>(condition), "the condition must be a tensor");
  std::vector<int64_t> values = requireConstant(condition, "the condition").values<int64_t>();
  require(values.size() == 1, "the condition must have one element, got {}", values.size());
  return values[0] != 0;
}

static Data branch(Node &node, Builder &) {
  node.ignore({"then_branch", "else_branch"});
  return node.convertGraph(isTrue(node.input()) ? "then_branch" : "else_branch", {});
}

/// Exporters compute some shapes and indices in loops. Those are run here, and the rest refused.
static Data loop(Node &node, Builder &b) {
  auto refuseUnless = [](bool condition) {
    require(condition, "a loop that depends on data is not supported; cut the graph before it with "
                       "--output NAME, or export the model with the loop unrolled");
  };
  auto requireFixed = [&](const Data &data) {
    for (const Datum &datum : data)
      refuseUnless(datum.sequence ? llvm::all_of(*datum.sequence, isConstant)
                                  : !datum.tensor || isConstant(datum.tensor));
  };
  requireFixed(node.arguments);
  require(node.arguments.size() >= 2, "expected a trip count and a condition");
  int64_t trips =
      node.optionalInput(0) ? node.constantScalar<int64_t>(0) : std::numeric_limits<int64_t>::max();
  bool hasCondition = static_cast<bool>(node.optionalInput(1));
  node.ignore({"body"});

  // The iteration's number, the condition, and then the carried values.
  Data state = node.arguments;
  state[1] = hasCondition ? node.input(1) : b.scalar(1, ElementType::Bool);
  std::vector<SmallVector<Value>> collected;
  for (int64_t trip = 0; trip < trips && (!hasCondition || isTrue(state[1].tensor)); ++trip) {
    constexpr int64_t mostTrips = 1000;
    require(trip < mostTrips,
            "the loop runs more than {} times; cut the graph before it with --output NAME",
            mostTrips);
    state[0] = b.scalar(trip, ElementType::I64);
    Data results = node.convertGraph("body", state);
    requireFixed(results);
    require(results.size() + 1 >= state.size(), "the body has too few outputs");
    std::copy_n(results.begin(), state.size() - 1, state.begin() + 1);
    collected.resize(results.size() + 1 - state.size());
    for (auto [values, result] :
         llvm::zip(collected, llvm::drop_begin(results, state.size() - 1))) {
      require(static_cast<bool>(result.tensor), "a scan output must be a tensor");
      values.push_back(result.tensor);
    }
  }
  state.erase(state.begin(), state.begin() + 2);
  for (const SmallVector<Value> &values : collected)
    state.emplace_back(compose::stack(b, values, 0));
  return state;
}

static int64_t positionIn(Node &node, size_t input, int64_t length, int64_t positions) {
  auto position = node.constantScalar<int64_t>(input);
  require(position >= -length && position < positions,
          "the position {} is outside a sequence of {}", position, length);
  return position < 0 ? position + length : position;
}

static Datum splitToSequence(Node &node, Builder &b) {
  int64_t axis = node.integer("axis", 0), total = nn::sizeAlong(node.input(), axis);
  bool keepsAxis = node.flag("keepdims", true) || node.optionalInput(1);
  Shape sizes = node.optionalInput(1) ? node.constantInput(1).values<int64_t>() : Shape{1};
  if (!node.optionalInput(1) || rankOf(node.input(1)) == 0)
    sizes = compose::chunkSizes(total, sizes[0]);
  SmallVector<Value> parts = compose::split(b, node.input(), axis, sizes);
  for (Value &part : parts)
    part = keepsAxis ? part : compose::squeeze(b, part, {axis});
  return Datum::sequenceOf(parts);
}

static void addSequenceOperators(OperatorTable &table) {
  constexpr const char *inner = "A sequence cannot be an input or an output of the model";
  table.add(
      "SequenceEmpty",
      [](Node &node, Builder &) {
        node.ignore({"dtype"});
        return Datum::sequenceOf({});
      },
      inner);
  table.add(
      "SequenceConstruct", [](Node &node, Builder &) { return Datum::sequenceOf(node.inputs()); },
      inner);
  table.add("SplitToSequence", splitToSequence, inner);
  table.add("SequenceInsert", [](Node &node, Builder &) {
    SmallVector<Value> items = node.sequence();
    int64_t length = items.size();
    items.insert(items.begin() +
                     (node.optionalInput(2) ? positionIn(node, 2, length, length + 1) : length),
                 node.input(1));
    return Datum::sequenceOf(items);
  });
  table.add("SequenceAt", [](Node &node, Builder &) {
    int64_t length = node.sequence().size();
    return node.sequence()[positionIn(node, 1, length, length)];
  });
  table.add("SequenceLength", [](Node &node, Builder &b) {
    return b.scalar(node.sequence().size(), ElementType::I64);
  });
  table.add("ConcatFromSequence", [](Node &node, Builder &b) {
    int64_t axis = node.integer("axis");
    return node.flag("new_axis") ? compose::stack(b, node.sequence(), axis)
                                 : b.concat(node.sequence(), axis);
  });
}

void addControlOperators(OperatorTable &table) {
  table.add("If", branch, "The condition must be constant");
  table.add("Loop", loop, "Only if all that it computes is constant, as shape arithmetic is");
  table.add("Identity", [](Node &node, Builder &) {
    require(!node.arguments.empty(), "input 0 is missing");
    return node.arguments[0];
  });
  addSequenceOperators(table);
}

} // namespace nncc::onnx
