#include "tools/common/Report.h"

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

std::vector<int64_t> liveBytes(const Entry &entry) {
  std::vector<int64_t> live(entry.steps.size());
  for (const schema::AllocationT &allocation : entry.allocations)
    for (uint32_t step = allocation.first_step; step <= allocation.last_step; ++step)
      live[step] = checkedAdd(live[step], allocation.bytes);
  return live;
}

int64_t liveBound(const Plan &plan) {
  int64_t bound = 0;
  for (const Entry &entry : plan.entries)
    for (int64_t live : liveBytes(entry))
      bound = std::max(bound, live);
  return bound;
}

/// The resident size of the libraries and of oneDNN's generated code; see docs/performance.md.
static int64_t runtimeOverhead(const Plan &plan) {
  constexpr int64_t libraries = 20'000'000, eachWeightedLayer = 150'000;
  int64_t bytes = libraries;
  for (const Entry &entry : plan.entries)
    for (const Step &step : entry.steps)
      if (step.call.inputs.size() > 1 && step.call.inputs[1].packing)
        bytes += eachWeightedLayer;
  return bytes;
}

void printSummary(const Plan &plan) {
  auto row = [](const char *label, const std::string &value) {
    std::puts(text("{:<9}{}", label, value).c_str());
  };
  row("target", plan.backend == Backend::Reference
                    ? nameOf(plan.backend)
                    : text("{}, {}, {} thread{}", nameOf(plan.backend), plan.isa, plan.threads,
                           plan.threads == 1 ? "" : "s"));
  int64_t callerBytes = 0;
  for (const Entry &entry : plan.entries) {
    row("entry",
        text("{}, {} step{}", entry.name, entry.steps.size(), entry.steps.size() == 1 ? "" : "s"));
    int64_t bytes = 0;
    for (const auto &[label, tensors] :
         {std::pair("input", &entry.inputs), {"output", &entry.outputs}})
      for (const TensorInfo &tensor : *tensors) {
        row(label, describe(tensor));
        bytes += tensor.bytes();
      }
    callerBytes = std::max(callerBytes, bytes);
  }
  int64_t overhead = runtimeOverhead(plan);
  row("arena", text("{} bytes ({})", plan.arenaBytes, formatBytes(plan.arenaBytes)));
  row("weights", text("{}, mapped from the plan", formatBytes(plan.weightBytes)));
  row("buffers", text("{} of inputs and outputs, the caller's", formatBytes(callerBytes)));
  row("process", text("about {}, with {} for the runtime's code",
                      formatBytes(plan.arenaBytes + plan.weightBytes + callerBytes + overhead),
                      formatBytes(overhead)));
}

} // namespace nncc
