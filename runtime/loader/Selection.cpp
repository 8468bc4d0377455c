#include "runtime/loader/Selection.h"

#include "runtime/core/Suggest.h"

namespace nncc {

void requireKnownInput(const std::string &name, std::span<const TensorInfo> inputs) {
  std::vector<std::string> names;
  std::string list;
  for (const TensorInfo &input : inputs) {
    if (input.name == name)
      return;
    names.push_back(input.name);
    list += text("\n  {}: {} {}", input.name, nameOf(input.type), formatShape(input.shape));
  }
  std::string hint = suggestName(name, names);
  fail("the plan has no input '{}'{} inputs are:{}", name, hint.empty() ? "; its" : hint + " Its",
       list);
}

AxisInfo::AxisInfo(const Entry &entry, const TensorInfo &tensor, size_t axis)
    : least(tensor.shape[axis]), most(least) {
  if (axis == 0 && tensor.hasSamples) {
    least /= entry.batch;
    formula = least == 1 ? "batch" : text("{} * batch", least);
  } else if (!tensor.sizes.empty()) {
    const uint32_t size = tensor.sizes[axis];
    if (entry.table.sizes[size].arithmetic() == schema::Arithmetic::Constant)
      return;
    const std::optional<size_t> symbol = entry.table.symbolAt(size);
    least = symbol ? entry.table.symbols[*symbol].least : 0;
    formula = entry.table.describe(size);
    dependsOnData = entry.table.dependsOnRun[size];
  }
}

std::string describeShapes(const Entry &entry, const TensorInfo &tensor) {
  if (!entry.varies() || tensor.shape.empty())
    return formatShape(tensor.shape);
  std::string described;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    const int64_t least = AxisInfo(entry, tensor, axis).least, most = tensor.shape[axis];
    described += text("{}{}{}", axis > 0 ? "x" : "", least < most ? text("{}..", least) : "", most);
  }
  return described;
}

RunSizes::RunSizes(const Entry &entry, const GivenShapes &given, int64_t stateLength)
    : RunSizes(entry) {
  if (entry.growth)
    values.set(entry.growth->held, stateLength);
  // The last is for the samples.
  std::vector<Source> sources(entry.table.symbols.size() + 1);
  for (const TensorInfo &input : entry.inputs)
    if (given.contains(input.name) && given.at(input.name).size() == input.shape.size())
      takeSymbols(input, given.at(input.name), sources);
  for (const TensorInfo &input : entry.inputs)
    if (given.contains(input.name))
      requireShape(input, given.at(input.name), sources);
  // The state may yet change, so those are for each run to check.
  if (!entry.growth)
    checkRequirements();
}

void RunSizes::checkRequirements() {
  for (const schema::ControlT &requirement : entry->requirements)
    check(requirement);
}

void RunSizes::takeSymbols(const TensorInfo &input, const Shape &shape, std::span<Source> sources) {
  if (input.hasSamples && !sources.back().input && shape[0] >= 1 && shape[0] <= entry->batch) {
    sources.back() = {&input, 0};
    samples = shape[0];
  }
  for (size_t axis = 0; axis < input.sizes.size(); ++axis) {
    const std::optional<size_t> number = entry->table.symbolAt(input.sizes[axis]);
    if (!number || sources[*number].input || (entry->growth && number == entry->growth->held))
      continue;
    const schema::SymbolT &symbol = entry->table.symbols[*number];
    const bool countsTokens = axis == 1 && entry->hasTokens(input);
    require(!countsTokens || shape[axis] > 0, "the input '{}' has no tokens", input.name);
    if (countsTokens && shape[axis] > symbol.most)
      throw ContextFull(text(
          "the input '{}' has {} tokens, but the context holds {}; compile with a larger --context",
          input.name, shape[axis], symbol.most));
    if (shape[axis] < symbol.least || shape[axis] > symbol.most)
      fail("the input '{}' has size {} along axis {}, but the plan takes '{}' from {} to {}; "
           "compile it with --dim '{}={}..{}', or with that range in --shape",
           input.name, shape[axis], axis, symbol.name, symbol.least, symbol.most, symbol.name,
           std::min(symbol.least, shape[axis]), std::max(symbol.most, shape[axis]));
    sources[*number] = {&input, axis};
    values.set(*number, shape[axis]);
  }
}

