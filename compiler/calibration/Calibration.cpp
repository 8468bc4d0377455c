#include "compiler/calibration/Calibration.h"

#include "compiler/calibration/Histogram.h"
#include "compiler/calibration/Outliers.h"
#include "compiler/io/Progress.h"
#include "dialects/nn/RunTime.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Linear.h"

namespace nncc {

LowerInt8PassOptions loweringOptions(const CompileOptions &options) {
  // Where products can saturate, narrow weights are exact at no cost.
  bool isNarrow =
      options.target.backend == Backend::Cpu && favoursNarrowWeights(options.target.isa);
  Int8Options settings = options.int8.value_or(Int8Options());
  return {settings.force, llvm::to_vector(settings.keepFloat),
          isNarrow ? LinearLayer::largestNarrowWeight : 127};
}

namespace {

/// Shows each named tensor to `see` as soon as it is written, before its storage is reused.
class TensorObserver final : public Instance::Observer {
public:
  using See = std::function<void(const std::string &name, std::span<const float> values)>;
  explicit TensorObserver(See see) : see(std::move(see)) {}

  void after(const Task &task, const Buffers &buffers) override {
    const Step &step = *task.step;
    if (!step.name.empty() && step.call.outputs[0].type == ElementType::F32)
      see(step.name, {buffers.output(), static_cast<size_t>(step.call.outputs[0].elements())});
  }

private:
  See see;
};

} // namespace

/// The tensors of a float function that need ranges, by the names that a table has for them: that
/// of the last node that each comes from, with "#2" and so on after repeats.
static std::vector<std::pair<std::string, Value>> nameTensors(FuncOp function) {
  std::vector<std::pair<std::string, Value>> named;
  std::map<std::string, int> uses;
  for (Value tensor : int8::tensorsToCalibrate(function)) {
    SmallVector<StringRef> nodes = nodeNames(tensor.getLoc());
    std::string name = nodes.empty() ? "tensor" : nodes.back().str();
    int use = ++uses[name];
    named.emplace_back(use == 1 ? name : text("{}#{}", name, use), tensor);
  }
  return named;
}

/// A copy of `function` in which only the tensors to calibrate have names.
static mlir::OwningOpRef<mlir::ModuleOp> labelledCopy(mlir::ModuleOp original, FuncOp function) {
  Location nowhere = mlir::UnknownLoc::get(function.getContext());
  mlir::OwningOpRef module = mlir::ModuleOp::create(nowhere);
  module.get()->setAttr(Pipeline::observedAttribute, mlir::UnitAttr::get(function.getContext()));
  for (nn::VariableOp variable : original.getOps<nn::VariableOp>())
    module->push_back(variable.clone());
  FuncOp copy = function.clone();
  module->push_back(copy);
  std::vector<std::pair<std::string, Value>> tensors = nameTensors(copy);
  for (FuncOp routine : original.getOps<FuncOp>())
    if (nn::isRoutine(routine))
      module->push_back(routine.clone());
  module->walk([&](Operation *op) { op->setLoc(nowhere); });
  for (Value argument : copy.getArguments())
    argument.setLoc(nowhere);
  for (auto &[name, tensor] : tensors)
    if (Operation *op = tensor.getDefiningOp())
      op->setLoc(mlir::NameLoc::get(mlir::StringAttr::get(op->getContext(), name)));
  // Folding frees the weights that its module no longer uses, and the original still does.
  module->push_back(original.clone());
  return module;
}

/// Routines are left out, and so stay in float.
static SmallVector<FuncOp> entriesOf(mlir::ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<FuncOp>(), std::not_fn(nn::isRoutine));
}

