#pragma once

#include "compiler/import/Importer.h"

namespace nncc::compose {

/// One direction of one recurrent layer. Members that may be null say so.
struct RecurrentLayer {
  using Activation = std::function<Value(Value)>;
  /// The order of the gates in the weights' rows, which also says what the cell is: "h" for a plain
  /// one, a permutation of "rzh" for a GRU, and one of "ifoc" for an LSTM.
  StringRef gates;
  /// For the gates, the new state, and an LSTM's output. A plain cell uses only the first.
  SmallVector<Activation> activations;
  Value inputWeight, stateWeight;
  /// May be null.
  Value inputBias, stateBias;
  /// An LSTM's weights from its cell to its input, output and forget gates. May be empty.
  SmallVector<Value> peepholes = {};
  /// Whether a GRU's reset gate applies after the state's weight, as in PyTorch and MXNet.
  bool resetsAfterWeight = true;
  bool isReversed = false;
};

/// Each is batch x size. Only an LSTM has a cell.
struct RecurrentState {
  Value hidden, cell;
};

/// Runs `layer` over steps x batch x features, advancing `state`. Returns each step's hidden
/// state. `lengths` may be null; past an item's length its state stays and its results are zeros.
Value recur(Network &network, const RecurrentLayer &layer, Value input, Value lengths,
            RecurrentState &state);

} // namespace nncc::compose
