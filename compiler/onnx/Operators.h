#pragma once

#include "compiler/import/Importer.h"

namespace nncc::onnx {

using nn::Builder;

/// What a name in a graph stands for: a tensor or a sequence.
struct Datum {
  Datum(Value tensor = nullptr) : tensor(tensor) {}
  static Datum sequenceOf(SmallVector<Value> items) {
    Datum datum;
    datum.sequence = std::move(items);
    return datum;
  }

  static Datum storedAs(StoredType type, Value tensor) {
    Datum datum(tensor);
    if (type.computedAs() == ElementType::F32 || type.isInt4())
      datum.declaredType = type;
    return datum;
  }

  Value tensor;
  std::optional<SmallVector<Value>> sequence;
  /// Of a sequence that a loop has added to: its first items, along a new first axis. Those in
  /// `sequence` follow them.
  Value stackedItems;
  /// Of a sequence within such a loop, which has only this trip's items.
  bool hasHiddenItems = false;
  /// Of floats and of 4-bit integers: the type that the model gives them, though they are computed
  /// as float32 and as bytes.
  std::optional<StoredType> declaredType;
  /// Of floats that were quantized in training: what gets the gradient when they are floats again.
  Value surrogate;
};

/// Tensors that hold all items of a sequence along their first axes.
SmallVector<Value> stackedPartsOf(Builder &b, const Datum &sequence);

/// The outputs of one node.
struct Data : std::vector<Datum> {
  Data() = default;
  Data(Datum datum) : std::vector<Datum>{std::move(datum)} {}
  Data(Value tensor) : Data(Datum(tensor)) {}
  Data(std::initializer_list<Value> tensors) : std::vector<Datum>(tensors.begin(), tensors.end()) {}
  Data(const SmallVector<Value> &tensors) : std::vector<Datum>(tensors.begin(), tensors.end()) {}
};

/// What a converter sees of the node that it converts. Reads of attributes are noted, so that one
/// that no converter understood is never passed over in silence.
class Node {
public:
  /// An attribute's value, in whichever fields suit it.
  struct Attribute {
    Shape integers;
    std::vector<float> floats;
    std::vector<std::string> strings;
    std::function<Array()> tensor;
    /// Converts a subgraph with the given arguments, in the node's scope.
    std::function<Data(const Data &)> graph;
    bool wasRead = false;
  };
  template <typename T>
  using Fallback = std::optional<std::type_identity_t<T>>;

  /// Throws if it is absent or is not a tensor.
  Value input(size_t index = 0) const;
  /// Null if it is absent.
  Value optionalInput(size_t index) const;
  SmallVector<Value> inputs() const;
  const Datum &sequence(size_t index = 0) const;
  /// The value of an input that decides a shape. Throws, with the remedy, if it is not constant.
  Array constantInput(size_t index) const;
  /// The same, for one number.
  template <typename T>
  T constantScalar(size_t index) const {
    std::vector<T> values = constantInput(index).values<T>();
    require(values.size() == 1, "input {} must have one element, got {}", index, values.size());
    return values[0];
  }
  /// A list that newer opsets take as a constant input and older ones as an attribute.
  std::optional<Shape> listFrom(size_t index, const std::string &name);
  /// The same, for one that may vary. It can have unknowns: see `SizeReader`.
  std::optional<Sizes> formulasFrom(size_t index, const std::string &name = "");
  /// With those settled. A size that depends on data is at least `least`.
  std::optional<Sizes> sizesFrom(size_t index, const std::string &name = "", int64_t least = 0);

  // These throw if the attribute has another type, or is absent and has no fallback.
  bool has(const std::string &name) { return find(name, false); }
  int64_t integer(const std::string &name, Fallback<int64_t> fallback = {});
  bool flag(const std::string &name, bool fallback = false) { return integer(name, fallback) != 0; }
  float real(const std::string &name, Fallback<float> fallback = {});
  std::string string(const std::string &name, Fallback<std::string> fallback = {});
  /// One of `allowed`, by default the first.
  std::string choice(const std::string &name, std::initializer_list<std::string_view> allowed);
  /// A type's number, as the type that it is computed in.
  ElementType type(const std::string &name, Fallback<ElementType> fallback = {});
  Array tensor(const std::string &name);
  Data convertGraph(const std::string &name, const Data &arguments);

  // Lists are empty if absent.
  Shape integers(const std::string &name);
  std::vector<float> reals(const std::string &name);
  std::vector<std::string> strings(const std::string &name);
  /// A list with `count` entries.
  Shape perAxis(const std::string &name, size_t count, int64_t fallback);

  /// Throws if the node has any input from `first` on.
  void refuseInputsFrom(size_t first) const;
  /// What another operator makes of these inputs and the node's attributes.
  Data convertAs(const std::string &name, Data inputs);

  void ignore(std::initializer_list<const char *> names);
  void requireAllRead() const;

  std::string op;
  int opset;
  /// The program that wrote the model.
  StringRef producer;
  Network &network;
  SizeReader &sizes = network.sizes;
  Mode mode = network.mode;
  Location location = network.builder.location;
  Data arguments = {};
  /// Trailing outputs that have no name are not counted.
  size_t outputCount = 0;
  std::map<std::string, Attribute> attributes = {};

private:
  const Attribute *find(const std::string &name, bool isRequired);
};

/// Computes `value` now. Throws, naming it as `role` and giving the remedy, if it is not constant.
Array requireConstant(Value value, const std::string &role);

class OperatorTable {
public:
  using Converter = std::function<Data(Node &, Builder &)>;
  static const OperatorTable &get();

  /// `limit` tells users what is not supported.
  void add(const char *name, Converter converter, const char *limit = "") {
    operators[name] = {std::move(converter), limit};
  }

  struct Entry {
    Converter convert;
    std::string limit;
  };
  std::map<std::string, Entry> operators;
};

void addAttentionOperator(OperatorTable &table);
void addBlockWeightOperators(OperatorTable &table);
void addControlOperators(OperatorTable &table);
void addDetectionOperators(OperatorTable &table);
void addElementwiseOperators(OperatorTable &table);
void addFusedAttentionOperators(OperatorTable &table);
void addFusedOperators(OperatorTable &table);
void addIndexOperators(OperatorTable &table);
void addLayerOperators(OperatorTable &table);
void addQuantizedOperators(OperatorTable &table);
void addRandomOperators(OperatorTable &table);
void addRecurrentOperators(OperatorTable &table);
void addReductionOperators(OperatorTable &table);
void addResizeOperators(OperatorTable &table);
void addSamplingOperators(OperatorTable &table);
void addSelectionOperators(OperatorTable &table);
void addSequenceOperators(OperatorTable &table);
void addShapeOperators(OperatorTable &table);
void addSignalOperators(OperatorTable &table);
void addTrainingOperators(OperatorTable &table);

} // namespace nncc::onnx
