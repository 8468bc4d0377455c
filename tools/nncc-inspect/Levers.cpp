#include "tools/nncc-inspect/Levers.h"

#include "runtime/kernels/Kernel.h"
#include "runtime/loader/Selection.h"
#include "tools/common/Report.h"
#include "tools/common/Training.h"

#include <set>

namespace nncc {

/// Calls `visitor(step, layout, bytes)` for the first reader of each weight.
static void forEachWeight(const Plan &plan, auto visitor) {
  std::set<uint32_t> seen;
  for (const Entry &entry : plan.entries)
    for (const Step &step : entry.steps)
      for (size_t input = 0; input < step.inputs.size(); ++input)
        if (const Place &place = step.inputs[input];
            place.space == schema::Space::Weights && seen.insert(place.index).second)
          visitor(step, step.call.inputs[input], plan.segments[place.index].bytes());
}

std::vector<Weight> listWeights(const Plan &plan) {
  std::vector<Weight> weights;
  forEachWeight(plan, [&](const Step &step, const Layout &layout, int64_t bytes) {
    weights.push_back(
        {step.name, text("{} {}", nameOf(layout.type), formatShape(layout.shape)), bytes});
  });
  std::ranges::stable_sort(weights, std::greater(), &Weight::bytes);
  return weights;
}

/// The elements that a step's operand has at these sizes, as a share of its most.
static double shareOf(const Step &step, size_t output, SizeValues &values) {
  const auto sizes = step.operandSizes.find(step.inputs.size() + output);
  const Shape &most = step.call.outputs[output].shape;
  double share = 1;
  for (size_t axis = 0; sizes != step.operandSizes.end() && axis < most.size(); ++axis)
    if (most[axis] > 0)
      share *= std::clamp(1.0 * values[sizes->second[axis]] / most[axis], 0.0, 1.0);
  return share;
}

/// A tensor shrinks as the result that starts it does. Scratch and bands are taken to stay.
static double shareOf(const Entry &entry, const schema::AllocationT &block, SizeValues &values) {
  for (uint32_t number = block.first_step; number <= block.last_step; ++number) {
    const Step &step = entry.steps[number];
    for (size_t output = 0; output < step.outputs.size(); ++output)
      if (const int64_t start = step.call.outputs[output].byteRange().first - block.offset;
          step.outputs[output].space == schema::Space::Arena && start >= 0 && start < block.bytes)
        return shareOf(step, output, values);
  }
  return 1;
}

static int64_t peakAt(const Plan &plan, Entry entry, SizeValues &values) {
  for (schema::AllocationT &block : entry.allocations)
    block.bytes = std::llround(block.bytes * shareOf(entry, block, values));
  const std::vector<int64_t> live = liveBytes(plan, entry);
  return live.empty() ? plan.stateBytes : std::ranges::max(live);
}

static int64_t bufferBytes(const Entry &entry, RunSizes &sizes) {
  sizes.hasRun = true;
  int64_t bytes = 0;
  for (const auto *tensors : {&entry.inputs, &entry.outputs})
    for (const TensorInfo &tensor : *tensors)
      bytes += sizes.bytesOf(tensor);
  return bytes;
}

static int64_t growingBytes(const Plan &plan) {
  int64_t bytes = 0;
  for (const Variable &variable : plan.variables)
    bytes += variable.growingAxis ? variable.bytes() : 0;
  return bytes;
}

/// The symbols that a user can choose, and for each whether it depends on data.
static std::map<size_t, bool> findChoices(const Entry &entry) {
  std::map<size_t, bool> choices;
  for (const schema::ControlT &control : entry.controls)
    if (control.action == schema::Action::Read)
      choices[control.other] = true;
  for (const TensorInfo &input : entry.inputs)
    for (uint32_t size : input.sizes)
      if (const std::optional<size_t> symbol = entry.table.symbolAt(size))
        choices[*symbol] = false;
  std::erase_if(choices, [&](const auto &choice) {
    return entry.table.symbols[choice.first].most < 2 ||
           (entry.runsInSlices() && choice.first == entry.growth->slices->tokens());
  });
  return choices;
}

std::vector<SizeEffect> findSizeEffects(const Plan &plan, const Entry &entry) {
  std::vector<SizeEffect> effects;
  RunSizes largest(entry);
  if (const int64_t length = plan.stateCapacity(); length > 1)
    effects.push_back({"the state's length", 0, length,
                       entry.runsInSlices() ? text("--context {}", length / 2) : "a shorter --dim",
                       growingBytes(plan) / 2, 0});
  const int64_t peak = peakAt(plan, entry, largest.values);
  auto measure = [&](SizeEffect effect, auto halve) {
    RunSizes halved(entry);
    halve(halved);
    try {
      effect.savedLive += peak - peakAt(plan, entry, halved.values);
      effect.savedBuffers = bufferBytes(entry, largest) - bufferBytes(entry, halved);
      effects.push_back(std::move(effect));
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): the model has no such size.
    }
  };
  // A batch runs in portions, so it matters only if one of those is over half of it.
  if (const int64_t atOnce = entry.portions[0].samples, half = entry.batch / 2; half > 0)
    measure({"batch", 1, entry.batch, text("a batch of {}", half),
             (peak - plan.stateBytes) / atOnce * std::max<int64_t>(atOnce - half, 0), 0},
            [&](RunSizes &sizes) { sizes.samples = half; });
  std::set<std::string> listed;
  for (auto [number, dependsOnData] : findChoices(entry)) {
    const schema::SymbolT &symbol = entry.table.symbols[number];
    const int64_t half = std::max(symbol.most / 2, symbol.least);
    const std::string option =
        dependsOnData ? text("--bound '{}={}'", symbol.name.substr(0, symbol.name.rfind('#')), half)
                      : text("--dim '{}={}..{}'", symbol.name, symbol.least, half);
    if (listed.insert(symbol.name).second)
      measure({symbol.name, symbol.least, symbol.most, option, 0, 0}, [&](RunSizes &sizes) {
        // Each portion of a batch has symbols of its own.
        for (size_t each = 0; each < entry.table.symbols.size(); ++each)
          if (entry.table.symbols[each].name == symbol.name)
            sizes.values.set(each, half);
      });
  }
  return effects;
}

