// Shows where a plan's memory goes.

#include "compiler/io/OutputFile.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/loader/Selection.h"
#include "tools/common/Report.h"
#include "tools/common/Tool.h"
#include "tools/common/Training.h"
#include "tools/nncc-inspect/Page.h"

#include <filesystem>
#include <set>

using namespace nncc;

namespace {

struct Peak {
  size_t step = 0;
  /// Those of `allocations`, which are all but the state.
  int64_t activationBytes = 0;
  /// The largest first.
  std::vector<schema::AllocationT> allocations;
};

Peak findPeak(const Plan &plan, const Entry &entry) {
  std::vector<int64_t> live = liveBytes(plan, entry);
  Peak peak{static_cast<size_t>(std::ranges::max_element(live) - live.begin()), 0, {}};
  if (!live.empty())
    peak.activationBytes = live[peak.step] - plan.stateBytes;
  for (const schema::AllocationT &allocation : entry.allocations)
    if (allocation.first_step <= peak.step && peak.step <= allocation.last_step)
      peak.allocations.push_back(allocation);
  std::ranges::stable_sort(peak.allocations, std::greater{}, &schema::AllocationT::bytes);
  return peak;
}

std::string describeTurns(const Entry &entry, const Step &step) {
  if (!step.loop)
    return step.group ? text(" (in the bands of group {})", *step.group) : "";
  return text(" (loop {}{}, turn{} {}{})", *step.loop,
              entry.lanesAround(step) > 1 ? text(", lane {}", step.lane) : "",
              step.turns.size() > 1 ? "s" : "", step.turns.begin,
              step.turns.size() > 1 ? text("-{}", step.turns.end - 1) : "");
}

void printEntry(const Plan &plan, const Entry &entry) {
  std::vector<int64_t> live = liveBytes(plan, entry);
  std::puts(text("\nSteps of {}\n{:>5}  {:<22}{:<22}{:>12}{:>10}  node", entry.name, "step",
                 "kernel", "result", "live bytes", "scratch")
                .c_str());
  for (size_t i = 0; i < entry.steps.size(); ++i) {
    const Step &step = entry.steps[i];
    if (entry.batch > 1 && (i == 0 || entry.steps[i - 1].samples != step.samples))
      std::puts(text("{} sample{} at a time:", step.samples, step.samples == 1 ? "" : "s").c_str());
    std::puts(text("{:>5}  {:<22}{:<22}{:>12}{:>10}  {}", i, step.call.kernel,
                   formatShape(step.call.outputs[0].shape), live[i], step.scratchBytes,
                   nodeLabel(step.name, step.recomputes) + describeTurns(entry, step))
                  .c_str());
  }
  if (entry.varies())
    std::puts(text("\nThe shapes above are for each symbol at its most.\n{:>12}{:>16}  symbol",
                   "least", "most")
                  .c_str());
  std::set<std::string_view> listed;
  for (const schema::SymbolT &symbol : entry.table.symbols)
    if (listed.insert(symbol.name).second)
      std::puts(text("{:>12}{:>16}  {}", symbol.least, symbol.most, symbol.name).c_str());

  Peak peak = findPeak(plan, entry);
  if (peak.allocations.empty())
    return;
  std::puts(
      text("\nLive at the peak: {} in step {}", formatBytes(live[peak.step]), peak.step).c_str());
  if (plan.stateBytes > 0)
    std::puts(text("{}, and {} of these activations:", describeState(plan),
                   formatBytes(peak.activationBytes))
                  .c_str());
  std::puts(text("{:>12}{:>12}{:>12}  node", "bytes", "offset", "steps").c_str());
  for (const schema::AllocationT &allocation : peak.allocations)
    std::puts(text("{:>12}{:>12}{:>12}  {}", allocation.bytes, allocation.offset,
                   text("{}-{}", allocation.first_step, allocation.last_step), allocation.name)
                  .c_str());
}

Json toJson(const Entry &entry, const std::vector<TensorInfo> &tensors) {
  Json list = Json::array();
  for (const TensorInfo &tensor : tensors) {
    list.push_back(toJson(tensor));
    if (!entry.varies())
      continue;
    Json &sizes = list.back()["sizes"] = Json::array();
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      const AxisInfo info(entry, tensor, axis);
      sizes.push_back({{"least", info.least},
                       {"most", info.most},
                       {"formula", info.formula.empty() ? Json() : Json(info.formula)},
                       {"depends_on_data", info.dependsOnData}});
    }
  }
  return list;
}

Json describeVariables(const Plan &plan) {
  constexpr const char *roleNames[] = {"weight",    "statistic", "gradient",
                                       "optimizer", "seed",      "state"};
  static_assert(std::size(roleNames) == static_cast<size_t>(schema::Role::MAX) + 1);
  Json list = Json::array();
  for (const Variable &variable : plan.variables) {
    list.push_back(toJson(variable));
    list.back()["role"] = roleNames[static_cast<int>(variable.role)];
    list.back()["trainable"] = isTrainable(variable);
  }
  return list;
}

