#pragma once

#include "compiler/import/Importer.h"
#include "compiler/import/RandomWeights.h"
#include "compiler/mxnet/Symbol.h"

namespace nncc::mxnet {

using nn::Builder;

/// What a converter sees of the operator that it converts.
class Node : public Attributes {
public:
  Node(const Symbol &symbol, const SymbolNode &source, Network &network)
      : Attributes(source.attributes), symbol(symbol), source(source), network(network),
        mode(network.mode) {}
  virtual ~Node() = default;

  size_t inputCount() const { return source.inputs.size(); }
  virtual Value input(size_t index = 0) = 0;
  /// An input whose shape is `usualShape` unless the model says otherwise.
  virtual Value anyWeight(size_t index, const Shape &usualShape, WeightRole role) = 0;
  /// An input whose shape follows from the others. Throws if it has another.
  Value weight(size_t index, const Shape &shape, WeightRole role);
  virtual std::string inputName(size_t index) const {
    return symbol.nodes[source.inputs[index].node].name;
  }
  /// All of them, for an operator that takes any number.
  SmallVector<Value> inputs();

  /// Whether the operator or the graph follows NumPy's rules.
  bool isNumpy() const { return symbol.hasNumpyShapes || source.op.starts_with("_np"); }
  /// Classic MXNet has no scalars: it gives a vector of one element instead.
  Value scalarAsVector(Builder &b, Value result) const;

  const Symbol &symbol;
  const SymbolNode &source;
  Network &network;
  /// Whether a pooling that does not say how it rounds is to round up, as MXNet's once did.
  bool poolingRoundsUp = false;
  Mode mode;
};

struct Operator {
  std::function<Results(Node &, Builder &)> convert;
  /// Inference reads no more inputs than this. The rest are labels.
  size_t usedInputs = -1;
  /// What `list_outputs` adds to the node's name for each output: by default "output", numbered if
  /// there are several or if `numbersOutputs`.
  std::vector<std::string> outputNames = {};
  bool numbersOutputs = false;
};

class OperatorTable {
public:
  static const OperatorTable &get();

  /// `names` are the primary name and its aliases, separated by spaces.
  template <typename Converter>
  Operator &add(StringRef names, Converter converter) {
    return add(names, Operator{converter});
  }
  Operator &add(StringRef names, Operator op);

  const Operator *find(const std::string &name) const;

  /// Each operator's names, the primary one first.
  std::vector<SmallVector<std::string>> spellings;

private:
  std::map<std::string, std::shared_ptr<Operator>> byName;
};

void addDetectionOperators(OperatorTable &table);
void addElementwiseOperators(OperatorTable &table);
void addFusedOperators(OperatorTable &table);
void addIndexOperators(OperatorTable &table);
void addLayerOperators(OperatorTable &table);
void addLossOperators(OperatorTable &table);
void addQuantizedOperators(OperatorTable &table);
void addRecurrentOperator(OperatorTable &table);
void addReductionOperators(OperatorTable &table);
void addShapeOperators(OperatorTable &table);
void addVisionOperators(OperatorTable &table);

} // namespace nncc::mxnet
