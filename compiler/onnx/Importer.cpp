#include "compiler/onnx/Importer.h"

#include "compiler/io/NumPy.h"
#include "compiler/onnx/Cutting.h"
#include "compiler/onnx/Decoder.h"
#include "compiler/onnx/ExportWarnings.h"
#include "compiler/onnx/Graph.h"
#include "compiler/onnx/InputSizes.h"
#include "compiler/onnx/Model.h"
#include "compiler/onnx/Scope.h"
#include "passes/quantize/Narrowing.h"
#include "runtime/core/MappedFile.h"

#include "llvm/ADT/StringExtras.h"

namespace nncc::onnx {
namespace {

/// A literal of one number also serves for an input that is a vector of one.
Array withDeclaredShape(const ::onnx::ValueInfoProto &input, Array given) {
  const auto &axes = input.type().tensor_type().shape().dim();
  if (given.shape.empty())
    given.shape.assign(axes.size(), 1);
  Shape declared;
  for (const auto &axis : axes)
    declared.push_back(axis.has_dim_value() || declared.size() >= given.shape.size()
                           ? axis.dim_value()
                           : given.shape[declared.size()]);
  require(!input.type().tensor_type().has_shape() || declared == given.shape,
          "--constant gives it shape {}, but the model says {}", formatShape(given.shape),
          formatShape(declared));
  return given;
}

class ModelImporter final : public Importer {
public:
  ModelImporter(StringRef contents, const ImportOptions &options)
      : options(options), model(parse(contents, options.model)), tensors(options) {
    try {
      opsets = readOpsets(model.opset_import());
    } catch (const Error &error) {
      fail("cannot read '{}': {}", options.model, error.what());
    }
    sortNodes(*model.mutable_graph());
    for (const std::string &name : options.outputs)
      llvm::append_range(outputs, findOutputs(model.graph(), name));
    if (!options.inputs.empty()) {
      cutAtInputs(model, options.inputs);
      sortNodes(*model.mutable_graph());
    }
    for (auto &initializer : *model.mutable_graph()->mutable_initializer())
      initializers[initializer.name()] = &initializer;
    if (outputs.empty())
      for (const auto &output : model.graph().output())
        outputs.push_back(output.name());
    if (options.state.context)
      decoder.emplace(model.graph(), options).adjustOutputs(outputs);
    selectNodes();
    if (!options.params.empty())
      readParams();
  }

  Imported import(mlir::MLIRContext &context, const InputShapes &shapes, Mode mode) override {
    if (mode.trains)
      warnOfLosses(context, model);
    if (!notGiven.empty())
      mlir::emitWarning(mlir::UnknownLoc::get(&context),
                        text("'{}' lacks {} of the model's weights, such as '{}'; those keep the "
                             "model's own values",
                             options.params, notGiven.size(), notGiven.front()));
    Network network(context, options, mode);
    std::map<std::string, Datum> inputs = addInputs(network, shapes);
    Scope::Shared shared{model, tensors, network, [&](const std::string &name) {
                           return inputs.contains(name) ? inputs[name] : addWeight(network, name);
                         }};
    Scope scope(shared, opsets);
    for (const NodeProto *node : nodes)
      scope.convert(*node);
    for (const std::string &name : outputs)
      network.atNode(name, "output", [&] {
        Value value = scope.lookup(name).tensor;
        require(static_cast<bool>(value), "an output must be a tensor");
        network.addOutput(name, value);
      });
    Imported imported = network.finish();
    if (decoder)
      imported.decoding = decoder->decoding;
    return imported;
  }

  Metadata metadata() const override { return readMetadata(model); }

private:
  /// Takes the weights that the user gives in place of the model's own.
  void readParams() {
    options.beforeReading(options.params);
    require(io::isNpz(MappedFile(options.params).bytes()),
            "--params: '{}' is not a .npz file, which an ONNX model needs", options.params);
    io::NpzReader archive(options.params);
    for (const std::string &name : archive.names()) {
      if (!initializers.contains(name))
        continue;
      Array array = archive.read(name);
      Shape shape(initializers[name]->dims().begin(), initializers[name]->dims().end());
      require(array.shape == shape, "--params: '{}' has shape {}, but the model's has {}", name,
              formatShape(array.shape), formatShape(shape));
      weights[name] = array.as(storedTypeOf(initializers[name]->data_type()).computedAs());
    }
    require(!weights.empty(),
            "--params: no array in '{}' has the name of one of the model's weights",
            options.params);
    for (const auto &[name, initializer] : initializers)
      if (needed.contains(name) && !weights.contains(name) && initializer->dims_size() > 0 &&
          initializer->data_type() == ::onnx::TensorProto::FLOAT)
        notGiven.push_back(name);
  }

