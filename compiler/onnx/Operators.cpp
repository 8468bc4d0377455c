#include "compiler/onnx/Operators.h"

#include "compiler/import/Choice.h"
#include "compiler/onnx/Tensor.h"

#include "llvm/Support/SaveAndRestore.h"

namespace nncc::onnx {

const OperatorTable &OperatorTable::get() {
  static const OperatorTable table = [] {
    OperatorTable all;
    addAttentionOperator(all);
    addBlockWeightOperators(all);
    addControlOperators(all);
    addDetectionOperators(all);
    addElementwiseOperators(all);
    addFusedAttentionOperators(all);
    addFusedOperators(all);
    addIndexOperators(all);
    addLayerOperators(all);
    addQuantizedOperators(all);
    addRandomOperators(all);
    addRecurrentOperators(all);
    addReductionOperators(all);
    addResizeOperators(all);
    addSamplingOperators(all);
    addSelectionOperators(all);
    addSequenceOperators(all);
    addShapeOperators(all);
    addSignalOperators(all);
    addTrainingOperators(all);
    return all;
  }();
  return table;
}

Array requireConstant(Value value, const std::string &role) {
  std::set<std::string> names;
  std::string options;
  for (Value source : nn::variableSources(value)) {
    if (!isa<mlir::BlockArgument>(source))
      throw Refusal(
          text("{} must be known when compiling, but depends on a size or a branch that "
               "each run chooses at '{}'; give the sizes one value each with --dim or --shape",
               role, nodeLabel(source.getLoc())));
    if (names.insert(nodeLabel(source.getLoc())).second)
      options += text(" --constant {}=FILE.npy", nodeLabel(source.getLoc()));
  }
  if (!names.empty())
    throw Refusal(text(
        "{} must be known when compiling, but depends on the data in '{}'; cut the "
        "graph before this node with --output NAME or, if that data never changes, fix it with{}",
        role, llvm::join(names, "', '"), options));
  return nn::evaluate(value);
}

Value Node::optionalInput(size_t index) const {
  if (index >= arguments.size())
    return nullptr;
  require(!arguments[index].sequence, "input {} must be a tensor, not a sequence", index);
  return arguments[index].tensor;
}

Value Node::input(size_t index) const {
  require(static_cast<bool>(optionalInput(index)), "input {} is missing", index);
  return arguments[index].tensor;
}

SmallVector<Value> Node::inputs() const {
  return llvm::map_to_vector(llvm::seq(std::max<size_t>(arguments.size(), 1)),
                             [&](size_t index) { return input(index); });
}

const Datum &Node::sequence(size_t index) const {
  require(index < arguments.size() && arguments[index].sequence, "input {} must be a sequence",
          index);
  return arguments[index];
}

Array Node::constantInput(size_t index) const {
  return requireConstant(input(index), text("input {}", index));
}

std::optional<Shape> Node::listFrom(size_t index, const std::string &name) {
  if (has(name))
    return integers(name);
  if (!optionalInput(index))
    return std::nullopt;
  return sizesOf(input(index)).product() == 0 ? Shape() : constantInput(index).values<int64_t>();
}

std::optional<Sizes> Node::formulasFrom(size_t index, const std::string &name) {
  if (has(name))
    return integers(name);
  return optionalInput(index) ? std::optional(sizes.read(input(index))) : std::nullopt;
}

std::optional<Sizes> Node::sizesFrom(size_t index, const std::string &name, int64_t least) {
  std::optional<Sizes> list = formulasFrom(index, name);
  if (list)
    for (Size &size : *list)
      size = sizes.settle(size, least);
  return list;
}

const Node::Attribute *Node::find(const std::string &name, bool isRequired) {
  auto found = attributes.find(name);
  require(found != attributes.end() || !isRequired, "the attribute '{}' is missing", name);
  if (found == attributes.end())
    return nullptr;
  found->second.wasRead = true;
  return &found->second;
}

template <typename T>
static const T &only(const std::vector<T> &values, const std::string &name, const char *kind) {
  require(values.size() == 1, "the attribute '{}' must be {}", name, kind);
  return values[0];
}

int64_t Node::integer(const std::string &name, Fallback<int64_t> fallback) {
  const Attribute *attribute = find(name, !fallback);
  return attribute ? only(attribute->integers, name, "an integer") : *fallback;
}

float Node::real(const std::string &name, Fallback<float> fallback) {
  const Attribute *attribute = find(name, !fallback);
  return attribute ? only(attribute->floats, name, "a float") : *fallback;
}

std::string Node::string(const std::string &name, Fallback<std::string> fallback) {
  const Attribute *attribute = find(name, !fallback);
  return attribute ? only(attribute->strings, name, "a string") : *fallback;
}

std::string Node::choice(const std::string &name, std::initializer_list<std::string_view> allowed) {
  return requireChoice(name, string(name, std::string(*allowed.begin())), allowed);
}

ElementType Node::type(const std::string &name, Fallback<ElementType> fallback) {
  if (!has(name) && fallback)
    return *fallback;
  return computedType(location.getContext(), storedTypeOf(integer(name)));
}

Array Node::tensor(const std::string &name) {
  const Attribute &attribute = *find(name, true);
  require(attribute.tensor != nullptr, "the attribute '{}' must be a dense tensor", name);
  return attribute.tensor();
}

Data Node::convertGraph(const std::string &name, const Data &graphArguments) {
  const Attribute &attribute = *find(name, true);
  require(attribute.graph != nullptr, "the attribute '{}' must be a graph", name);
  return attribute.graph(graphArguments);
}

Shape Node::integers(const std::string &name) {
  return has(name) ? attributes[name].integers : Shape();
}

std::vector<float> Node::reals(const std::string &name) {
  return has(name) ? attributes[name].floats : std::vector<float>();
}

std::vector<std::string> Node::strings(const std::string &name) {
  return has(name) ? attributes[name].strings : std::vector<std::string>();
}

Shape Node::perAxis(const std::string &name, size_t count, int64_t fallback) {
  Shape values = integers(name).empty() ? Shape(count, fallback) : integers(name);
  require(values.size() == count, "the attribute '{}' must have {} values, got {}", name, count,
          values.size());
  for (int64_t value : values)
    require(value >= std::min<int64_t>(fallback, 1) && value < 1 << 30,
            "the attribute '{}' cannot hold {}", name, value);
  return values;
}

void Node::refuseInputsFrom(size_t first) const {
  for (size_t index = first; index < arguments.size(); ++index)
    require(!optionalInput(index), "input {} is not supported; export the model without it", index);
}

Data Node::convertAs(const std::string &name, Data inputs) {
  llvm::SaveAndRestore replaced(arguments, std::move(inputs));
  return OperatorTable::get().operators.at(name).convert(*this, network.builder);
}

void Node::ignore(std::initializer_list<const char *> names) {
  for (const char *name : names)
    find(name, false);
}

void Node::requireAllRead() const {
  for (const auto &[name, attribute] : attributes)
    require(attribute.wasRead || name == "consumed_inputs",
            "the attribute '{}' is not supported; export the model without it", name);
}

} // namespace nncc::onnx
