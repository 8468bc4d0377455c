// The layers that MXNet's oneDNN backend fuses. Each keeps its original float chain as a subgraph.

#include "compiler/mxnet/Quantized.h"

namespace nncc::mxnet {

using enum Function;

/// MXNet folds a batch norm into the weight before it rounds that. Returns the layer's new result.
static Value foldBatchNorm(Builder &b, nn::BatchNormOp norm) {
  auto layer = norm.getInput().getDefiningOp<nn::LinearOp>();
  require(layer && std::cmp_equal(norm.getAxis(), layer.getChannelAxis()),
          "its batch norm is not on the layer's channels");
  Value factor = b.div(norm.getScale(),
                       b.map(Sqrt, b.add(norm.getVariance(), norm.getEpsilon().convertToFloat())));
  Value weight = b.mul(layer.getWeight(), b.alongAxis(factor, 0, rankOf(layer.getWeight())));
  Value bias = b.add(norm.getBias(), b.mul(factor, b.sub(layer.getBias(), norm.getMean())));
  Operation *folded = b.ops.clone(*layer);
  folded->setOperands({layer.getInput(), weight, bias});
  return folded->getResult(0);
}

/// Whether the chain's last operator cannot give a negative value.
static bool endsNonNegative(const SymbolNode &last) {
  Attributes attributes(last.attributes);
  if (last.op == "Activation")
    return llvm::is_contained({"relu", "sigmoid", "softrelu"}, attributes.string("act_type"));
  if (last.op == "clip")
    return attributes.real("a_min") == 0;
  return llvm::is_contained({"relu", "sigmoid", "square", "sqrt", "exp", "abs"}, last.op);
}

static size_t countOperands(const Symbol &chain) {
  return llvm::count_if(chain.nodes, std::mem_fn(&SymbolNode::isVariable));
}

/// Converts the chain. Its variables are the node's inputs, in the order in which it reads them.
static Value convertChain(Node &node, Builder &b, const Symbol &chain, bool isQuantized,
                          bool perChannel) {
  bool sumsOwnInput = node.boolean("dedup_sum");
  size_t operands = countOperands(chain), next = 0;
  std::map<size_t, std::variant<Value, size_t>> known;
  Value result;
  for (auto [index, inner] : llvm::enumerate(chain.nodes)) {
    if (inner.isVariable())
      continue;
    FloatView view(node, b, inner, operands);
    for (Edge edge : inner.inputs) {
      bool isSum = result && inner.op != "BatchNorm";
      if (!known.contains(edge.node))
        known[edge.node] = isSum && sumsOwnInput ? 0 : next++;
      view.bindings.push_back(known[edge.node]);
    }
    bool isFirst = !result;
    result = view.convertAs(inner.op);
    if (auto norm = result.getDefiningOp<nn::BatchNormOp>(); norm && isQuantized)
      result = roundLayerWeight(b, foldBatchNorm(b, norm), perChannel);
    else if (isFirst && isQuantized &&
             !llvm::is_contained(llvm::map_range(chain.nodes, std::mem_fn(&SymbolNode::op)),
                                 "BatchNorm"))
      result = roundLayerWeight(b, result, perChannel);
    known[index] = result;
  }
  require(static_cast<bool>(result), "its subgraph is empty");
  return result;
}

static Results fusedLayer(Node &node, Builder &b, bool isConvolution) {
  require(node.source.subgraphs.size() == 1 && !node.source.subgraphs[0].heads.empty(),
          "expected one subgraph");
  const Symbol &chain = node.source.subgraphs[0];
  // These only repeat what the subgraph says.
  node.ignore({"with_bn", "with_act", "with_relu", "with_sum", "with_postsum_act",
               "with_postsum_relu", "with_eltwise", "first_quantization_pass"});
  bool isQuantized = node.boolean("quantized"),
       asksPerChannel = node.boolean("channel_wise_quantize");
  bool givesFloats = node.boolean("enable_float_output");
  if (node.has("enabled_float_output"))
    givesFloats = node.type("enabled_float_output") == ElementType::F32;
  std::optional<QuantizedRange> range =
      QuantizedRange::calibrated(node, b, endsNonNegative(chain.nodes[chain.heads[0].node]));

  Value result = convertChain(node, b, chain, isQuantized,
                              isConvolution ? range || givesFloats : asksPerChannel);
  if (!isQuantized || givesFloats)
    return result;
  if (range)
    return roundTo(b, result, *range);
  return asInt32(b, result, FloatView(node, b, node.source, countOperands(chain)).input());
}

void addFusedOperators(OperatorTable &table) {
  table
      .add("_sg_mkldnn_conv _sg_onednn_conv",
           [](Node &node, Builder &b) { return fusedLayer(node, b, true); })
      .outputNames = {"output", "output_min", "output_max"};
  table
      .add("_sg_mkldnn_fully_connected _sg_onednn_fully_connected",
           [](Node &node, Builder &b) { return fusedLayer(node, b, false); })
      .outputNames = {"output", "min_output", "max_output"};
}

} // namespace nncc::mxnet
