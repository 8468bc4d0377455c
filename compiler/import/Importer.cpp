#include "compiler/import/Importer.h"

#include "compiler/import/SmallerBatch.h"
#include "compiler/import/State.h"
#include "compiler/io/NumPy.h"
#include "compiler/mxnet/Importer.h"
#include "compiler/onnx/Importer.h"
#include "compiler/onnx/Model.h"
#include "runtime/core/MappedFile.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace nncc {

Network::Network(mlir::MLIRContext &context, const ImportOptions &options, Mode mode)
    : ops(&context),
      function(FuncOp::create(ops.getUnknownLoc(), "forward", ops.getFunctionType({}, {}))),
      builder(ops, ops.getUnknownLoc()), sizes(builder, options.bounds, !mode.hasVariables),
      mode(mode) {
  ops.setInsertionPointToEnd(function->addEntryBlock());
  if (options.state.isWanted())
    checksum.emplace();
}

Location Network::locate(const std::string &name) {
  return mlir::NameLoc::get(ops.getStringAttr(name));
}

Value Network::addInput(const std::string &name, ElementType type, const Sizes &shape,
                        size_t position) {
  elementCount(shape.most());
  size_t index = llvm::upper_bound(inputPositions, position) - inputPositions.begin();
  inputPositions.insert(inputPositions.begin() + index, position);
  inputNames.insert(inputNames.begin() + index, name);
  return function->front().insertArgument(index, tensorType(ops.getContext(), type, shape),
                                          locate(name));
}

Value Network::addWeight(const std::string &name, const Array &array,
                         const training::WeightHints &hints) {
  mlir::OpBuilder outermost = mlir::OpBuilder::atBlockEnd(&function->front());
  Value weight = nn::Builder(outermost, locate(name)).constant(array);
  if (checksum)
    checksum->add(array.bytes());
  if (mode.hasVariables)
    training::markWeight(weight, name, hints);
  return weight;
}

void Network::addOutput(const std::string &name, Value value) {
  // Outputs are saved by name, and a model's names need not be unique.
  std::string unique = name;
  for (int copy = 2; llvm::is_contained(outputNames, unique); ++copy)
    unique = text("{}_{}", name, copy);
  outputNames.push_back(unique);
  outputs.push_back(value);
}

bool Network::isBatch(const Size &size) {
  return function->front().getNumArguments() > 0 && rankOf(function->getArgument(0)) > 0 &&
         sizesOf(function->getArgument(0))[0] == size;
}

Imported Network::finish() {
  require(!outputs.empty(), "the model has no outputs");
  ops.create<mlir::func::ReturnOp>(ops.getUnknownLoc(), outputs);
  function->setType(
      ops.getFunctionType(function->front().getArgumentTypes(), ValueRange(outputs).getTypes()));
  for (auto [index, name] : llvm::enumerate(inputNames))
    function->setArgAttr(index, nn::NNDialect::nameAttribute, ops.getStringAttr(name));
  for (auto [index, name] : llvm::enumerate(outputNames))
    function->setResultAttr(index, nn::NNDialect::nameAttribute, ops.getStringAttr(name));
  if (checksum)
    function.get()->setAttr(Imported::checksumAttribute, ops.getI64IntegerAttr(checksum->value()));
  Imported imported{mlir::ModuleOp::create(ops.getUnknownLoc()), sizes.usedBounds};
  mlir::Block *all = imported.module->getBody();
  function->getBody().walk([&](FuncOp routine) { routine->moveBefore(all, all->end()); });
  all->push_back(function.release());
  return imported;
}

