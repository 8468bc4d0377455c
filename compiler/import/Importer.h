#pragma once

#include "compiler/import/InputShapes.h"
#include "compiler/import/NarrowFloats.h"
#include "compiler/import/SizeReader.h"
#include "compiler/import/Training.h"
#include "dialects/nn/Growth.h"
#include "passes/Passes.h"
#include "runtime/core/Checksum.h"

namespace nncc {

/// Which form of a network to import.
struct Mode {
  /// Whether the weights are marked, to become variables.
  bool hasVariables = false;
  /// Whether batch norm and dropout do what they do in training.
  bool trains = false;
  /// Whether the model's own loss operators read their labels, and start the backward pass.
  bool usesHeads = false;
};

/// An output, and the input that it becomes in the next run. Each may have one `*`.
struct Feedback {
  std::string output, input;
};

struct StateOptions {
  bool isWanted() const { return !feedbacks.empty() || context; }

  std::vector<Feedback> feedbacks;
  /// In tokens, for a decoder with Hugging Face's names.
  std::optional<int64_t> context;
  /// The most of those that it reads at a time, unless the user says.
  int64_t slice = 128;
  /// How floats are stored.
  ElementType type = ElementType::F32;
};

/// What `StateOptions::context` comes to for one model.
struct Decoding {
  std::vector<Feedback> feedbacks;
  nn::Growth growth;
  /// The input that slices cut.
  std::string tokens;
};

struct ImportOptions {
  std::string model;
  std::string params;
  /// One for each entry point.
  std::vector<InputShapes> shapes = {{}};
  Dimensions dimensions;
  SizeReader::Bounds bounds;
  /// Inputs whose values are fixed.
  std::map<std::string, Array> constants;
  /// Where to cut the graph. Without any outputs, the model's own are kept.
  std::vector<std::string> inputs, outputs;
  StateOptions state;
  bool randomWeights = false;
  /// Patterns of the only weights that are to train, if any are given.
  std::vector<std::string> trained;
  /// Of `forward`. If that trains, `evaluate` is imported too.
  Mode mode;
  /// Hears of each file before it is read, and may throw.
  std::function<void(const std::string &path)> beforeReading = [](const std::string &) {};
};

/// Reads a model of any supported format into the `nn` dialect, with a function for each entry
/// point. Throws `Error`, or returns null after emitting a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp> importModel(mlir::MLIRContext &context,
                                              const ImportOptions &options);

/// What a model says of itself, by key. See the schema.
using Metadata = std::map<std::string, std::string>;
/// Of a module that `importModel` gave.
Metadata metadataOf(mlir::ModuleOp module);

/// An ONNX file's inputs, outputs, metadata and data files, as JSON. It converts nothing.
std::string describeModel(const ImportOptions &options);

/// The values that one source operator gives.
struct Results : SmallVector<Value> {
  using SmallVector<Value>::SmallVector;
  Results(SmallVector<Value> values) : SmallVector<Value>(std::move(values)) {}
  Results(Value value) : SmallVector<Value>({value}) {}
};

/// An error whose message already names its node.
class NodeError : public Error {
public:
  NodeError(const std::string &message, bool isRefusal = false)
      : Error(message), isRefusal(isRefusal) {}
  /// Whether it began as a `Refusal`.
  bool isRefusal;
};

/// One entry point.
struct Imported {
  /// On the function: see the schema's `source_checksum`.
  static constexpr llvm::StringLiteral checksumAttribute = "nn.source_checksum";

  FuncOp function() { return cast<FuncOp>(module->getBody()->back()); }

  /// Its routines, and then itself.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::set<std::string> usedBounds;
  std::optional<Decoding> decoding = {};
};

/// The function for one entry point, while an importer fills it.
class Network {
public:
  Network(mlir::MLIRContext &context, const ImportOptions &options, Mode mode);

  /// Inputs are ordered by `position`, whatever the order in which they are added.
  Value addInput(const std::string &name, ElementType type, const Sizes &shape, size_t position);
  /// It lies in the function itself, even while a routine is being built.
  Value addWeight(const std::string &name, const Array &array,
                  const training::WeightHints &hints = {});
  void addOutput(const std::string &name, Value value);
  Imported finish();
  /// Whether `size` may be the number of samples in a batch.
  bool isBatch(const Size &size);

  Location locate(const std::string &name);
  /// Runs `convert` with the builder at the node, and puts the node's name on any error.
  void atNode(const std::string &name, const std::string &kind, llvm::function_ref<void()> convert);

private:
  mlir::OpBuilder ops;
  mlir::OwningOpRef<mlir::func::FuncOp> function;
  std::vector<size_t> inputPositions;
  std::vector<std::string> inputNames, outputNames;
  SmallVector<Value> outputs;
  /// Of the weights, if the plan keeps state.
  std::optional<Checksum> checksum;

public:
  nn::Builder builder;
  SizeReader sizes;
  const Mode mode;
};

/// A parsed source model, which can be imported at any input shapes.
class Importer {
public:
  virtual ~Importer() = default;
  virtual Imported import(mlir::MLIRContext &context, const InputShapes &shapes, Mode mode) = 0;
  virtual Metadata metadata() const { return {}; }
};

/// Collects the operators that cannot be imported, so that the user hears of all of them at once.
class UnsupportedOperators {
public:
  void add(const std::string &kind, const std::string &node) { nodes[kind].push_back(node); }
  /// Throws if there are any.
  void report() const;

private:
  std::map<std::string, std::vector<std::string>> nodes;
};

/// Throws if `shapes` or the options' constants are for anything but one of `inputs`.
void requireKnownInputs(const ImportOptions &options, const InputShapes &shapes,
                        ArrayRef<std::string> inputs);

/// The manual's page on which operators can be imported.
std::string describeOperators();
/// Names as a Markdown paragraph.
std::string formatNames(ArrayRef<std::string> names);

} // namespace nncc
