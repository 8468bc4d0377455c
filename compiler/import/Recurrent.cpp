#include "compiler/import/Recurrent.h"

#include "compiler/import/Control.h"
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

/// Training and a smaller batch of fixed size work only on steps that are written out.
bool shouldUnroll(Network &network, const Size &steps, const Size &batch) {
  constexpr int64_t fewSteps = 32;
  return steps.isFixed() && (steps.fixed() <= fewSteps || network.mode.hasVariables ||
                             (batch.isFixed() && batch != 1 && network.isBatch(batch)));
}

} // namespace

Value recur(Network &network, const RecurrentLayer &layer, Value input, Value lengths,
            RecurrentState &state) {
  Builder &b = network.builder;
  require(rankOf(input) == 3 && nn::extentAlong(input, 0) != 0,
          "expected steps x batch x features, got {}", sizesOf(input).str());
  const Size steps = nn::extentAlong(input, 0), batch = nn::extentAlong(input, 1);
  // The input's share of every step is one large product.
  Value projected = b.dense(input, layer.inputWeight, layer.inputBias);
  const Cell cell(b, layer);
  auto advance = [&](const Size &number, RecurrentState &current) {
    const Size step = layer.isReversed ? steps - 1 - number : number;
    RecurrentState next = cell.advance(item(b, projected, 0, step), current);
    Value result = next.hidden;
    if (lengths) {
      Value isActive = b.map(Function::Less, {step, b.alongAxis(lengths, 0, 2)});
      result = b.select(isActive, next.hidden, 0);
      next = {b.select(isActive, next.hidden, current.hidden),
              next.cell ? b.select(isActive, next.cell, current.cell) : nullptr};
    }
    current = next;
    return result;
  };

  if (shouldUnroll(network, steps, batch)) {
    SmallVector<Value> results;
    for (int64_t number = 0; number < steps.fixed(); ++number)
      results.push_back(advance(number, state));
    if (layer.isReversed)
      std::ranges::reverse(results);
    return stack(b, results, 0);
  }

  auto listOf = [&](const RecurrentState &parts) {
    SmallVector<Value> list = {parts.hidden};
    if (parts.cell)
      list.push_back(parts.cell);
    return list;
  };
  auto stateOf = [&](ValueRange list) {
    return RecurrentState{list[0], state.cell ? list[1] : nullptr};
  };
  auto body = [&](const Size &number, ValueRange carried) {
    RecurrentState current = stateOf(carried);
    Value result = advance(number, current);
    return Trip{listOf(current), {result}};
  };
  SmallVector<Value> initial = listOf(state);
  for (Value &part : initial)
    part = b.cut(part, 0, b.agree(nn::extentAlong(part, 0), batch));
  const SmallVector<Value> results = loop(b, network.sizes, {steps, 1, initial, body});
  state = stateOf(results);
  return layer.isReversed ? reverse(b, results.back(), 0) : results.back();
}

} // namespace nncc::compose
