#pragma once

#include "compiler/onnx/Operators.h"
#include "compiler/onnx/Tensor.h"

#include <onnx/onnx_pb.h>

namespace nncc::onnx {

using ::onnx::FunctionProto;
using ::onnx::GraphProto;
using ::onnx::ModelProto;
using ::onnx::NodeProto;

/// The version of each domain's operator set. The default domain's key is empty.
using Opsets = std::map<std::string, int>;
Opsets readOpsets(const google::protobuf::RepeatedPtrField<::onnx::OperatorSetIdProto> &imports);

/// The node's name or, if it has none, its first output's.
std::string nameOf(const NodeProto &node);
/// The operator's name, after its domain if that is not the default.
std::string kindOf(const NodeProto &node);
/// Whether the node has a converter, or is a function that can be expanded.
bool isSupported(const ModelProto &model, const NodeProto &node, const Opsets &opsets);
/// The standard operators that have no converter, but are defined as functions of others.
std::vector<std::string> expandableOperators();

/// Converts the nodes of one graph or function body, and knows what its names stand for.
class Scope {
public:
  struct Shared {
    const ModelProto &model;
    TensorReader &tensors;
    Network &network;
    /// Finds a weight or an input of the main graph, when it is first used. Null if there is none.
    std::function<Datum(const std::string &)> findGlobal;
    int depth = 0;
    int64_t nodesLeft = limits::nodes;
  };

  Scope(Shared &shared, Opsets opsets) : shared(shared), opsets(std::move(opsets)) {}

  void convert(const NodeProto &node);
  Datum lookup(const std::string &name);

private:
  Data apply(const NodeProto &node, const Data &arguments);
  Node::Attribute describe(const ::onnx::AttributeProto &attribute);
  /// A copy of a node in a function body, with the caller's values for references to attributes.
  NodeProto bindAttributes(const NodeProto &node) const;
  Data expand(const FunctionProto &function, const NodeProto &caller, const Data &arguments);
  Data convertSubgraph(const GraphProto &graph, const Data &arguments);
  template <typename Nodes>
  void convertNested(const Nodes &nodes);

  Shared &shared;
  Opsets opsets;
  /// The scope around a subgraph. A function body has none, and sees no globals.
  Scope *parent = nullptr;
  bool isInFunction = false;
  std::map<std::string, const ::onnx::AttributeProto *> callerAttributes;
  std::map<std::string, Datum> values;
  /// For optional outputs that have no value, the operator that should have given it.
  std::map<std::string, std::string> unavailable;
};

} // namespace nncc::onnx
