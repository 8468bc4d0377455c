#include "compiler/import/Recurrent.h"

#include "compiler/import/Tensors.h"

namespace nncc::compose {
namespace {

/// The arithmetic of one step.
class Cell {
public:
  Cell(Builder &b, const RecurrentLayer &layer)
      : b(b), layer(layer), size(nn::sizeAlong(layer.stateWeight, 1)) {
    // Made once, so that the steps share them.
    bias = layer.stateBias ? layer.stateBias : b.full({nn::sizeAlong(layer.stateWeight, 0)}, 0);
    if (layer.gates.size() == 3 && !layer.resetsAfterWeight) {
      candidateWeight = gate(layer.stateWeight, 'h', 0);
      candidateBias = gate(bias, 'h', 0);
    }
  }

  RecurrentState advance(Value fromInput, const RecurrentState &state) const {
    Value fromState = b.dense(state.hidden, layer.stateWeight, bias);
    if (layer.gates.size() == 3)
      return {gru(fromInput, fromState, state.hidden), nullptr};
    Value sums = b.add(fromInput, fromState);
    return layer.gates.size() == 4 ? lstm(sums, state.cell)
                                   : RecurrentState{layer.activations[0](sums), nullptr};
  }

private:
  Value gate(Value all, char name, int64_t axis = 1) const {
    return b.slice(all, axis, layer.gates.find(name) * size, size);
  }

  Value gru(Value fromInput, Value fromState, Value hidden) const {
    auto open = [&](char name) {
      return layer.activations[0](b.add(gate(fromInput, name), gate(fromState, name)));
    };
    Value update = open('z'), reset = open('r');
    Value recalled = layer.resetsAfterWeight
                         ? b.mul(reset, gate(fromState, 'h'))
                         : b.dense(b.mul(reset, hidden), candidateWeight, candidateBias);
    Value candidate = layer.activations[1](b.add(gate(fromInput, 'h'), recalled));
    return b.add(b.mul(b.sub(1, update), candidate), b.mul(update, hidden));
  }

  RecurrentState lstm(Value sums, Value cell) const {
    auto open = [&](char name) {
      Value sum = gate(sums, name);
      if (!layer.peepholes.empty())
        sum = b.add(sum, b.mul(layer.peepholes[StringRef("iof").find(name)], cell));
      return layer.activations[0](sum);
    };
    Value kept = b.mul(open('f'), cell), input = open('i');
    cell = b.add(kept, b.mul(input, layer.activations[1](gate(sums, 'c'))));
    Value output = open('o');
    return {b.mul(output, layer.activations[2](cell)), cell};
  }

  Builder &b;
  const RecurrentLayer &layer;
  int64_t size;
  Value bias, candidateWeight, candidateBias;
};

} // namespace

Value unroll(Builder &b, const RecurrentLayer &layer, Value input, Value lengths,
             RecurrentState &state) {
  require(rankOf(input) == 3 && nn::sizeAlong(input, 0) > 0,
          "expected steps x batch x features, got {}", formatShape(shapeOf(input)));
  // The input's share of every step is one large product.
  Value projected = b.dense(input, layer.inputWeight, layer.inputBias);
  Cell cell(b, layer);
  SmallVector<Value> results(nn::sizeAlong(input, 0));
  for (size_t i = 0; i < results.size(); ++i) {
    size_t step = layer.isReversed ? results.size() - 1 - i : i;
    RecurrentState next = cell.advance(squeeze(b, b.slice(projected, 0, step, 1), {0}), state);
    results[step] = next.hidden;
    if (lengths) {
      Value isActive =
          b.map(Function::Less, {static_cast<double>(step), b.alongAxis(lengths, 0, 2)});
      results[step] = b.select(isActive, next.hidden, 0);
      next = {b.select(isActive, next.hidden, state.hidden),
              next.cell ? b.select(isActive, next.cell, state.cell) : nullptr};
    }
    state = next;
  }
  return stack(b, results, 0);
}

} // namespace nncc::compose