void Network::atNode(const std::string &name, const std::string &kind,
                     llvm::function_ref<void()> convert) {
  Location outer = std::exchange(builder.location, locate(name));
  try {
    convert();
  } catch (const NodeError &) {
    throw;
  } catch (const UsageError &) {
    throw;
  } catch (const std::bad_alloc &) {
    throw NodeError(text("node '{}' ({}): it needs more memory than there is", name, kind),
                    /*isRefusal=*/true);
  } catch (const Refusal &error) {
    throw NodeError(text("node '{}' ({}): {}", name, kind, error.what()), /*isRefusal=*/true);
  } catch (const Error &error) {
    throw NodeError(text("node '{}' ({}): {}", name, kind, error.what()));
  }
  builder.location = outer;
}

void UnsupportedOperators::report() const {
  std::string list;
  for (const auto &[kind, names] : nodes)
    list += text("\n  {}: node '{}'{}", kind, names.front(),
                 names.size() > 1 ? text(" and {} more", names.size() - 1) : "");
  require(nodes.empty(),
          "the model has unsupported operators; cut the graph before them with --output NAME or "
          "after them with --input NAME, or export it without them:{}",
          list);
}

void requireKnownInputs(const ImportOptions &options, const InputShapes &shapes,
                        ArrayRef<std::string> inputs) {
  auto check = [&](const char *option, const std::string &name) {
    if (llvm::is_contained(inputs, name))
      return;
    std::string hint = suggestName(name, inputs);
    fail("{}: the model has no input '{}'{}", option, name,
         hint.empty() && !inputs.empty() ? text("; its first is '{}'", inputs.front()) : hint);
  };
  for (const auto &[name, shape] : shapes) {
    check("--shape", name);
    if (options.constants.contains(name))
      throw UsageError(text("give '{}' either --shape or --constant, not both", name));
  }
  for (const auto &[name, value] : options.constants)
    check("--constant", name);
}

std::string formatNames(ArrayRef<std::string> names) {
  constexpr size_t width = 100;
  std::string paragraph, line;
  for (const std::string &name : names) {
    std::string item = text("`{}`{}", name, &name == &names.back() ? "." : ",");
    if (line.size() + item.size() >= width)
      paragraph += std::exchange(line, "") + "\n";
    line += (line.empty() ? "" : " ") + item;
  }
  return paragraph + line + "\n";
}

std::string describeOperators() {
  return text(
      "# Operators\n\n`nncc --list-operators` writes this page from the importers' own tables. "
      "[Models](models.md) has the\nrules that apply to all operators.\n\n## ONNX\n\n{}\n## "
      "MXNet\n\n{}",
      onnx::describeOperators(), mxnet::describeOperators());
}

/// Gives a training module that has only `forward` a copy of it to evaluate with.
static void addEvaluation(mlir::ModuleOp module) {
  auto forward = module.lookupSymbol<FuncOp>("forward");
  if (!forward || module.lookupSymbol("evaluate"))
    return;
  require(
      llvm::none_of(forward.getOps(),
                    llvm::IsaPred<nn::AffineOp, nn::AssignOp, nn::DropoutOp, nn::HeadOp,
                                  nn::StopGradientOp, nn::StraightThroughOp, nn::TrackMomentsOp>),
      "@forward has operators that are only for training, so the model needs an @evaluate too");
  FuncOp copy = forward.clone();
  copy.setName("evaluate");
  module.push_back(copy);
}

static mlir::OwningOpRef<mlir::ModuleOp> importMlir(mlir::MLIRContext &context,
                                                    const ImportOptions &options) {
  require(options.shapes == ImportOptions().shapes && options.constants.empty() &&
              options.dimensions.empty() && options.bounds.empty() && options.inputs.empty() &&
              options.outputs.empty() && options.params.empty() && !options.randomWeights &&
              !options.state.isWanted(),
          "'{}' is MLIR, which fixes its own shapes, weights and outputs; drop those options",
          options.model);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(options.model, mlir::ParserConfig(&context));
  require(!module || (!module->getOps<FuncOp>().empty() &&
                      llvm::all_of(module->getOps(), llvm::IsaPred<FuncOp, nn::VariableOp>)),
          "'{}' must hold functions, one for each entry point, and nothing else but variables",
          options.model);
  if (module && options.mode.trains)
    addEvaluation(*module);
  return module;
}

