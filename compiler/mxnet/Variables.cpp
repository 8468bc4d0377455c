#include "compiler/mxnet/Variables.h"

namespace nncc::mxnet {

Variables::Variables(const Symbol &symbol, const Params &params, const std::string &paramsPath,
                     const ImportOptions &options, const InputShapes &shapes, Network &network)
    : symbol(symbol), params(params), paramsPath(paramsPath), options(options), shapes(shapes),
      network(network) {
  std::vector<std::string> names;
  for (const SymbolNode &node : symbol.nodes)
    if (node.isVariable())
      names.push_back(node.name);
  requireKnownInputs(options, shapes, names);
  require(options.dimensions.empty(), "--dim: an MXNet model has no names for its sizes; give "
                                      "ranges as in --shape data=1..8x3x224x224");
}

Value Variables::addInput(size_t node, const Sizes &shape) {
  const SymbolNode &variable = symbol.nodes[node];
  StoredType type =
      storedTypeOf(std::max<int64_t>(Attributes(variable.attributes).integer("__dtype__", 0), 0));
  return values[variable.name] = network.addInput(
             variable.name, computedType(network.builder.ops.getContext(), type), shape, node);
}

Value Variables::addWeight(size_t node, const Array &array) {
  const SymbolNode &variable = symbol.nodes[node];
  training::WeightHints hints;
  if (Attributes attributes(variable.attributes); network.mode.hasVariables) {
    auto multiplier = [&](const std::string &name) {
      return static_cast<float>(attributes.real("__" + name + "__", attributes.real(name, 1)));
    };
    // Gluon's constants differ from its parameters only in the name of their initializer.
    hints = {StringRef(attributes.string("__init__", "")).contains_insensitive("constant_"),
             multiplier("lr_mult"), multiplier("wd_mult")};
  }
  return values[variable.name] = network.addWeight(variable.name, array, hints);
}

Value Variables::findGiven(size_t node) {
  const std::string &name = symbol.nodes[node].name;
  if (values.contains(name))
    return values[name];
  if (options.constants.contains(name))
    return values[name] = nn::Builder(network.builder.ops, network.locate(name))
                              .constant(options.constants.at(name));
  if (shapes.contains(name)) {
    Sizes shape;
    // MXNet names no sizes. Inputs whose first have one range are taken to share a batch.
    for (auto [least, most] : shapes.at(name)) {
      const bool isBatch =
          shape.empty() && shapes.at(name)[0] == firstRange.value_or(shapes.at(name)[0]);
      if (isBatch && least != most)
        firstRange = {least, most};
      shape.push_back(
          network.sizes.declare({isBatch ? "batch" : nameOfAxis(name, shape.size()), least, most}));
    }
    return addInput(node, shape);
  }
  if (params.arrays.contains(name))
    return addWeight(node, params.arrays.at(name)());
  return nullptr;
}

std::optional<Shape> Variables::declaredShape(size_t node) const {
  Shape shape = Attributes(symbol.nodes[node].attributes).integers("__shape__");
  auto isUnknown = [&](int64_t size) { return size < (symbol.hasNumpyShapes ? 0 : 1); };
  return shape.empty() || llvm::any_of(shape, isUnknown) ? std::nullopt : std::optional(shape);
}

void Variables::requireRandomWeights(const std::string &name) const {
  if (options.randomWeights) {
    if (!paramsPath.empty())
      mlir::emitWarning(network.builder.ops.getUnknownLoc(),
                        text("'{}' lacks some weights, which are made up", paramsPath));
    return;
  }
  require(!paramsPath.empty(),
          "the weight '{}' is missing, and there is no .params file beside '{}'; pass --params "
          "FILE, or --random-weights for sizing and timing",
          name, options.model);
  // Gluon's save_parameters names arrays by their place in the Python object.
  bool hasBlockPaths =
      llvm::any_of(params.arrays, [](auto &entry) { return entry.first.ends_with(".weight"); });
  fail("the weight '{}' is not in '{}'; {}", name, paramsPath,
       hasBlockPaths
           ? "that file looks like save_parameters' work, so write both files with export()"
           : "pass this model's own weights with --params FILE");
}

Value Variables::get(size_t node) {
  if (Value given = findGiven(node))
    return given;
  const auto &[op, name, inputs, attributes, subgraphs] = symbol.nodes[node];
  std::optional<Shape> shape = declaredShape(node);
  // Gluon marks its parameters with these.
  bool isWeight = attributes.contains("__init__") || attributes.contains("__lr_mult__");
  if (isWeight)
    requireRandomWeights(name);
  if (!shape)
    throw NodeError(
        text("the input '{0}' has no shape; pass one such as --shape {0}=1x3x224x224{1}", name,
             isWeight || values.empty() ? "" : ", or its value with --params if it is a weight"));
  return isWeight ? getWeight(node, *shape, WeightRole::Scale) : addInput(node, *shape);
}

Value Variables::getWeight(size_t node, const Shape &shape, WeightRole role) {
  if (Value given = findGiven(node))
    return given;
  if (role == WeightRole::State)
    return addInput(node, shape);
  const std::string &name = symbol.nodes[node].name;
  requireRandomWeights(name);
  return addWeight(node, randomWeight(name, shape, role));
}

} // namespace nncc::mxnet