  /// Keeps the nodes that the outputs need. Throws if any of those is not supported.
  void selectNodes() {
    needed.insert(outputs.begin(), outputs.end());
    for (const NodeProto &node : llvm::reverse(model.graph().node())) {
      if (llvm::any_of(node.output(), [&](const std::string &name) {
            return !name.empty() && needed.contains(name);
          })) {
        nodes.push_back(&node);
        addReads(node, needed);
      }
    }
    std::ranges::reverse(nodes);
    for (const std::string &name : options.inputs)
      require(needed.contains(name), "--input: no output depends on '{}'", name);
    UnsupportedOperators unsupported;
    for (const NodeProto *node : nodes)
      if (!isSupported(model, *node, opsets))
        unsupported.add(kindOf(*node), nameOf(*node));
    unsupported.report();
  }

  std::map<std::string, Datum> addInputs(Network &network, const InputShapes &shapes) const {
    std::vector<std::string> names;
    std::vector<const ::onnx::ValueInfoProto *> declared;
    for (const auto &input : model.graph().input()) {
      names.push_back(input.name());
      if (!options.constants.contains(input.name()) &&
          (options.inputs.empty() || needed.contains(input.name())))
        declared.push_back(&input);
    }
    requireKnownInputs(options, shapes, names);

    InputSizes sizes(declared, shapes, options.dimensions, network.sizes);
    if (decoder)
      decoder->settleSizes(sizes, network.sizes);
    const bool isCut = !options.inputs.empty() || !options.outputs.empty();
    std::map<std::string, Datum> inputs;
    for (const auto &input : model.graph().input()) {
      const std::string &name = input.name();
      bool isFixed = options.constants.contains(name);
      // An input with an initializer is a weight, unless the user says otherwise.
      if ((initializers.contains(name) && !isFixed && !shapes.contains(name)) ||
          (isCut && !needed.contains(name)))
        continue;
      network.atNode(name, "input", [&] {
        require(input.type().has_tensor_type(), "an input must be a tensor");
        StoredType stored = storedTypeOf(input.type().tensor_type().elem_type());
        ElementType type = computedType(network.builder.ops.getContext(), stored);
        Value value;
        if (isFixed)
          value = network.builder.constant(
              withDeclaredShape(input, options.constants.at(name)).as(type));
        else if (decoder)
          value = decoder->derive(network.builder, name, type);
        if (!value)
          value = network.addInput(name, type, sizes.sizesOf(input), inputs.size());
        inputs[name] = Datum::storedAs(stored, value);
      });
    }
    return inputs;
  }

  Datum addWeight(Network &network, const std::string &name) {
    Datum weight;
    if (initializers.contains(name))
      network.atNode(name, "weight", [&] {
        StoredType stored = storedTypeOf(initializers[name]->data_type());
        computedType(network.builder.ops.getContext(), stored);
        if (!weights.contains(name))
          weights[name] = tensors.take(*initializers[name]);
        // Exporters store literals as scalar initializers.
        const bool isScalar = weights[name].shape.empty();
        const bool isLiteral = isScalar && !llvm::is_contained(options.trained, name);
        if (isLiteral && network.mode.trains && options.trained.empty() &&
            weights[name].type == ElementType::F32)
          mlir::emitRemark(
              network.builder.ops.getUnknownLoc(),
              "weights with no axes do not train, unless --train-only names them in full");
        weight =
            Datum::storedAs(stored, network.addWeight(name, weights[name], {.isFixed = isLiteral}));
        if (stored.isConvertedFloat() && stored.bytes == 2 && !isScalar)
          weight.tensor.getDefiningOp()->setAttr(
              storedAttribute, network.builder.ops.getI64IntegerAttr(
                                   stored.kind == StoredType::BFloat ? Coding::Bf16 : Coding::F16));
      });
    return weight;
  }

  const ImportOptions &options;
  ModelProto model;
  Opsets opsets;
  TensorReader tensors;
  std::map<std::string, ::onnx::TensorProto *> initializers;
  /// The initializers read so far, which the entry points share.
  std::map<std::string, Array> weights;
  /// Those that --params leaves out.
  std::vector<std::string> notGiven;
  std::vector<std::string> outputs;
  std::optional<Decoder> decoder;
  Names needed;
  std::vector<const NodeProto *> nodes;
};

} // namespace

bool looksLikeModel(StringRef contents) {
  // Writers start with field 1, the IR version, as a varint.
  return contents.starts_with("\x08");
}

std::unique_ptr<Importer> open(StringRef contents, const ImportOptions &options) {
  return std::make_unique<ModelImporter>(contents, options);
}

std::string describeOperators() {
  std::vector<std::string> complete;
  std::string limited;
  for (const auto &[name, entry] : OperatorTable::get().operators) {
    if (entry.limit.empty())
      complete.push_back(name);
    else
      limited += text("| `{}` | {} |\n", name, entry.limit);
  }
  return text("{}\n| Operator | Limit |\n|---|---|\n{}\nThese are expanded into the standard's own "
              "definitions, and work where those use only the above:\n\n{}",
              formatNames(complete), limited, formatNames(expandableOperators()));
}

} // namespace nncc::onnx
