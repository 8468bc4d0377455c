#pragma once

#include <onnx/onnx_pb.h>

/// Where the user wants a graph to start and to end. Failures throw `Error`.
namespace nncc::onnx {

/// The tensors that the user means by a tensor's or a node's name, or by a pattern of outputs.
std::vector<std::string> findOutputs(const ::onnx::GraphProto &graph, const std::string &name);

/// Makes an input of each of these tensors or nodes' results, under the name that is given for it,
/// and with the type and shape that can be inferred.
void cutAtInputs(::onnx::ModelProto &model, const std::vector<std::string> &names);

} // namespace nncc::onnx
