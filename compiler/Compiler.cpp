#include "compiler/Compiler.h"

#include "compiler/Budget.h"
#include "compiler/KernelWarnings.h"
#include "compiler/PlanWriter.h"
#include "compiler/Savings.h"
#include "compiler/Training.h"
#include "compiler/calibration/Calibration.h"
#include "compiler/io/OutputFile.h"
#include "compiler/io/Progress.h"

namespace nncc {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

static void writeMlir(mlir::ModuleOp module, io::OutputFile &file) {
  dropSavings(module);
  std::string printed;
  llvm::raw_string_ostream stream(printed);
  module.print(stream);
  file.write(printed);
}

/// Tensor cores want the channels last. In exact float32, cuDNN would transpose such images.
static ImageOrder fastestImageOrder(const CompileOptions &options) {
  if (options.target.backend != Backend::Cuda)
    return ImageOrder::ForCpu;
  bool usesTensorCores = options.target.precision != Precision::F32 || options.int8;
  return usesTensorCores ? ImageOrder::ChannelsLast : ImageOrder::ChannelsFirst;
}

static bool mayNeedBands(const CompileOptions &options) {
  return !options.training && (options.memoryBudget || options.wantsMemoryCurve ||
                               options.preference == CompileOptions::Preference::Memory);
}

static SmallVector<Module> lowerInEachOrder(Pipeline &pipeline, Module module) {
  const CompileOptions &options = pipeline.options;
  SmallVector<Module> lowerings;
  // A second import would lack the ranges that calibration has found.
  const bool poolsLargeImages =
      !options.int8 && llvm::any_of(module->getOps<FuncOp>(), hasPoolingToLighten);
  pipeline.lower(*module, options.target, fastestImageOrder(options));
  lowerings.push_back(std::move(module));
  if (!mayNeedBands(options))
    return lowerings;
  // Only with the channels last is a band of rows one run of memory.
  const bool isChannelsFirst = fastestImageOrder(options) == ImageOrder::ChannelsFirst;
  const ImageOrder order = isChannelsFirst ? ImageOrder::ChannelsLast : fastestImageOrder(options);
  auto lowerAgain = [&](bool recomputes) {
    // A clone would not do, since folding releases the weights that it has used up.
    Module again = pipeline.import();
    pipeline.simplify(*again);
    pipeline.quantize(*again);
    pipeline.lower(*again, options.target, order, recomputes);
    lowerings.push_back(std::move(again));
  };
  if (isChannelsFirst)
    lowerAgain(/*recomputes=*/false);
  if (poolsLargeImages)
    lowerAgain(/*recomputes=*/true);
  return lowerings;
}

/// The first further version that fits the budget, if `smallest` does not, or else the smallest.
static Module fitVersions(Pipeline &pipeline, TrainingVersions &versions, Module smallest) {
  const std::optional<int64_t> budget = pipeline.options.memoryBudget;
  while (budget && arenaBytes(*smallest) > *budget) {
    Module module = versions.next();
    if (!module)
      break;
    pipeline.simplify(*module);
    pipeline.quantize(*module);
    module = fitBudget(pipeline, lowerInEachOrder(pipeline, std::move(module)), budget);
    if (arenaBytes(*module) < arenaBytes(*smallest))
      smallest = std::move(module);
  }
  return smallest;
}

/// If a decoder is over the budget, a slice of fewer tokens that should bring it within.
static std::optional<int64_t> shorterSliceFor(mlir::ModuleOp module,
                                              const CompileOptions &options) {
  FuncOp function = *module.getOps<FuncOp>().begin();
  const std::optional<nn::Growth> growth = nn::Growth::of(function);
  const int64_t slice = growth && growth->fresh ? growth->fresh->most : 1,
                state = plan::stateBytes(function), arena = arenaBytes(module),
                budget = options.memoryBudget.value_or(Pipeline::unlimited);
  if (arena <= budget || state >= budget || slice == 1 || slice > options.import.state.slice)
    return std::nullopt;
  return std::bit_floor<uint64_t>(std::max<int64_t>(slice * (budget - state) / (arena - state), 1));
}

/// Nothing if it has changed the options, for another attempt.
static std::optional<Compilation> attempt(CompileOptions &options) {
  using Emit = CompileOptions::Emit;
  Target &target = options.target;
  const Target host{Backend::Cpu, hostIsa(), target.workers};
  if (target.backend == Backend::Cuda)
    target.workers = 1;

  if (options.training)
    options.import.mode = {true, true, options.training->loss.empty()};

  Compilation compilation;
  Pipeline pipeline(options);
  Module module = pipeline.import();
  std::optional<TrainingVersions> versions;
  if (options.training)
    versions.emplace(pipeline, *module);
  auto finish = [&] {
    compilation.report.insert(0, versions ? versions->report() : "");
    return std::move(compilation);
  };
  compilation.report = pipeline.simplify(*module);
  std::optional<Calibration> calibration;
  if (options.int8)
    calibration.emplace(pipeline, *module, host.workers);
  pipeline.quantize(*module);
  if (options.emit != Emit::NN) {
    const SmallVector<Module> lowerings = lowerInEachOrder(pipeline, std::move(module));
    if (options.wantsMemoryCurve)
      compilation.report += describeMemoryCurve(pipeline, lowerings);
    if (options.output.empty())
      return finish();
    module = fitBudget(pipeline, lowerings, options.memoryBudget);
    if (versions)
      module = fitVersions(pipeline, *versions, std::move(module));
    if (const std::optional<int64_t> slice = shorterSliceFor(*module, options)) {
      options.import.state.slice = *slice;
      return std::nullopt;
    }
    requireWithinBudget(*module, options.memoryBudget.value_or(Pipeline::unlimited));
    // The compiler has no GPU, and int8 gives the same integers on the host.
    bool standsIn = target.backend == Backend::Cuda;
    if (calibration && options.emit == Emit::Binary) {
      mlir::ModuleOp lowered = *lowerings.front();
      if (standsIn) {
        pipeline.schedule(lowered, host);
        pipeline.place(lowered, host, Pipeline::unlimited);
      }
      compilation.report +=
          calibration->report(standsIn ? lowered : *module, standsIn ? host : target);
    }
  }

  io::OutputFile file(options.output);
  if (options.emit == Emit::Binary) {
    const io::Progress progress("Writing the plan");
    PlanWriter writer(*module, target, options.preference == CompileOptions::Preference::Memory);
    compilation.plan = std::make_unique<Plan>(writer.description());
    warnOfSlowKernels(*compilation.plan, target, module->getContext());
    writer.write([&](std::span<const std::byte> bytes) { file.write(bytes); });
  } else {
    writeMlir(*module, file);
  }
  if (calibration)
    calibration->saveRanges();
  file.commit();
  return finish();
}

Compilation compile(CompileOptions options) {
  const io::Progress progress("Compiling");
  for (;;)
    if (std::optional<Compilation> compilation = attempt(options))
      return std::move(*compilation);
}

} // namespace nncc
