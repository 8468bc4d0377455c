#pragma once

#include <onnx/onnx_pb.h>

#include <set>

/// What holds of a graph before any of it is converted.
namespace nncc::onnx {

using Names = std::set<std::string>;

/// The names that a node or its subgraphs read.
void addReads(const ::onnx::NodeProto &node, Names &names);

/// Puts each node after those whose outputs it reads, as some converters fail to. Nodes that are in
/// order stay so.
void sortNodes(::onnx::GraphProto &graph);

} // namespace nncc::onnx
