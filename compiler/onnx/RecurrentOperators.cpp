#include "compiler/import/Choice.h"
#include "compiler/import/Recurrent.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

using enum Function;
using nn::sizeAlong;
using Activation = compose::RecurrentLayer::Activation;

/// The node's activations for all directions, in order.
static SmallVector<Activation> readActivations(Node &node, Builder &b,
                                               const std::vector<std::string> &defaults) {
  std::vector<float> alphas = node.reals("activation_alpha"), betas = node.reals("activation_beta");
  auto next = [](std::vector<float> &values, float fallback) {
    if (values.empty())
      return fallback;
    float first = values.front();
    values.erase(values.begin());
    return first;
  };
  std::vector<std::string> names = node.has("activations") ? node.strings("activations") : defaults;
  require(names.size() >= defaults.size(), "expected {} activations, got {}", defaults.size(),
          names.size());

  SmallVector<Activation> activations;
  for (const std::string &spelled : names) {
    std::string name =
        requireChoice("activations", StringRef(spelled).lower(),
                      {"sigmoid", "tanh", "relu", "softplus", "leakyrelu", "elu", "hardsigmoid"});
    Function function = name == "leakyrelu"     ? LeakyRelu
                        : name == "hardsigmoid" ? HardSigmoid
                                                : *findFunction(name);
    SmallVector<Builder::Operand> parameters;
    if (arityOf(function) > 1)
      parameters.push_back(next(alphas, function == Elu ? 1 : function == LeakyRelu ? 0.01 : 0.2));
    if (arityOf(function) > 2)
      parameters.push_back(next(betas, 0.5));
    activations.push_back([&b, function, parameters](Value x) {
      SmallVector<Builder::Operand> operands = {x};
      operands.append(parameters);
      return b.map(function, operands);
    });
  }
  return activations;
}

static Data recurrent(Node &node, Builder &b, StringRef gates, std::vector<std::string> defaults) {
  std::string direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  int64_t directions = direction == "bidirectional" ? 2 : 1, perDirection = defaults.size();
  bool isBatchFirst = node.flag("layout"), isLstm = gates.size() == 4;
  require(!node.flag("input_forget"), "input_forget is not supported");
  if (directions == 2)
    llvm::append_range(defaults, std::vector(defaults));
  SmallVector<Activation> activations = readActivations(node, b, defaults);
  if (node.has("clip"))
    // An LSTM's third activation reads the cell, which is not clipped.
    for (auto [index, activation] : llvm::enumerate(activations))
      if (index % perDirection != 2)
        activation = [&b, inner = activation, bound = node.real("clip")](Value x) {
          return inner(b.map(Clip, {x, -bound, bound}));
        };

  auto timeFirst = [&](Value x) { return compose::swapAxes(b, x, 0, isBatchFirst); };
  Value input = timeFirst(node.input(0));
  int64_t size = sizeAlong(node.input(2), -1), rows = gates.size() * size;
  require(node.integer("hidden_size", size) == size, "hidden_size differs from the weights', {}",
          size);

  SmallVector<Value> sequences, hiddens, cells;
  for (int64_t side = 0; side < directions; ++side) {
    auto own = [&](Value all) { return compose::squeeze(b, b.slice(all, 0, side, 1), {0}); };
    auto initial = [&](size_t index) {
      return node.optionalInput(index) ? own(timeFirst(node.input(index)))
                                       : b.full({nn::extentAlong(input, 1), size}, 0);
    };
    compose::RecurrentLayer layer{
        gates,
        llvm::to_vector(ArrayRef(activations).slice(side * perDirection, perDirection)),
        own(node.input(1)),
        own(node.input(2)),
        {},
        {}};
    if (Value biases = node.optionalInput(3)) {
      SmallVector<Value> halves = compose::split(b, own(biases), 0, {rows, rows});
      std::tie(layer.inputBias, layer.stateBias) = std::pair(halves[0], halves[1]);
    }
    if (Value peepholes = node.optionalInput(7))
      layer.peepholes = compose::split(b, own(peepholes), 0, {size, size, size});
    layer.resetsAfterWeight = node.flag("linear_before_reset");
    layer.isReversed = side == 1 || direction == "reverse";

    compose::RecurrentState state{initial(5), isLstm ? initial(6) : nullptr};
    sequences.push_back(compose::recur(node.network, layer, input, node.optionalInput(4), state));
    hiddens.push_back(state.hidden);
    cells.push_back(state.cell);
  }
  Value all = compose::stack(b, sequences, 1);
  return SmallVector{isBatchFirst ? b.transpose(all, {2, 0, 1, 3}) : all,
                     timeFirst(compose::stack(b, hiddens, 0)),
                     isLstm ? timeFirst(compose::stack(b, cells, 0)) : Value()};
}

void addRecurrentOperators(OperatorTable &table) {
  table.add("RNN", [](Node &node, Builder &b) { return recurrent(node, b, "h", {"Tanh"}); });
  table.add("GRU",
            [](Node &node, Builder &b) { return recurrent(node, b, "zrh", {"Sigmoid", "Tanh"}); });
  table.add(
      "LSTM",
      [](Node &node, Builder &b) {
        return recurrent(node, b, "iofc", {"Sigmoid", "Tanh", "Tanh"});
      },
      "Without input_forget");
}

} // namespace nncc::onnx
