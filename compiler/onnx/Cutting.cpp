#include "compiler/onnx/Cutting.h"

#include "runtime/core/Error.h"
#include "runtime/core/Suggest.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/GlobPattern.h"

#include <onnx/shape_inference/implementation.h>

namespace nncc::onnx {

using ::onnx::GraphProto;
using ::onnx::NodeProto;

static std::vector<std::string> tensorNames(const GraphProto &graph) {
  std::vector<std::string> names;
  for (const auto &input : graph.input())
    names.push_back(input.name());
  for (const NodeProto &node : graph.node())
    llvm::append_range(names, node.output());
  return names;
}

static std::optional<std::string> findTensor(const GraphProto &graph, const std::string &name) {
  if (llvm::is_contained(tensorNames(graph), name))
    return name;
  for (const NodeProto &node : graph.node())
    if (node.name() == name && node.output_size() > 0)
      return node.output(0);
  return std::nullopt;
}

[[noreturn]] static void refuse(const char *option, const GraphProto &graph,
                                const std::string &name) {
  std::vector<std::string> known = tensorNames(graph);
  for (const NodeProto &node : graph.node())
    known.push_back(node.name());
  fail("{}: the model has no node or tensor '{}'{}", option, name, suggestName(name, known));
}

std::vector<std::string> findOutputs(const GraphProto &graph, const std::string &name) {
  if (std::optional<std::string> tensor = findTensor(graph, name))
    return {*tensor};
  std::vector<std::string> matches;
  if (const auto pattern = llvm::expectedToOptional(llvm::GlobPattern::create(name)))
    for (const auto &output : graph.output())
      if (pattern->match(output.name()))
        matches.push_back(output.name());
  if (matches.empty())
    refuse("--output", graph, name);
  return matches;
}

/// Floats of no known shape, if inference has not reached it.
static ::onnx::TypeProto inferredType(const GraphProto &graph, const std::string &tensor) {
  for (const auto *values : {&graph.value_info(), &graph.output()})
    for (const auto &value : *values)
      if (value.name() == tensor && value.type().tensor_type().elem_type() != 0)
        return value.type();
  ::onnx::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(::onnx::TensorProto::FLOAT);
  return type;
}

static void cutAt(GraphProto &graph, const std::string &tensor, const std::string &name) {
  auto isInput = [&](const auto &input) { return input.name() == tensor; };
  if (llvm::any_of(graph.input(), isInput))
    return;
  ::onnx::ValueInfoProto &input = *graph.add_input();
  input.set_name(name);
  *input.mutable_type() = inferredType(graph, tensor);
  // Its node may still be needed for another result.
  for (NodeProto &node : *graph.mutable_node())
    std::ranges::replace(*node.mutable_output(), tensor, tensor + " (unused)");
  if (name == tensor)
    return;
  NodeProto &alias = *graph.add_node();
  alias.set_op_type("Identity");
  alias.add_input(name);
  alias.add_output(tensor);
}

void cutAtInputs(::onnx::ModelProto &model, const std::vector<std::string> &names) {
  try {
    ::onnx::shape_inference::InferShapes(model);
  } catch (const std::runtime_error &) { // NOLINT(bugprone-empty-catch): --shape is then asked for.
  }
  for (const std::string &name : names) {
    const std::optional<std::string> tensor = findTensor(model.graph(), name);
    if (!tensor)
      refuse("--input", model.graph(), name);
    cutAt(*model.mutable_graph(), *tensor, name);
  }
}

} // namespace nncc::onnx
