#include "compiler/import/State.h"

#include "compiler/import/Positions.h"
#include "dialects/nn/RunTime.h"
#include "dialects/nn/Variables.h"
#include "passes/Passes.h"
#include "runtime/core/Suggest.h"

#include "llvm/ADT/BitVector.h"

namespace nncc {

/// The input that `output` feeds, if the rule is for it.
static std::optional<std::string> inputFedBy(StringRef output, const Feedback &feedback) {
  const auto [prefix, suffix] = StringRef(feedback.output).split('*');
  if (output == feedback.output)
    return feedback.input;
  if (prefix == feedback.output || !output.consume_front(prefix) || !output.consume_back(suffix))
    return std::nullopt;
  const auto [before, after] = StringRef(feedback.input).split('*');
  return (before + output + after).str();
}

static std::optional<int64_t> growingAxisOf(Value input) {
  std::optional<int64_t> found;
  for (auto [axis, size] : llvm::enumerate(sizesOf(input))) {
    require(size.isFixed() || !found,
            "its shape {} varies along two axes; give one of them one size with --dim",
            sizesOf(input).str());
    if (!size.isFixed())
      found = axis;
  }
  return found;
}

/// Otherwise runs would fail only once they got that far.
static void requireEnoughPositions(FuncOp function, const nn::Growth &growth) {
  for (nn::GatherOp table : function.getOps<nn::GatherOp>()) {
    const std::optional<SizedLayout> positions = compose::asOffsets(table.getIndices());
    const Size rows = nn::extentAlong(table.getInput(), table.getAxis());
    if (!positions || !rows.isFixed() || positions->shape != Sizes{Size::of(*growth.fresh)})
      continue;
    if (const Size first = positions->offset - growth.past(); first.isFixed())
      require(first.fixed() + growth.context() <= rows.fixed(),
              "node '{}': the model has only {} positions; give --context no more",
              nodeLabel(table.getLoc()), (rows - first).fixed());
  }
  for (const nn::Requirement &requirement : nn::requirementsOf(function))
    require(!requirement.isEquality ||
                !(requirement.value - requirement.other).mentions(growth.held) ||
                requirement.value.planned() == requirement.other.planned(),
            "node '{}': the model does not work with {} tokens; give --context no more than it has "
            "positions",
            requirement.node, growth.context());
}

namespace {

class StateKeeper {
public:
  StateKeeper(Imported &imported, ElementType floatType)
      : module(*imported.module), function(imported.function()),
        end(function.front().getTerminator()), ops(end), b(ops, function.getLoc()),
        floatType(floatType), hiddenInputs(function.getNumArguments()),
        hiddenOutputs(function.getNumResults()) {
    if (imported.decoding)
      growth = imported.decoding->growth;
  }

  void feedBack(const Feedback &feedback) {
    std::vector<std::string> inputs, outputs;
    for (unsigned number = 0; number < function.getNumArguments(); ++number)
      inputs.push_back(inputName(function, number));
    for (unsigned number = 0; number < function.getNumResults(); ++number)
      outputs.push_back(outputName(function, number));

    bool hasMatch = false;
    for (auto [output, name] : llvm::enumerate(outputs)) {
      const std::optional<std::string> fed = inputFedBy(name, feedback);
      if (!fed)
        continue;
      hasMatch = true;
      const size_t input = llvm::find(inputs, *fed) - inputs.begin();
      require(input < inputs.size(), "--state: the model has no input '{}' for its output '{}'{}",
              *fed, name, suggestName(*fed, inputs));
      require(!hiddenInputs[input] && !hiddenOutputs[output],
              "--state: '{}' or '{}' is named twice", name, *fed);
      try {
        keep(*fed, function.getArgument(input), end->getOpOperand(output));
      } catch (const Error &error) {
        fail("the output '{}' cannot be the next '{}': {}", name, *fed, error.what());
      }
      hiddenInputs.set(input);
      hiddenOutputs.set(output);
    }
    require(hasMatch, "--state: the model has no output '{}'{}", feedback.output,
            suggestName(feedback.output, outputs));
  }

  void cutIntoSlices(const std::string &tokens) {
    const Symbol symbol = *growth->fresh;
    const Size fresh = Size::of(symbol), kept = Size::of(growth->kept());
    auto hasTokens = [&](Value tensor) {
      return rankOf(tensor) >= 2 && sizesOf(tensor)[0] == 1 && sizesOf(tensor)[1] == fresh;
    };
    auto requireSliceable = [&](Value tensor, const std::string &name) {
      for (const Size &size : sizesOf(tensor).from(hasTokens(tensor) ? 2 : 0))
        require(!size.mentions(symbol) && !size.mentions(growth->held),
                "--context cannot cut '{}', of shape {}, into slices of tokens; leave it out with "
                "--output or --constant, or use --state",
                name, sizesOf(tensor).str());
    };

    for (mlir::BlockArgument input : function.getArguments()) {
      const unsigned number = input.getArgNumber();
      if (hiddenInputs[number])
        continue;
      requireSliceable(input, inputName(function, number));
      if (inputName(function, number) == tokens || (hasTokens(input) && !fresh.isFixed()))
        function.setArgAttr(number, nn::NNDialect::tokensAttribute, ops.getUnitAttr());
    }
    ops.setInsertionPoint(end);
    for (mlir::OpOperand &output : end->getOpOperands()) {
      if (hiddenOutputs[output.getOperandNumber()])
        continue;
      requireSliceable(output.get(), outputName(function, output.getOperandNumber()));
      b.location = output.get().getLoc();
      if (hasTokens(output.get()))
        output.set(b.slice(output.get(), 1, fresh - kept, kept));
    }
  }

