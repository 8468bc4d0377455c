#include "tools/common/Report.h"

#include "runtime/loader/Offload.h"
#include "tools/common/Training.h"

#include <cstdio>

namespace nncc {

void printJson(const Json &value) {
  std::puts(value.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

std::string formatBytes(int64_t bytes) {
  if (bytes < 1000)
    return text("{} B", bytes);
  if (bytes < 1000'000)
    return text("{:.1f} kB", bytes / 1e3);
  return bytes < 1000'000'000 ? text("{:.2f} MB", bytes / 1e6) : text("{:.2f} GB", bytes / 1e9);
}

std::string describe(const TensorInfo &tensor) {
  return text("{}: {} {}", tensor.name, nameOf(tensor.type), formatShape(tensor.shape));
}

Json toJson(const TensorInfo &tensor) {
  return {{"name", tensor.name}, {"dtype", nameOf(tensor.type)}, {"shape", tensor.shape}};
}

std::string nodeLabel(const std::string &name, bool recomputes) {
  return recomputes ? name + " (recomputed)" : name;
}

std::string describeState(const Plan &plan) {
  if (plan.keepsState())
    return formatBytes(plan.stateBytes) + " of state";
  StateBytes state(plan);
  return text("{} of weights, {} of gradients, {} of optimizer state", formatBytes(state.weights),
              formatBytes(state.gradients), formatBytes(state.optimizer));
}

std::vector<int64_t> liveBytes(const Plan &plan, const Entry &entry) {
  std::vector<int64_t> live(entry.steps.size(), plan.stateBytes);
  for (const schema::AllocationT &allocation : entry.allocations)
    for (uint32_t step = allocation.first_step; step <= allocation.last_step; ++step)
      live[step] = checkedAdd(live[step], allocation.bytes);
  return live;
}

int64_t liveBound(const Plan &plan) {
  int64_t bound = plan.stateBytes;
  for (const Entry &entry : plan.entries)
    for (int64_t live : liveBytes(plan, entry))
      bound = std::max(bound, live);
  return bound;
}

/// The resident size of the libraries and of the steps' descriptions; see docs/runtime.md.
static int64_t runtimeOverhead(const Plan &plan) {
  constexpr int64_t libraries = 6'000'000, eachStep = 6'000;
  int64_t bytes = libraries;
  for (const Entry &entry : plan.entries)
    bytes += eachStep * entry.steps.size();
  return bytes;
}

static void row(const char *label, const std::string &value) {
  std::puts(text("{:<9}{}", label, value).c_str());
}

static std::string countSteps(int64_t count) {
  return text("{} step{}", count, count == 1 ? "" : "s");
}

/// Leaves out the first `repeatedInputs`. Returns the size of the tensors that it lists.
static int64_t printEntry(const Entry &entry, size_t repeatedInputs = 0) {
  row("entry", text("{}, {}", entry.name, countSteps(entry.steps.size())));
  if (const size_t loops = entry.loops.size() + entry.groups.size(); loops > 0)
    row("bands", text("{} of them, in {} loop{}",
                      std::ranges::count_if(
                          entry.steps, [](const Step &step) { return step.loop || step.group; }),
                      loops, loops == 1 ? "" : "s"));
  if (entry.batch > 1)
    row("batch", text("any up to {}, {} at a time", entry.batch, entry.portions[0].samples));
  int64_t bytes = 0;
  for (const auto &[label, tensors] :
       {std::pair("input", std::span(entry.inputs).subspan(repeatedInputs)),
        {"output", entry.outputs}})
    for (const TensorInfo &tensor : tensors) {
      row(label,
          text("{}: {} {}", tensor.name, nameOf(tensor.type), describeShapes(entry, tensor)));
      // Unless more are asked for, such an output has one token.
      bytes +=
          tensor.bytes() /
          (entry.hasTokens(tensor) && tensors.data() == entry.outputs.data() ? tensor.shape[1] : 1);
    }
  return bytes;
}

/// Returns the size of the caller's buffers for one step.
static int64_t printTrainingEntries(const Plan &plan, const TrainingEntries &training) {
  const Entry &forward = plan.entries[training.forward];
  int64_t bytes = printEntry(forward);
  bytes += printEntry(plan.entries[training.backward], forward.inputs.size());
  std::string others;
  for (size_t entry = 0; entry < plan.entries.size(); ++entry)
    if (entry != training.forward && entry != training.backward)
      others += (others.empty() ? "" : ", ") + plan.entries[entry].name;
  row("entries", others);
  Recomputation recomputation(plan);
  row("remat", text("{} recomputed, for a predicted {:.1f}% extra time",
                    countSteps(recomputation.steps), 100 * recomputation.extraTime));
  row("state", describeState(plan) + ", in the arena");
  return bytes;
}

static void printState(const Plan &plan) {
  const Entry &entry = plan.entries[0];
  row("state", text("{} in {} tensor{}, in the arena{}", formatBytes(plan.stateBytes),
                    plan.variables.size(), plan.variables.size() == 1 ? "" : "s",
                    entry.growth ? text(", up to a length of {}", plan.stateCapacity()) : ""));
  if (entry.runsInSlices())
    row("slices", text("of at most {}; outputs are for the last token unless a run asks for more",
                       entry.table.symbols[entry.growth->slices->fresh()].most));
}

static std::string describeTarget(const Plan &plan) {
  const char *rounding =
      std::array{"", ", with TF32", ", with bfloat16"}[static_cast<int>(plan.precision)];
  if (plan.backend == Backend::Cpu)
    return text("cpu, {}, {} thread{}{}", plan.isa, plan.threads, plan.threads == 1 ? "" : "s",
                rounding);
  return text("{}{}", nameOf(plan.backend), rounding);
}

static std::string describeDeviceMemory(const Plan &plan) {
  const int64_t bytes = plan.arenaBytes + DeviceWeights(plan).bytes;
  return text("{}, or {} with buffers on the host; CUDA's own context comes on top",
              formatBytes(bytes), formatBytes(bytes + Offload::stagingBytes(plan)));
}

void printSummary(const Plan &plan) {
  row("target", describeTarget(plan));
  int64_t callerBytes = 0;
  if (std::optional<TrainingEntries> training = TrainingEntries::of(plan))
    callerBytes = printTrainingEntries(plan, *training);
  else
    for (const Entry &entry : plan.entries)
      callerBytes = std::max(callerBytes, printEntry(entry));
  if (plan.keepsState())
    printState(plan);

  int64_t overhead = runtimeOverhead(plan);
  row("arena", text("{} bytes ({}){}", plan.arenaBytes, formatBytes(plan.arenaBytes),
                    plan.stages.empty() ? ""
                                        : text(", against {} with naive allocation",
                                               formatBytes(plan.stages[0].bytes))));
  row("weights", text("{}, mapped from the plan", formatBytes(plan.weightBytes)));
  row("buffers", text("{} of inputs and outputs, the caller's", formatBytes(callerBytes)));
  if (plan.backend == Backend::Cuda)
    return row("device", describeDeviceMemory(plan));
  row("process", text("about {}, with {} for the runtime's code",
                      formatBytes(plan.arenaBytes + plan.weightBytes + callerBytes + overhead),
                      formatBytes(overhead)));
}

} // namespace nncc
