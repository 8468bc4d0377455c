#include "compiler/import/Recurrent.h"
#include "compiler/import/Tensors.h"
#include "compiler/mxnet/Operators.h"

#include <numeric>

namespace nncc::mxnet {

using nn::sizeAlong;

/// One for each direction of each layer, with their share of the operator's flat vector: all the
/// weights come first, and then all the biases.
static std::vector<compose::RecurrentLayer> readLayers(Node &node, Builder &b, int64_t directions,
                                                       int64_t size) {
  using enum Function;
  std::string mode = node.choice("mode", {"lstm", "gru", "rnn_tanh", "rnn_relu"});
  auto activation = [&b](Function function) {
    return [&b, function](Value x) { return b.map(function, x); };
  };
  compose::RecurrentLayer shared{mode == "lstm"  ? "ifco"
                                 : mode == "gru" ? "rzh"
                                                 : "h",
                                 {activation(mode == "rnn_relu"   ? Relu
                                             : mode == "rnn_tanh" ? Tanh
                                                                  : Sigmoid),
                                  activation(Tanh), activation(Tanh)},
                                 {},
                                 {},
                                 {},
                                 {}};
  int64_t count = node.integer("num_layers") * directions, rows = shared.gates.size() * size;
  require(count > 0 && count < 1 << 10 && size > 0 && size < 1 << 20,
          "num_layers or state_size is out of range");

  Shape sizes;
  for (int64_t layer = 0; layer < count; ++layer)
    sizes.insert(sizes.end(),
                 {rows * (layer < directions ? sizeAlong(node.input(), 2) : directions * size),
                  rows * size});
  sizes.resize(4 * count, rows);
  Value all =
      node.weight(1, {std::accumulate(sizes.begin(), sizes.end(), int64_t{0})}, WeightRole::Shift);
  SmallVector<Value> parts = compose::split(b, all, 0, sizes);

  std::vector layers(count, shared);
  for (auto [index, layer] : llvm::enumerate(layers)) {
    layer.inputWeight = compose::reshapeInferring(b, parts[2 * index], {rows, -1});
    layer.stateWeight = b.reshape(parts[2 * index + 1], {rows, size});
    layer.inputBias = parts[2 * (count + index)];
    layer.stateBias = parts[2 * (count + index) + 1];
    layer.isReversed = index % directions == 1;
  }
  return layers;
}

static Results recurrent(Node &node, Builder &b) {
  node.ignore({"p", "lstm_state_clip_nan"});
  for (const char *name : {"projection_size", "lstm_state_clip_min", "lstm_state_clip_max"})
    require(!node.has(name), "{} is not supported", name);
  int64_t directions = node.boolean("bidirectional") ? 2 : 1, size = node.integer("state_size");
  Value sequence = node.input();
  std::vector<compose::RecurrentLayer> layers = readLayers(node, b, directions, size);

  bool hasCell = layers[0].gates.size() == 4;
  Shape stateShape = {std::ssize(layers), sizeAlong(sequence, 1), size};
  auto initial = [&](size_t input, size_t layer) {
    Value all = b.broadcast(node.anyWeight(input, stateShape, WeightRole::State), stateShape);
    return compose::squeeze(b, b.slice(all, 0, layer, 1), {0});
  };
  Value lengths = node.boolean("use_sequence_length")
                      ? node.weight(3 + hasCell, {stateShape[1]}, WeightRole::State)
                      : nullptr;

  SmallVector<Value> hiddens, cells, sides;
  for (auto [index, layer] : llvm::enumerate(layers)) {
    compose::RecurrentState state{initial(2, index), hasCell ? initial(3, index) : nullptr};
    sides.push_back(compose::recur(node.network, layer, sequence, lengths, state));
    hiddens.push_back(state.hidden);
    cells.push_back(state.cell);
    if (std::ssize(sides) < directions)
      continue;
    sequence = b.concat(std::exchange(sides, {}), 2);
    if (node.mode.trains && index + 1 < layers.size())
      sequence = training::dropout(b, sequence, node.real("p", 0));
  }
  Results results = sequence;
  if (node.boolean("state_outputs")) {
    results.push_back(compose::stack(b, hiddens, 0));
    if (hasCell)
      results.push_back(compose::stack(b, cells, 0));
  }
  return results;
}

void addRecurrentOperator(OperatorTable &table) {
  table.add("RNN _npx_rnn", recurrent).outputNames = {"output", "state_output", "statecell_output"};
}

} // namespace nncc::mxnet