void RunSizes::requireShape(const TensorInfo &input, const Shape &shape,
                            std::span<const Source> sources) {
  const Shape wanted = shapeOf(input);
  if (shape == wanted)
    return;
  if (shape.size() == wanted.size() && entry->varies()) {
    const size_t axis = std::ranges::mismatch(shape, wanted).in1 - shape.begin();
    std::optional<size_t> symbol;
    if (axis == 0 && input.hasSamples)
      symbol = sources.size() - 1;
    else if (!input.sizes.empty())
      symbol = entry->table.symbolAt(input.sizes[axis]);
    if (symbol && sources[*symbol].input)
      fail("the input '{}' has size {} along axis {}, and '{}' has {} along axis {}, but both are "
           "{}; give them one size, or compile with a --shape that has a range for each",
           input.name, shape[axis], axis, sources[*symbol].input->name, wanted[axis],
           sources[*symbol].axis,
           *symbol + 1 < sources.size() ? text("'{}'", entry->table.symbols[*symbol].name)
                                        : "the batch");
    if (!symbol && !AxisInfo(*entry, input, axis).formula.empty())
      fail("the input '{}' has size {} along axis {}, but that is {}, which the other inputs make "
           "{}; reshape the data, or give it a range of its own with --dim",
           input.name, shape[axis], axis, entry->table.describe(input.sizes[axis]), wanted[axis]);
  }
  fail("the input '{}' has shape {}, but the plan takes {}{}; reshape the data, or compile with "
       "that --shape{}",
       input.name, formatShape(shape), describeShapes(*entry, input),
       input.hasSamples && !entry->varies() ? " or a smaller batch" : "",
       entry->varies() ? " or a wider --dim" : "");
}

int64_t RunSizes::sizeAlong(const TensorInfo &tensor, size_t axis) {
  if (axis == 0 && tensor.hasSamples)
    return tensor.shape[0] / entry->batch * samples;
  if (tensor.sizes.empty() || (entry->table.dependsOnRun[tensor.sizes[axis]] && !hasRun))
    return tensor.shape[axis];
  const int64_t size = values[tensor.sizes[axis]];
  require(size >= 0 && size <= tensor.shape[axis],
          "the model does not work at these sizes: '{}' would have size {} along axis {}",
          tensor.name, size, axis);
  return size;
}

Shape RunSizes::shapeOf(const TensorInfo &tensor) {
  Shape shape(tensor.shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = sizeAlong(tensor, axis);
  return shape;
}

int64_t RunSizes::bytesOf(const TensorInfo &tensor) {
  int64_t bytes = sizeOf(tensor.type);
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
    bytes *= sizeAlong(tensor, axis);
  return bytes;
}

void RunSizes::check(const schema::ControlT &requirement) {
  const int64_t value = values[requirement.value], other = values[requirement.other];
  const bool isEquality = requirement.action == schema::Action::RequireEqual;
  if (isEquality ? value == other : value <= other)
    return;
  auto describe = [&](uint32_t size) {
    const std::string formula = entry->table.describe(size), number = std::to_string(values[size]);
    return formula == number ? number : text("{} ({})", number, formula);
  };
  fail("node '{}': the model does not work at these sizes, since {} must be {} {}",
       requirement.name, describe(requirement.value), isEquality ? "equal to" : "at most",
       describe(requirement.other));
}

void RunSizes::assign(const schema::ControlT &control, int64_t value) {
  const schema::SymbolT &symbol = entry->table.symbols[control.other];
  const std::string &name = symbol.name;
  require(value >= symbol.least, "node '{}': the size '{}' is {}, but must be at least {}",
          control.name, name, value, symbol.least);
  require(value <= symbol.most,
          "node '{}': the size '{}' has reached {}, which is over its bound of {}; compile with a "
          "larger --bound '{}=N'",
          control.name, name, value, symbol.most,
          std::string_view(name).substr(0, name.rfind('#')));
  values.set(control.other, value);
}

/// Those of several candidates that differ only in what the plan takes share a sentence.
static std::string joinProblems(std::span<const std::string> problems) {
  constexpr std::string_view takes = "the plan takes ";
  std::string joined, subject, advice;
  for (const std::string &problem : problems) {
    const size_t cut = std::min(problem.rfind("; "), problem.size()), at = problem.find(takes);
    const size_t start = at < cut ? at + takes.size() : cut;
    if (problem.substr(0, start) == subject)
      joined += start < cut ? ", or " + problem.substr(start, cut - start) : "";
    else
      joined += (joined.empty() ? "" : "; ") + problem.substr(0, cut);
    subject = problem.substr(0, start);
    advice = problem.substr(cut);
  }
  return joined + advice;
}

size_t selectEntry(std::span<const Entry> candidates, const GivenShapes &given) {
  std::optional<size_t> best;
  std::vector<std::string> problems;
  for (size_t index = 0; index < candidates.size(); ++index) {
    const Entry &entry = candidates[index];
    try {
      if (RunSizes(entry, given).samples == entry.batch)
        return index;
      if (!best || entry.batch < candidates[*best].batch)
        best = index;
    } catch (const ContextFull &) {
      throw;
    } catch (const Error &problem) {
      problems.emplace_back(problem.what());
    }
  }
  if (!best)
    throw Error(joinProblems(problems));
  return *best;
}

} // namespace nncc
