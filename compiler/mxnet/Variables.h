#pragma once

#include "compiler/import/Importer.h"
#include "compiler/import/RandomWeights.h"
#include "compiler/mxnet/Params.h"
#include "compiler/mxnet/Symbol.h"

namespace nncc::mxnet {

/// Gives each variable of a symbol its value. Nothing in the file says which are inputs and which
/// are weights, so that follows from the options, the weights file and the variable's use.
class Variables {
public:
  /// Throws if the options name a variable that the symbol lacks.
  Variables(const Symbol &symbol, const Params &params, const std::string &paramsPath,
            const ImportOptions &options, const InputShapes &shapes, Network &network);

  /// For a use that says nothing about the variable.
  Value get(size_t node);
  /// For a use as a weight that should have `shape`.
  Value getWeight(size_t node, const Shape &shape, WeightRole role);

private:
  Value findGiven(size_t node);
  Value addInput(size_t node, const Sizes &shape);
  Value addWeight(size_t node, const Array &array);
  std::optional<Shape> declaredShape(size_t node) const;
  void requireRandomWeights(const std::string &name) const;

  const Symbol &symbol;
  const Params &params;
  const std::string &paramsPath;
  const ImportOptions &options;
  const InputShapes &shapes;
  Network &network;
  /// Of the first input whose first size varies.
  std::optional<SizeRange> firstRange;
  /// MXNet binds by name, so variables that share one are one.
  std::map<std::string, Value> values;
};

} // namespace nncc::mxnet