/// A size that varies is the data's, except that a batch is as small as it can be.
static TensorInfo describeSamples(mlir::BlockArgument argument, FuncOp function,
                                  const Int8Options &settings) {
  const Sizes sizes = sizesOf(argument);
  TensorInfo input{inputName(function, argument.getArgNumber()), typeOf(argument), sizes.planned()};
  if (sizes.isFixed())
    return input;
  io::InputForm form{input.name, input.type, {}, sizes.most()};
  for (const Size &size : sizes)
    form.least.push_back(size.bounds().least);
  const Shape stored =
      io::shapeIn({{"", settings.data}}, form, function.getNumArguments() == 1, settings.images);
  for (auto [own, size, given] :
       llvm::zip(llvm::reverse(input.shape), llvm::reverse(sizes), llvm::reverse(stored)))
    own = size.isFixed() ? own : given;
  const Sizes first = sizesOf(function.getArgument(0));
  if (stored.size() == sizes.size() && !first.empty() && sizes[0] == first[0])
    input.shape[0] = std::max<int64_t>(sizes[0].bounds().least, 1);
  return input;
}

Calibration::Calibration(Pipeline &pipeline, mlir::ModuleOp module, int workers)
    : options(pipeline.options), settings(*options.int8),
      baseline{Backend::Cpu, Isa::Baseline, workers} {
  std::vector<std::string> nodes;
  module.walk([&](Operation *op) {
    if (nn::integerRoleOf(op) == nn::IntegerRole::Multiplies)
      llvm::append_range(nodes,
                         llvm::map_range(nodeNames(op->getLoc()), std::mem_fn(&StringRef::str)));
  });
  for (const std::string &name : settings.keepFloat)
    if (!llvm::is_contained(nodes, name))
      fail("--keep-float: the model has no layer '{}'{}", name, suggestName(name, nodes));

  if (!settings.data.empty())
    measure(pipeline, module);
  if (!settings.ranges.empty())
    ranges = readRangeTable(settings.ranges);
  for (auto [index, function] : llvm::enumerate(entriesOf(module))) {
    annotate(function);
    const std::vector<std::pair<std::string, Value>> tensors = nameTensors(function);
    TokenLayers tokenLayers(tensors);
    tokenLayers.apply(ranges, loweringOptions(options));
    if (index == entry)
      listLayers(function, tensors, tokenLayers);
  }
}

FuncOp Calibration::openSamples(mlir::ModuleOp module) {
  std::exception_ptr firstProblem;
  for (auto [index, function] : llvm::enumerate(entriesOf(module))) {
    try {
      std::vector<TensorInfo> inputs;
      for (mlir::BlockArgument argument : function.getArguments())
        inputs.push_back(describeSamples(argument, function, settings));
      samples.emplace(io::DataFiles{{"", settings.data}}, inputs, settings.images);
      entry = index;
      return function;
    } catch (const Error &) {
      firstProblem = firstProblem ? firstProblem : std::current_exception();
    }
  }
  std::rethrow_exception(firstProblem);
}

void Calibration::measure(Pipeline &pipeline, mlir::ModuleOp module) {
  FuncOp function = openSamples(module);
  {
    mlir::OwningOpRef<mlir::ModuleOp> copy = labelledCopy(module, function);
    pipeline.quantize(*copy);
    pipeline.lower(*copy, baseline);
    pipeline.schedule(*copy, baseline);
    pipeline.place(*copy, baseline, Pipeline::unlimited);
    floatModel.emplace(*copy, baseline, 0);
  }
  // With a table, the data serves only for the report.
  if (!settings.ranges.empty())
    return;

  std::vector<std::pair<std::string, Value>> tensors = nameTensors(function);
  floatModel->runOn(baseline.isa);
  double share = 1;
  auto observeAll = [&](const char *label, const TensorObserver::See &see) {
    TensorObserver observer(see);
    io::Progress progress(label, samples->batchCount);
    samples->forEachBatch([&](const io::Batch &batch, double realShare) {
      share = realShare;
      for (const auto &[name, tensor] : tensors)
        if (auto argument = dyn_cast<mlir::BlockArgument>(tensor))
          see(name, std::span(static_cast<const float *>(batch[argument.getArgNumber()].data),
                              batch[argument.getArgNumber()].elements()));
      floatModel->run(batch, &observer);
      progress.advance();
      return true;
    });
  };
  for (const auto &[name, tensor] : tensors)
    ranges[name] = {};
  observeAll("Calibrating",
             [&](const std::string &name, auto values) { extend(ranges[name], values); });
  if (settings.method != Int8Options::Method::MinMax) {
    std::map<std::string, Histogram> histograms;
    for (const auto &[name, range] : ranges)
      histograms.emplace(name, range);
    observeAll("Refining ranges", [&](const std::string &name, auto values) {
      histograms.at(name).add(values, share);
    });
    for (auto &[name, range] : ranges)
      range = settings.method == Int8Options::Method::Entropy
                  ? histograms.at(name).byEntropy()
                  : histograms.at(name).byPercentile(settings.percentile);
  }

  TokenLayers(tensors).measure(ranges, [&](Instance::Observer &observer) {
    io::Progress progress("Looking for outliers", samples->batchCount);
    samples->forEachBatch([&](const io::Batch &batch, double) {
      floatModel->run(batch, &observer);
      progress.advance();
      return true;
    });
  });
}