  void finish() {
    require(!hiddenOutputs.all(), "every output is state, so a run would give nothing");
    // Last, so that every reader of a former value comes before them.
    ops.setInsertionPoint(end);
    for (const auto &[name, output] : replaced) {
      b.location = output->get().getLoc();
      b.assign(name, output->get());
    }
    function.setType(ops.getFunctionType(function.getArgumentTypes(), end->getOperandTypes()));
    end->eraseOperands(hiddenOutputs);
    (void)function.eraseResults(hiddenOutputs);
    if (growth) {
      growth->appends = !overwrites;
      growth->attachTo(function);
    }
    if (growth && growth->fresh)
      markUnusedInputs();
    (void)function.eraseArguments(hiddenInputs);
  }

private:
  void keep(const std::string &name, Value input, mlir::OpOperand &output) {
    const ElementType type = typeOf(input), stored = type == ElementType::F32 ? floatType : type;
    require(typeOf(output.get()) == type, "it holds {}, and that {}", nameOf(typeOf(output.get())),
            nameOf(type));
    const std::optional<int64_t> axis = growingAxisOf(input);
    Sizes room = sizesOf(input), next = sizesOf(output.get());
    if (axis && next.size() == room.size()) {
      noteGrowth(room[*axis], next[*axis]);
      room[*axis] = next[*axis] = std::max(room[*axis].most(), next[*axis].most());
    }
    require(room == next,
            "their shapes are {} and {}; state keeps its shape, or grows along one axis whose "
            "--dim is a range from 0",
            sizesOf(output.get()).str(), sizesOf(input).str());

    b.location = input.getLoc();
    const mlir::Type whole = tensorType(ops.getContext(), stored, room);
    nn::declareVariable(module, b.location, name, nn::Role::State, whole).setGrowingAxis(axis);
    ops.setInsertionPointToStart(&function.front());
    const Value variable = b.parameter(name, whole);
    const Value former =
        b.cast(axis ? b.slice(variable, *axis, 0, growth->past()) : variable, type);

    auto join = output.get().getDefiningOp<nn::ConcatOp>();
    const bool appends = axis && join && std::cmp_equal(join.getAxis(), *axis) &&
                         join.getInputs()[0] == input && input.hasOneUse();
    input.replaceAllUsesWith(former);
    if (appends)
      return append(name, variable, join);
    overwrites = true;
    ops.setInsertionPoint(end);
    output.set(axis ? write(variable, *axis, 0, output.get()) : b.cast(output.get(), stored));
    replaced.emplace_back(name, &output);
  }

  void noteGrowth(const Size &past, const Size &next) {
    if (!growth) {
      require(past.asSymbol() && past.asSymbol()->least == 0,
              "state starts empty, so its size {} needs a --dim that is a range from 0",
              past.str());
      growth = {*past.asSymbol()};
    }
    if (growth->next == 0)
      growth->next = next;
    require(past == growth->past() && next == growth->next,
            "it grows from {} to {}, but other state from {} to {}", past.str(), next.str(),
            growth->past().str(), growth->next.str());
  }

  /// `variable`, with `part` written from position `first`.
  Value write(Value variable, int64_t axis, const Size &first, Value part) {
    return b.kernel<nn::ScatterOp>(
        {variable, b.iota(nn::extentAlong(part, axis), first), part},
        {b.attribute("axis", axis), b.attribute("combiner", Function::Identity)}, typeOf(variable));
  }

  void append(const std::string &name, Value variable, nn::ConcatOp join) {
    ops.setInsertionPoint(join);
    b.location = join.getLoc();
    const int64_t axis = join.getAxis();
    const ValueRange added = join.getInputs().drop_front();
    const Value longer =
        write(variable, axis, growth->past(), added.size() == 1 ? added[0] : b.concat(added, axis));
    b.assign(name, longer);
    join.replaceAllUsesWith(b.cast(b.slice(longer, axis, 0, growth->next), typeOf(join)));
    join.erase();
  }

  /// A merged decoder takes the encoder's result only for the branch that is not kept.
  void markUnusedInputs() {
    for (mlir::BlockArgument input : function.getArguments()) {
      std::set<Symbol> own, others;
      sizesOf(input).collectSymbols(own);
      for (mlir::BlockArgument other : function.getArguments())
        if (!other.use_empty())
          sizesOf(other).collectSymbols(others);
      if (input.use_empty() && std::ranges::includes(others, own))
        hiddenInputs.set(input.getArgNumber());
    }
  }

  mlir::ModuleOp module;
  FuncOp function;
  Operation *end;
  mlir::OpBuilder ops;
  nn::Builder b;
  ElementType floatType;
  /// From the caller.
  llvm::BitVector hiddenInputs, hiddenOutputs;
  std::optional<nn::Growth> growth;
  bool overwrites = false;
  /// The variables that get a whole new value, from these outputs.
  std::vector<std::pair<std::string, mlir::OpOperand *>> replaced;
};

} // namespace

void keepState(Imported &imported, const StateOptions &options) {
  // What is left of reading an input's shape would count as a use of it.
  rewrite(imported.function());
  if (imported.decoding)
    requireEnoughPositions(imported.function(), imported.decoding->growth);
  StateKeeper keeper(imported, options.type);
  if (imported.decoding)
    for (const Feedback &feedback : imported.decoding->feedbacks)
      keeper.feedBack(feedback);
  for (const Feedback &feedback : options.feedbacks)
    keeper.feedBack(feedback);
  if (imported.decoding)
    keeper.cutIntoSlices(imported.decoding->tokens);
  keeper.finish();
}

} // namespace nncc