static StringRef contentsOf(const MappedFile &file) {
  return {reinterpret_cast<const char *>(file.bytes().data()), file.bytes().size()};
}

std::string describeModel(const ImportOptions &options) {
  const MappedFile file(options.model);
  require(onnx::looksLikeModel(contentsOf(file)), "'{}' is not an ONNX file", options.model);
  return onnx::describe(onnx::parse(contentsOf(file), options.model));
}

static constexpr llvm::StringLiteral metadataAttribute = "nn.metadata";

static void setMetadata(mlir::ModuleOp module, const Metadata &metadata) {
  mlir::Builder attributes(module);
  SmallVector<mlir::NamedAttribute> items;
  for (const auto &[key, value] : metadata)
    if (!key.empty())
      items.emplace_back(key, attributes.getStringAttr(value));
  if (!items.empty())
    module->setAttr(metadataAttribute, attributes.getDictionaryAttr(items));
}

Metadata metadataOf(mlir::ModuleOp module) {
  Metadata metadata;
  if (auto items = module->getAttrOfType<mlir::DictionaryAttr>(metadataAttribute))
    for (mlir::NamedAttribute item : items)
      if (auto value = dyn_cast<mlir::StringAttr>(item.getValue()))
        metadata[item.getName().str()] = value.str();
  return metadata;
}

/// Null for MLIR.
static std::unique_ptr<Importer> openModel(const ImportOptions &options) {
  options.beforeReading(options.model);
  MappedFile file(options.model);
  const StringRef contents = contentsOf(file);
  if (mxnet::looksLikeSymbol(contents))
    return mxnet::open(contents, options);
  if (onnx::looksLikeModel(contents))
    return onnx::open(contents, options);
  if (mlir::isBytecode({contents, options.model}) ||
      (!contents.take_front(4096).contains('\0') && contents.contains("func.func")))
    return nullptr;
  require(!contents.empty(), "'{}' is empty; copy or export it again", options.model);
  require(!mxnet::looksLikeParams(contents) && !io::isNpz(file.bytes()),
          "'{}' holds weights, or is another archive; give the symbol JSON or the ONNX file as the "
          "model, and this file with --params",
          options.model);
  fail("'{}' is not an MXNet symbol JSON, ONNX or MLIR file", options.model);
}

mlir::OwningOpRef<mlir::ModuleOp> importModel(mlir::MLIRContext &context,
                                              const ImportOptions &options) {
  std::unique_ptr<Importer> importer = openModel(options);
  if (!importer)
    return importMlir(context, options);
  mlir::OwningOpRef module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  setMetadata(*module, importer->metadata());
  std::set<std::string> usedBounds;
  auto add = [&](const std::string &name, const InputShapes &shapes, Mode mode) {
    Imported imported = importer->import(context, shapes, mode);
    require(!options.state.context || imported.decoding,
            "--context is for ONNX decoders; name the state with --state");
    if (options.state.isWanted())
      keepState(imported, options.state);
    else if (!options.mode.trains)
      allowSmallerBatches(*importer, imported);
    imported.function().setName(name);
    usedBounds.merge(imported.usedBounds);
    module->getBody()->getOperations().splice(module->end(),
                                              imported.module->getBody()->getOperations());
  };
  for (auto [index, shapes] : llvm::enumerate(options.shapes))
    add(index == 0 ? "forward" : text("forward_{}", index), shapes, options.mode);
  if (options.mode.trains) {
    add("evaluate", options.shapes[0], {.hasVariables = true});
    training::declareVariables(*module);
  }
  for (const auto &[name, bound] : options.bounds)
    require(name.empty() || usedBounds.contains(name),
            "--bound: the model has no node '{}' with a size that depends on data", name);
  return module;
}

} // namespace nncc
