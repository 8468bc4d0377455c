#include "compiler/onnx/ExportWarnings.h"

#include "compiler/onnx/Graph.h"
#include "dialects/Bridge.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringSet.h"

namespace nncc::onnx {

using ::onnx::GraphProto;

/// The exporters leave traces of the batch norms that they fold into the layers before them.
static std::string describeFolding(const GraphProto &graph) {
  auto anyWeight = [&](auto predicate) {
    return llvm::any_of(graph.initializer(),
                        [&](const auto &weight) { return predicate(weight.name()); });
  };
  bool hasLostStatistics = !anyWeight([](StringRef name) {
    return name.ends_with("running_mean");
  }) && llvm::any_of(graph.metadata_props(), [](const auto &entry) {
    return StringRef(entry.value()).contains("running_mean");
  });
  if (hasLostStatistics || anyWeight([](StringRef name) {
        return name.starts_with("onnx::Conv_") || name.ends_with("weight_bias");
      }))
    return "the export has folded batch norm into other layers, so this is another network than "
           "the original";
  if (anyWeight([](StringRef name) { return name.starts_with("onnx::"); }))
    return "the export has rearranged and renamed some weights";
  return "";
}

/// Of weights with equal values, the older exporter keeps one, and gives it the others' names.
static std::string describeMerging(const GraphProto &graph) {
  llvm::StringSet<> weights;
  for (const auto &weight : graph.initializer())
    weights.insert(weight.name());
  for (const auto &node : graph.node())
    if (node.op_type() == "Identity" && node.input_size() == 1 && node.output_size() == 1 &&
        weights.contains(node.input(0)))
      return text("the export has merged weights that were equal, such as '{}' and '{}', so they "
                  "will train as one",
                  node.input(0), node.output(0));
  return "";
}

void warnOfLosses(mlir::MLIRContext &context, const ::onnx::ModelProto &model) {
  if (llvm::any_of(model.opset_import(), [](const auto &set) { return set.domain() == "nncc"; }))
    return;
  const Location nowhere = mlir::UnknownLoc::get(&context);
  for (const std::string &loss : {describeFolding(model.graph()), describeMerging(model.graph())})
    if (!loss.empty())
      mlir::emitWarning(nowhere, text("{}; {}", loss, exportAdvice));
  if (model.producer_name() == "pytorch")
    mlir::emitRemark(nowhere,
                     "ONNX does not tell buffers and frozen parameters from weights, and loses "
                     "detach, padding_idx and attention's dropout; if the module has any, choose "
                     "the weights with --train-only, or use nncc.torch.Trainer");
}

} // namespace nncc::onnx