static const Entry &largestEntry(const Plan &plan) {
  return *std::ranges::max_element(plan.entries, {}, [&](const Entry &entry) {
    const std::vector<int64_t> live = liveBytes(plan, entry);
    return live.empty() ? 0 : std::ranges::max(live);
  });
}

static int64_t scratchAtPeak(const Plan &plan, const Entry &entry) {
  const std::vector<int64_t> live = liveBytes(plan, entry);
  return live.empty() ? 0 : entry.steps[std::ranges::max_element(live) - live.begin()].scratchBytes;
}

static void adviseOnTraining(const Plan &plan, std::vector<Advice> &advice) {
  const StateBytes state(plan);
  const std::optional<TrainingEntries> entries = TrainingEntries::of(plan);
  advice.push_back({"--train-only PATTERN",
                    "Frozen weights need no gradient and no optimizer state",
                    state.weights + state.gradients + state.optimizer});
  if (entries->update)
    advice.push_back({"--update-in-backward", "Each gradient is applied as soon as it is known",
                      state.gradients});
  advice.push_back({"--optimizer sgd", "With no momentum, it keeps no state", state.optimizer});
}

static void adviseOnNarrowing(const Plan &plan, int64_t activations, std::vector<Advice> &advice) {
  int64_t convolutions = 0, matrices = 0, floatState = 0;
  forEachWeight(plan, [&](const Step &step, const Layout &layout, int64_t bytes) {
    const Kernel *kernel = &findKernel(step.call.kernel);
    if (layout.type != ElementType::F32 || layout.rank() < 2)
      return;
    if (kernel == &kernels::conv)
      convolutions += bytes;
    else if (kernel == &kernels::dense || kernel == &kernels::gather)
      matrices += bytes;
  });
  for (const Variable &variable : plan.variables)
    floatState += variable.type == ElementType::F32 ? variable.bytes() : 0;
  advice.push_back({"--state-type f16", "The state takes half the bytes", floatState / 2});
  if (convolutions > matrices && plan.precision == Precision::F32)
    advice.push_back({"--int8 --calibrate DATA",
                      "Tensors between layers, and the weights, take a quarter of the bytes",
                      activations / 4 * 3});
  if (plan.backend == Backend::Cpu)
    advice.push_back({"--weights int8", "Dense layers and embeddings take about a quarter",
                      matrices / 4 * 3, /*isInArena=*/false});
}

std::vector<Advice> advise(const Plan &plan) {
  const Entry &entry = largestEntry(plan);
  const bool trains = TrainingEntries::of(plan).has_value();
  const int64_t activations = liveBound(plan) - plan.stateBytes;
  std::vector<Advice> advice;
  for (const SizeEffect &size : findSizeEffects(plan, entry))
    advice.push_back({size.option, text("Half the most for {}", size.name), size.savedLive});
  if (!plan.prefersMemory)
    advice.push_back({"--prefer memory, or --memory-budget SIZE",
                      text("{}; --memory-curve prints how far that goes, and its cost",
                           trains ? "More is recomputed" : "The work is cut finer"),
                      activations});
  if (plan.threads > 1)
    advice.push_back({"--threads 1", "Each worker has scratch of its own",
                      scratchAtPeak(plan, entry) / plan.threads * (plan.threads - 1)});
  if (trains)
    adviseOnTraining(plan, advice);
  else
    adviseOnNarrowing(plan, activations, advice);
  constexpr int64_t negligible = 50;
  std::erase_if(advice, [&](const Advice &each) {
    return each.bytes <= (each.isInArena ? plan.arenaBytes : plan.weightBytes) / negligible;
  });
  std::ranges::stable_sort(advice, std::greater(), [](const Advice &each) {
    return std::pair(each.isInArena, each.bytes);
  });
  return advice;
}

} // namespace nncc
