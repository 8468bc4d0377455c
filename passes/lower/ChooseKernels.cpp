#include "dialects/nn/Constants.h"
#include "passes/Passes.h"
#include "passes/cost/Cost.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Narrow.h"

namespace nncc {

#define GEN_PASS_DEF_CHOOSEALGORITHMSPASS
#define GEN_PASS_DEF_CHOOSEKERNELSPASS
#include "passes/Passes.h.inc"

/// The time that Winograd's method would save on one sample, if it applies.
static std::optional<double> gainOfWinograd(plan::CallOp op) {
  Call call = op.getCall();
  if (call.kernel != kernels::conv.name || !call.constantWeight ||
      !LinearLayer(call).suitsWinograd() || !reachesOf(call, 0))
    return std::nullopt;
  Call direct = narrow(call, 0, {0, 1}), winograd = direct;
  winograd.attributes["winograd"] = {};
  // Its scratch is worth only a clear gain.
  constexpr double handicap = 1.15;
  return predictMicroseconds(direct, Target()) - handicap * predictMicroseconds(winograd, Target());
}

static void setParameter(plan::CallOp op, StringRef name, mlir::Attribute value) {
  mlir::NamedAttrList parameters(op.getParameters());
  parameters.set(name, value);
  op.setParametersAttr(parameters.getDictionary(op.getContext()));
}

static void allowWinograd(plan::CallOp op) {
  setParameter(op, "winograd", mlir::UnitAttr::get(op.getContext()));
}

/// Tells the kernel if the weight lets it add four products in 16 bits.
static void noteNarrowFours(plan::CallOp op) {
  const Call call = op.getCall();
  if (!call.constantWeight || narrowTermsOf(call) != 2 ||
      call.inputs[1].shape[1] % channelsOfTwoFours != 0)
    return;
  const Array weight = nn::toArray(op.getInputs()[1].getDefiningOp<plan::WeightOp>().getValue());
  const std::span values(static_cast<const int8_t *>(weight.data), weight.elements());
  if (largestFourIn(values, elementCount(Dims(weight.shape).subspan(2))) <= largestSumOfFour)
    setParameter(op, "narrow_weight", mlir::Builder(op).getI64IntegerAttr(4));
}

/// Tells the kernel if the bias is all zeros, as in a backward pass. On a GPU, adding it may take a
/// pass of its own.
static void noteZeroBias(plan::CallOp op) {
  if (!findKernel(op.getKernel()).takesPackedWeight)
    return;
  auto bias = plan::rootOf(op.getInputs()[LinearLayer::Bias]).getDefiningOp<plan::WeightOp>();
  if (!bias)
    return;
  const Array values = nn::toArray(bias.getValue());
  if (llvm::all_of(values.bytes(), [](std::byte bits) { return bits == std::byte(); }))
    setParameter(op, "unbiased", mlir::UnitAttr::get(op.getContext()));
}

static void chooseAlgorithms(mlir::ModuleOp module, Precision precision) {
  struct Layer {
    SmallVector<plan::CallOp> calls;
    double gain = 0;
  };
  llvm::DenseMap<std::pair<Location, mlir::Type>, Layer> layers;
  module.walk([&](plan::CallOp op) {
    if (precision == Precision::Bf16 && op.isKernel() && op.getCall().hasNarrowFloats())
      return;
    if (std::optional<double> gain = gainOfWinograd(op)) {
      Layer &layer = layers[{op.getLoc(), op.getInputs()[1].getType()}];
      layer.calls.push_back(op);
      layer.gain += *gain;
    }
  });
  for (const Layer &layer : llvm::make_second_range(layers))
    if (layer.gain > 0)
      llvm::for_each(layer.calls, allowWinograd);
}

static void packWeight(plan::CallOp op, const Packing &packing) {
  auto weight = op.getInputs()[1].getDefiningOp<plan::WeightOp>();
  require(weight->hasOneUse(), "a weight that is to be packed must have one use");
  Layout layout = plan::layoutOf(weight);
  layout.packing = packing;
  weight.getResult().setType(plan::BufferType::get(op.getContext(), layout));
}

/// The call at some of the sizes that it can have, other than those with nothing to compute.
static std::vector<Call> sampleCalls(plan::CallOp op) {
  std::vector<Call> calls;
  const std::set<Symbol> symbols = op.getSymbols();
  if (symbols.empty())
    return calls;
  for (const Size::Replacement &sample : samplesOf(symbols))
    try {
      if (Call call = op.getCallAt(sample);
          call.outputs[0].elements() > 0 && !llvm::is_contained(calls, call))
        calls.push_back(std::move(call));
    } catch (const Error &) {
      continue; // No run gets this far at these sizes.
    }
  return calls;
}

/// The weight's packing and the scratch must serve at other sizes too.
static void provideForOtherSizes(plan::CallOp op, const Target &target) {
  for (Call &call : sampleCalls(op)) {
    if (call.constantWeight)
      call.inputs[1] = plan::layoutOf(op.getInputs()[1]);
    const std::unique_ptr<Implementation> chosen = selectImplementation(target, call);
    if (chosen->repacking && !call.inputs[1].packing)
      packWeight(op, *chosen->repacking);
    if (std::cmp_greater(chosen->scratchBytes, op.getScratch()))
      op.setScratch(chosen->scratchBytes);
  }
}

static void chooseKernel(plan::CallOp op, const Target &target, int mostSizedFor) {
  if (target.backend == Backend::Cpu && favoursNarrowWeights(target.isa))
    noteNarrowFours(op);
  if (target.backend == Backend::Cuda)
    noteZeroBias(op);
  auto select = [&](int workers) {
    return selectImplementation(target.withWorkers(workers), op.getCall());
  };
  const int fastest = Cost(op.getCall(), target).fastestWorkers(target.workers);
  const int sizedFor = std::min(fastest, mostSizedFor);
  std::unique_ptr<Implementation> chosen = select(sizedFor);
  if (chosen->scratchBytes > 0 || op.getScratch() > 0)
    op.setScratch(chosen->scratchBytes);
  if (chosen->repacking)
    packWeight(op, *chosen->repacking);

  auto needsNoMore = [&](int workers) {
    std::unique_ptr<Implementation> wider = select(workers);
    return !wider->repacking && wider->scratchBytes <= chosen->scratchBytes;
  };
  int workers = sizedFor;
  for (int count : workerCounts(fastest))
    if (count > workers && needsNoMore(count))
      workers = count;
  op.setWorkersAmong(workers, target.workers);
  provideForOtherSizes(op, target.withWorkers(sizedFor));
}

namespace {
struct ChooseAlgorithmsPass : impl::ChooseAlgorithmsPassBase<ChooseAlgorithmsPass> {
  using ChooseAlgorithmsPassBase::ChooseAlgorithmsPassBase;

  void runOnOperation() override { chooseAlgorithms(getOperation(), precision); }
};

struct ChooseKernelsPass : impl::ChooseKernelsPassBase<ChooseKernelsPass> {
  using ChooseKernelsPassBase::ChooseKernelsPassBase;

  void runOnOperation() override {
    const ChooseKernelsPassOptions options{backend, precision, threads, sizedFor, instructions};
    for (plan::CallOp op : getOperation().getOps<plan::CallOp>()) {
      auto choose = [&] { chooseKernel(op, targetOf(options), sizedFor); };
      if (op.isKernel() && failed(diagnoseErrors(op.getLoc(), choose)))
        return signalPassFailure();
    }
  }
};
} // namespace

} // namespace nncc
