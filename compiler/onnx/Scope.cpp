#include "compiler/onnx/Scope.h"

#include "llvm/Support/SaveAndRestore.h"

#include <onnx/checker.h>
#include <onnx/defs/schema.h>

using onnx::AttributeProto;
using onnx::OpSchema;
using onnx::OpSchemaRegistry;

namespace nncc::onnx {

static std::string canonicalDomain(const std::string &domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Opsets readOpsets(const google::protobuf::RepeatedPtrField<::onnx::OperatorSetIdProto> &imports) {
  Opsets opsets;
  for (const auto &entry : imports)
    opsets[canonicalDomain(entry.domain())] = std::clamp<int64_t>(entry.version(), 0, 1 << 20);
  int newest = OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  require(!opsets.contains("") || opsets[""] <= newest,
          "it uses opset {}, and the newest known is {}; export it with an older opset",
          opsets.contains("") ? opsets[""] : 0, newest);
  return opsets;
}

std::string nameOf(const NodeProto &node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

std::string kindOf(const NodeProto &node) {
  return canonicalDomain(node.domain()).empty() ? node.op_type()
                                                : node.domain() + "." + node.op_type();
}

static const OpSchema *schemaOf(const NodeProto &node, const Opsets &opsets) {
  auto opset = opsets.find(canonicalDomain(node.domain()));
  return opset == opsets.end()
             ? nullptr
             : OpSchemaRegistry::Schema(node.op_type(), opset->second, opset->first);
}

static const FunctionProto *localFunction(const ModelProto &model, const NodeProto &node) {
  for (const FunctionProto &function : model.functions())
    if (function.name() == node.op_type() && function.domain() == node.domain() &&
        function.overload() == node.overload())
      return &function;
  return nullptr;
}

static bool isFunction(const OpSchema &schema) {
  return schema.HasFunction() || schema.HasContextDependentFunction();
}

bool isSupported(const ModelProto &model, const NodeProto &node, const Opsets &opsets) {
  const OpSchema *schema = schemaOf(node, opsets);
  return localFunction(model, node) || OperatorTable::get().operators.contains(kindOf(node)) ||
         (schema && isFunction(*schema));
}

std::vector<std::string> expandableOperators() {
  std::vector<std::string> names;
  for (const OpSchema &schema : OpSchemaRegistry::get_all_schemas())
    if (schema.domain().empty() && isFunction(schema) &&
        !OperatorTable::get().operators.contains(schema.Name()))
      names.push_back(schema.Name());
  llvm::sort(names);
  return names;
}

/// The standard's definition of `node`, which gains the attributes that have defaults.
static FunctionProto standardFunction(const OpSchema &schema, NodeProto &node,
                                      const Data &arguments) {
  for (const auto &[name, attribute] : schema.attributes())
    if (attribute.default_value.has_name() &&
        std::ranges::count(node.attribute(), name, &AttributeProto::name) == 0)
      *node.add_attribute() = attribute.default_value;
  schema.Verify(node);
  if (schema.HasFunction())
    return *schema.GetFunction(schema.function_opset_versions().back());

  std::vector<::onnx::TypeProto> types(arguments.size());
  for (auto [type, argument] : llvm::zip(types, arguments)) {
    if (!argument.tensor)
      continue;
    type.mutable_tensor_type()->set_elem_type(dataTypeOf(typeOf(argument.tensor)));
    auto *shape = type.mutable_tensor_type()->mutable_shape();
    for (const Size &size : sizesOf(argument.tensor))
      size.isFixed() ? shape->add_dim()->set_dim_value(size.fixed())
                     : shape->add_dim()->set_dim_param(size.str());
  }
  FunctionProto function;
  require(schema.BuildContextDependentFunction(
              ::onnx::FunctionBodyBuildContextImpl(node, types), function,
              schema.context_dependent_function_opset_versions().back()),
          "the standard defines no expansion for these inputs and attributes");
  return function;
}

Datum Scope::lookup(const std::string &name) {
  if (name.empty())
    return {};
  if (auto found = values.find(name); found != values.end())
    return found->second;
  if (auto found = unavailable.find(name); found != unavailable.end())
    fail("it reads '{}', an optional output of {} that is not supported", name, found->second);
  if (parent)
    return parent->lookup(name);
  Datum global = isInFunction ? Datum() : shared.findGlobal(name);
  require(static_cast<bool>(global.tensor),
          "it reads '{}', which no earlier node, input or weight provides", name);
  return values[name] = global;
}

NodeProto Scope::bindAttributes(const NodeProto &node) const {
  NodeProto bound = node;
  bound.clear_attribute();
  for (const AttributeProto &attribute : node.attribute()) {
    auto given = callerAttributes.find(attribute.ref_attr_name());
    if (attribute.ref_attr_name().empty() || given != callerAttributes.end())
      (*bound.add_attribute() = attribute.ref_attr_name().empty() ? attribute : *given->second)
          .set_name(attribute.name());
  }
  return bound;
}

Node::Attribute Scope::describe(const AttributeProto &stored) {
  Node::Attribute attribute{{stored.ints().begin(), stored.ints().end()},
                            {stored.floats().begin(), stored.floats().end()},
                            {stored.strings().begin(), stored.strings().end()},
                            {},
                            {}};
  if (stored.has_i() || stored.type() == AttributeProto::INT)
    attribute.integers = {stored.i()};
  if (stored.has_f() || stored.type() == AttributeProto::FLOAT)
    attribute.floats = {stored.f()};
  if (stored.has_s() || stored.type() == AttributeProto::STRING)
    attribute.strings = {stored.s()};
  if (stored.has_t())
    attribute.tensor = [this, &stored] {
      computedType(shared.network.builder.ops.getContext(), storedTypeOf(stored.t().data_type()));
      return shared.tensors.read(stored.t());
    };
  if (stored.has_g())
    attribute.graph = [this, &stored](const Data &arguments) {
      return convertSubgraph(stored.g(), arguments);
    };
  return attribute;
}

template <typename Nodes>
void Scope::convertNested(const Nodes &nodes) {
  llvm::SaveAndRestore depth(shared.depth, shared.depth + 1);
  require(shared.depth < limits::nesting, "functions or subgraphs are nested without end");
  for (const NodeProto &node : nodes)
    convert(isInFunction ? bindAttributes(node) : node);
}

Data Scope::expand(const FunctionProto &function, const NodeProto &caller, const Data &arguments) {
  Scope body(shared, readOpsets(function.opset_import()));
  body.opsets.insert(opsets.begin(), opsets.end());
  body.isInFunction = true;
  for (const auto *attributes : {&function.attribute_proto(), &caller.attribute()})
    for (const AttributeProto &attribute : *attributes)
      body.callerAttributes[attribute.name()] = &attribute;
  for (auto [index, name] : llvm::enumerate(function.input()))
    body.values[name] = index < arguments.size() ? arguments[index] : Datum();
  body.convertNested(function.node());

  Data results;
  for (auto [name, wanted] : llvm::zip(function.output(), caller.output()))
    results.push_back(wanted.empty() ? Datum() : body.lookup(name));
  return results;
}

Data Scope::convertSubgraph(const GraphProto &graph, const Data &arguments) {
  require(std::cmp_equal(graph.input_size(), arguments.size()),
          "a subgraph takes {} inputs, got {}", graph.input_size(), arguments.size());
  Scope inner(shared, opsets);
  inner.parent = this;
  inner.isInFunction = isInFunction;
  inner.callerAttributes = callerAttributes;
  for (const auto &initializer : graph.initializer())
    inner.values[initializer.name()] =
        Datum::storedAs(storedTypeOf(initializer.data_type()),
                        shared.network.builder.constant(shared.tensors.read(initializer)));
  for (auto [input, argument] : llvm::zip(graph.input(), arguments))
    inner.values[input.name()] = argument;
  inner.convertNested(graph.node());

  Data results;
  for (const auto &output : graph.output())
    results.push_back(inner.lookup(output.name()));
  return results;
}

/// The type that the model gives a node's result: that of an attribute, or of an input.
static std::optional<StoredType> declaredTypeOf(const NodeProto &node, const Data &arguments,
                                                ElementType computed) {
  auto ifItSuits = [&](std::optional<StoredType> type) {
    const bool suits = type && type->computedAs() == computed;
    return suits ? Datum::storedAs(*type, nullptr).declaredType : std::nullopt;
  };
  if (node.op_type() == "CastLike")
    return ifItSuits(arguments[1].declaredType);
  for (const AttributeProto &attribute : node.attribute()) {
    if (attribute.has_t())
      return ifItSuits(storedTypeOf(attribute.t().data_type()));
    if (llvm::is_contained({"to", "dtype", "output_dtype"}, attribute.name()) && attribute.i() != 0)
      return ifItSuits(storedTypeOf(attribute.i()));
  }
  for (const Datum &argument : arguments)
    // What is computed from 8-bit floats has the type of their scale.
    if (ifItSuits(argument.declaredType) &&
        (argument.declaredType->bytes > 1 || node.op_type() != "DequantizeLinear"))
      return argument.declaredType;
  return std::nullopt;
}

Data Scope::apply(const NodeProto &stored, const Data &arguments) {
  if (const FunctionProto *function = localFunction(shared.model, stored))
    return expand(*function, stored, arguments);
  if (!isSupported(shared.model, stored, opsets))
    throw Refusal(
        text("{} is not supported; cut the graph before it with --output NAME", kindOf(stored)));

  const auto &operators = OperatorTable::get().operators;
  auto entry = operators.find(kindOf(stored));
  if (entry == operators.end()) {
    NodeProto completed = stored;
    try {
      return expand(standardFunction(*schemaOf(stored, opsets), completed, arguments), completed,
                    arguments);
    } catch (const ::onnx::checker::ValidationError &error) {
      fail("{}", error.what());
    }
  }

  Builder &builder = shared.network.builder;
  Node node{.op = stored.op_type(),
            .opset = opsets[""],
            .producer = shared.model.producer_name(),
            .network = shared.network,
            .arguments = arguments,
            .outputCount = static_cast<size_t>(stored.output_size())};
  while (node.outputCount > 0 && stored.output(node.outputCount - 1).empty())
    --node.outputCount;
  for (const AttributeProto &attribute : stored.attribute())
    node.attributes[attribute.name()] = describe(attribute);
  Data results = entry->second.convert(node, builder);
  node.requireAllRead();
  for (Datum &result : results) {
    if (!result.tensor)
      continue;
    result.tensor = shared.network.sizes.simplify(result.tensor);
    if (!result.declaredType)
      result.declaredType = declaredTypeOf(stored, arguments, typeOf(result.tensor));
  }
  return results;
}

void Scope::convert(const NodeProto &node) {
  auto run = [&] {
    require(--shared.nodesLeft >= 0, "the model has more than {} nodes, which is the limit",
            limits::nodes);
    Data arguments;
    for (const std::string &name : node.input())
      arguments.push_back(lookup(name));
    Data results = apply(node, arguments);
    for (auto [index, name] : llvm::enumerate(node.output())) {
      if (index < results.size() && (results[index].tensor || results[index].sequence))
        values[name] = results[index];
      else
        unavailable[name] = node.op_type();
    }
  };
  // The user knows a function by the node that calls it.
  if (isInFunction)
    run();
  else
    shared.network.atNode(nameOf(node), kindOf(node), run);
}

} // namespace nncc::onnx
