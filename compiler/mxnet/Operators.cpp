#include "compiler/mxnet/Operators.h"

#include "llvm/ADT/StringExtras.h"

namespace nncc::mxnet {

SmallVector<Value> Node::inputs() {
  ignore({"num_args"});
  require(inputCount() > 0, "the node has no inputs");
  return llvm::map_to_vector(llvm::seq(inputCount()), [&](size_t index) { return input(index); });
}

Value Node::scalarAsVector(Builder &b, Value result) const {
  return rankOf(result) > 0 || isNumpy() ? result : b.reshape(result, {1});
}

Value Node::weight(size_t index, const Shape &shape, WeightRole role) {
  Value value = anyWeight(index, shape, role);
  require(shapeOf(value) == shape,
          "the weight '{}' has shape {}, but the node needs {}; check --shape, and that the "
          "weights belong to this model",
          inputName(index), formatShape(shapeOf(value)), formatShape(shape));
  return value;
}

const OperatorTable &OperatorTable::get() {
  static const OperatorTable table = [] {
    OperatorTable all;
    addDetectionOperators(all);
    addElementwiseOperators(all);
    addFusedOperators(all);
    addIndexOperators(all);
    addLayerOperators(all);
    addLossOperators(all);
    addQuantizedOperators(all);
    addRecurrentOperator(all);
    addReductionOperators(all);
    addShapeOperators(all);
    addVisionOperators(all);
    return all;
  }();
  return table;
}

Operator &OperatorTable::add(StringRef names, Operator op) {
  auto shared = std::make_shared<Operator>(std::move(op));
  spellings.emplace_back();
  for (StringRef name : llvm::split(names, ' ')) {
    spellings.back().push_back(name.str());
    byName[name.str()] = shared;
  }
  return *shared;
}

const Operator *OperatorTable::find(const std::string &name) const {
  auto found = byName.find(name);
  return found == byName.end() ? nullptr : found->second.get();
}

} // namespace nncc::mxnet