void Calibration::annotate(FuncOp function) const {
  for (const auto &[name, tensor] : nameTensors(function)) {
    std::optional<int8::Range> range = findRange(ranges, name);
    require(range.has_value(),
            "there is no range for the tensor '{}'{}; calibrate this model again, with the same "
            "options",
            name, settings.ranges.empty() ? "" : text(" in '{}'", settings.ranges));
    int8::setRange(tensor, *range);
  }
}

void Calibration::listLayers(FuncOp function, ArrayRef<std::pair<std::string, Value>> tensors,
                             const TokenLayers &tokenLayers) {
  outliers = tokenLayers.summarize();
  for (Operation *op : int8::chooseLayers(function, loweringOptions(options))) {
    const auto *result =
        std::ranges::find(tensors, op->getResult(0), &std::pair<std::string, Value>::second);
    if (isa<nn::LinearOp>(op))
      layers.push_back({result->first, int8::activationGrid(*int8::rangeOf(op->getOperand(0))),
                        tokenLayers.factorsOf(op)});
  }
  if (settings.force)
    for (nn::LinearOp op : function.getOps<nn::LinearOp>())
      if (int8::hasUnwantedZeroPoint(op))
        mlir::emitRemark(op.getLoc(),
                         "it stays float, since in int8 it needs an input that is never negative");
  if (layers.empty() && !settings.force)
    mlir::emitRemark(function.getLoc(),
                     "no float layer would be faster in int8; --force-int8 quantizes them anyway");
}

std::string Calibration::report(mlir::ModuleOp module, const Target &target) {
  int64_t total = 0, quantized = 0;
  auto entries = llvm::make_filter_range(module.getOps<FuncOp>(), std::not_fn(plan::isRemainder));
  (*std::next(entries.begin(), entry)).walk([&](plan::CallOp call) {
    if (!call.isKernel())
      return;
    if (inferResults(call.getCall()).products > 0) {
      ++total;
      quantized += plan::layoutOf(call.getInputs()[0]).type == ElementType::U8;
    }
  });
  std::string summary = text("int8     {} of {} layers", quantized, total);
  if (!samples)
    return summary + "; add --calibrate DATA to see what that costs\n" + outliers;
  Runner int8Model(module, target, entry);
  floatModel->runOn(hostIsa());
  return text("{}, on {} sample{}\n", summary, samples->sampleCount,
              samples->sampleCount == 1 ? "" : "s") +
         outliers + describeOutputErrors(*floatModel, int8Model, *samples) +
         describeWorstLayers(*floatModel, *samples, layers, loweringOptions(options).weightLimit);
}

void Calibration::saveRanges() const {
  if (!settings.savedRanges.empty())
    writeRangeTable(ranges, settings.savedRanges);
}

} // namespace nncc
