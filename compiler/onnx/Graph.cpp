#include "compiler/onnx/Graph.h"

#include <map>
#include <utility>

namespace nncc::onnx {

using ::onnx::NodeProto;

void addReads(const NodeProto &node, Names &names) {
  names.insert(node.input().begin(), node.input().end());
  for (const auto &attribute : node.attribute()) {
    for (const NodeProto &inner : attribute.g().node())
      addReads(inner, names);
    for (const auto &output : attribute.g().output())
      names.insert(output.name());
  }
}

void sortNodes(::onnx::GraphProto &graph) {
  std::map<std::string, int> producers;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string &name : graph.node(index).output())
      producers.emplace(name, index);
    for (auto &attribute : *graph.mutable_node(index)->mutable_attribute())
      if (attribute.has_g())
        sortNodes(*attribute.mutable_g());
  }
  producers.erase("");

  // A cycle is left for the converter, which reports the name that is missing.
  enum State : uint8_t { Unseen, Waiting, Placed };
  std::vector<State> states(graph.node_size());
  google::protobuf::RepeatedPtrField<NodeProto> sorted;
  for (int first = 0; first < graph.node_size(); ++first)
    for (std::vector<int> pending = {first}; !pending.empty();) {
      const int index = pending.back();
      if (states[index] != Unseen) {
        pending.pop_back();
        if (std::exchange(states[index], Placed) == Waiting)
          sorted.Add()->Swap(graph.mutable_node(index));
        continue;
      }
      states[index] = Waiting;
      Names reads;
      addReads(graph.node(index), reads);
      for (const std::string &name : reads)
        if (producers.contains(name) && states[producers[name]] == Unseen)
          pending.push_back(producers[name]);
    }
  graph.mutable_node()->Swap(&sorted);
}

} // namespace nncc::onnx