Json toJson(const Plan &plan, const Entry &entry) {
  std::vector<int64_t> live = liveBytes(plan, entry);
  Json steps = Json::array(), atPeak = Json::array();
  for (size_t i = 0; i < entry.steps.size(); ++i) {
    const Step &step = entry.steps[i];
    Json inputTypes = Json::array();
    for (const Layout &input : step.call.inputs)
      inputTypes.push_back(nameOf(input.type));
    steps.push_back({{"name", step.name},
                     {"kernel", step.call.kernel},
                     {"input_dtypes", inputTypes},
                     {"dtype", nameOf(step.call.outputs[0].type)},
                     {"shape", step.call.outputs[0].shape},
                     {"live_bytes", live[i]},
                     {"scratch_bytes", step.scratchBytes},
                     {"samples", step.samples},
                     {"loop", step.loop ? Json(*step.loop) : Json()},
                     {"group", step.group ? Json(*step.group) : Json()},
                     {"lane", step.lane},
                     {"workers", step.workers},
                     {"turns", step.turns.size()},
                     {"products", inferResults(step.call).products * step.turns.size()},
                     {"recomputes", step.recomputes},
                     {"predicted_ms", step.microseconds / 1e3}});
  }
  Peak peak = findPeak(plan, entry);
  for (const schema::AllocationT &allocation : peak.allocations)
    atPeak.push_back(
        {{"name", allocation.name}, {"bytes", allocation.bytes}, {"offset", allocation.offset}});
  StateBytes state(plan);
  Json byKind = {{"weights", state.weights},
                 {"gradients", state.gradients},
                 {"optimizer_state", state.optimizer},
                 {"other_state", state.rest},
                 {"activations", peak.activationBytes}};
  return {{"name", entry.name},
          {"inputs", toJson(entry, entry.inputs)},
          {"outputs", toJson(entry, entry.outputs)},
          {"batch", entry.batch},
          {"steps", steps},
          {"peak_step", peak.step},
          {"live_at_peak", atPeak},
          {"bytes_at_peak", byKind}};
}

Json toJson(const Plan &plan) {
  Json entries = Json::array();
  for (const Entry &entry : plan.entries)
    entries.push_back(toJson(plan, entry));
  Json inputs = entries[0]["inputs"], outputs = entries[0]["outputs"];
  if (std::optional<TrainingEntries> training = TrainingEntries::of(plan)) {
    const Json &backward = entries[training->backward];
    inputs = backward["inputs"];
    outputs = entries[training->forward]["outputs"];
    std::ranges::copy(backward["outputs"], std::back_inserter(outputs));
  }
  return {{"format_version", plan.version},
          {"target", nameOf(plan.backend)},
          {"isa", plan.isa},
          {"threads", plan.threads},
          {"tf32", plan.precision == Precision::Tf32},
          {"precision", nameOf(plan.precision)},
          {"arena_bytes", plan.arenaBytes},
          {"weight_bytes", plan.weightBytes},
          {"live_bound_bytes", liveBound(plan)},
          {"state_bytes", plan.stateBytes},
          {"state_capacity", plan.stateCapacity()},
          {"predicted_extra_time", Recomputation(plan).extraTime},
          {"inputs", inputs},
          {"outputs", outputs},
          {"variables", describeVariables(plan)},
          {"entries", entries}};
}

/// The names that a plan may hold, each with the first format version that has it.
Json describeKernels() {
  Json kernels;
  for (const Kernel *kernel : allKernels()) {
    Json attributes = Json::object();
    for (const Word &word : kernel->attributes)
      attributes[word.text] = word.since;
    kernels[kernel->name] = {{"since", kernel->since}, {"attributes", attributes}};
  }
  return kernels;
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): only if options clash.
  CLI::App app("Checks all of a plan, lists its steps and shows where its memory goes.",
               "nncc-inspect");
  std::string path, pagePath;
  bool asJson = false;
  app.add_option("PLAN", path, "A plan written by nncc")->required();
  app.add_flag("--json", asJson, "Print JSON");
  app.add_option("--html", pagePath, "Write a page with a map of the arena")->type_name("FILE");
  app.add_flag_callback(
         "--list-kernels",
         [] {
           printJson(describeKernels());
           throw CLI::Success();
         },
         "List the kernels and attributes that this runtime knows")
      ->trigger_on_parse();
  addExamples(app, {"nncc-inspect model.plan", "nncc-inspect model.plan --html memory.html"});
  return runTool(app, argc, argv, [&] {
    Plan plan(path);
    plan.verifyWeights();
    if (!pagePath.empty()) {
      io::requireDistinct(path, pagePath);
      io::OutputFile page(pagePath);
      page.write(describeAsPage(plan, std::filesystem::path(path).filename()));
      page.commit();
    }
    if (asJson) {
      printJson(toJson(plan));
      return 0;
    }
    printSummary(plan);
    if (pagePath.empty())
      for (const Entry &entry : plan.entries)
        printEntry(plan, entry);
    return 0;
  });
}
