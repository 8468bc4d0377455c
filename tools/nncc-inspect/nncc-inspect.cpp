// Shows where a plan's memory goes.

#include "tools/common/Report.h"
#include "tools/common/Tool.h"

using namespace nncc;

namespace {

struct Peak {
  size_t step = 0;
  /// The largest first.
  std::vector<schema::AllocationT> allocations;
};

Peak findPeak(const Entry &entry) {
  std::vector<int64_t> live = liveBytes(entry);
  Peak peak{static_cast<size_t>(std::ranges::max_element(live) - live.begin()), {}};
  for (const schema::AllocationT &allocation : entry.allocations)
    if (allocation.first_step <= peak.step && peak.step <= allocation.last_step)
      peak.allocations.push_back(allocation);
  std::ranges::stable_sort(peak.allocations, std::greater{}, &schema::AllocationT::bytes);
  return peak;
}

void printEntry(const Entry &entry) {
  std::vector<int64_t> live = liveBytes(entry);
  std::puts(text("\nSteps of {}\n{:>5}  {:<15}{:<22}{:>12}{:>10}  node", entry.name, "step",
                 "kernel", "result", "live bytes", "scratch")
                .c_str());
  for (size_t i = 0; i < entry.steps.size(); ++i) {
    const Step &step = entry.steps[i];
    std::puts(text("{:>5}  {:<15}{:<22}{:>12}{:>10}  {}", i, step.call.kernel,
                   formatShape(step.call.outputs[0].shape), live[i], step.scratchBytes, step.name)
                  .c_str());
  }
  Peak peak = findPeak(entry);
  if (peak.allocations.empty())
    return;
  std::puts(text("\nLive at the peak: {} in step {}\n{:>12}{:>12}{:>12}  node",
                 formatBytes(live[peak.step]), peak.step, "bytes", "offset", "steps")
                .c_str());
  for (const schema::AllocationT &allocation : peak.allocations)
    std::puts(text("{:>12}{:>12}{:>12}  {}", allocation.bytes, allocation.offset,
                   text("{}-{}", allocation.first_step, allocation.last_step), allocation.name)
                  .c_str());
}

Json toJson(const std::vector<TensorInfo> &tensors) {
  Json list = Json::array();
  for (const TensorInfo &tensor : tensors)
    list.push_back(
        {{"name", tensor.name}, {"dtype", nameOf(tensor.type)}, {"shape", tensor.shape}});
  return list;
}

Json toJson(const Entry &entry) {
  std::vector<int64_t> live = liveBytes(entry);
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
                     {"scratch_bytes", step.scratchBytes}});
  }
  Peak peak = findPeak(entry);
  for (const schema::AllocationT &allocation : peak.allocations)
    atPeak.push_back(
        {{"name", allocation.name}, {"bytes", allocation.bytes}, {"offset", allocation.offset}});
  return {
      {"name", entry.name}, {"inputs", toJson(entry.inputs)}, {"outputs", toJson(entry.outputs)},
      {"steps", steps},     {"peak_step", peak.step},         {"live_at_peak", atPeak}};
}

Json toJson(const Plan &plan) {
  Json entries = Json::array();
  for (const Entry &entry : plan.entries)
    entries.push_back(toJson(entry));
  return {{"format_version", plan.version},
          {"target", nameOf(plan.backend)},
          {"isa", plan.isa},
          {"threads", plan.threads},
          {"arena_bytes", plan.arenaBytes},
          {"weight_bytes", plan.weightBytes},
          {"live_bound_bytes", liveBound(plan)},
          {"inputs", entries[0]["inputs"]},
          {"outputs", entries[0]["outputs"]},
          {"entries", entries}};
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): only if options clash.
  CLI::App app("Lists a plan's steps and shows where its memory goes.", "nncc-inspect");
  std::string path;
  bool asJson = false;
  app.add_option("PLAN", path, "A plan written by nncc")->required();
  app.add_flag("--json", asJson, "Print JSON");
  return runTool(app, argc, argv, [&] {
    Plan plan(path);
    if (asJson) {
      printJson(toJson(plan));
      return 0;
    }
    printSummary(plan);
    std::ranges::for_each(plan.entries, printEntry);
    return 0;
  });
}
