#include "tools/nncc-run/Measure.h"

#include "runtime/backends/cuda/Preparation.h"

#include <fstream>
#include <numeric>

namespace nncc {
namespace {

struct Profiler final : Instance::Observer {
  struct alignas(alignment) Timer {
    Stopwatch stopwatch;
    double milliseconds = 0;
  };

  void before(size_t step, const Buffers &buffers) override {
    if (buffers.device)
      buffers.device->startTimer();
    else
      timers[step].stopwatch = {};
  }
  void after(size_t step, const Buffers &buffers) override {
    timers[step].milliseconds +=
        buffers.device ? buffers.device->stopTimer() : timers[step].stopwatch.milliseconds();
  }

  std::vector<Timer> timers;
};

Json describeGpuWork(const cuda::Report &report, int64_t turns) {
  Json described = {{"launches", report.launches * turns}, {"moved_bytes", report.bytes * turns}};
  if (!report.fallback.empty())
    described["fallback"] = report.fallback;
  if (const std::optional<cuda::Engine> &engine = report.engine)
    described["engine"] = {{"number", engine->number},
                           {"rank", engine->rank},
                           {"workspace_bytes", engine->workspaceBytes},
                           {"first_choice_workspace_bytes", engine->firstChoiceWorkspaceBytes}};
  return described;
}

Json describeStep(const Session &session, size_t entry, size_t index, double milliseconds) {
  const Step &step = session.plan.entries[entry].steps[index];
  // Lanes run side by side.
  milliseconds /=
      std::min<size_t>(session.plan.entries[entry].lanesAround(step), session.instance.threads());
  const Implementation &implementation = *session.executable.choices[entry][index].implementation;
  Json described = {{"name", step.name},
                    {"entry", session.plan.entries[entry].name},
                    {"kernel", step.call.kernel},
                    {"implementation", implementation.name},
                    {"shape", step.call.outputs[0].shape},
                    {"samples", step.samples},
                    {"turns", step.turns.size()},
                    {"recomputes", step.recomputes},
                    {"predicted_ms", step.microseconds / 1e3},
                    {"ms", milliseconds}};
  if (const cuda::Report *report = implementation.report())
    described.update(describeGpuWork(*report, step.turns.size()));
  return described;
}

} // namespace

int64_t peakResidentBytes() {
  // Unlike getrusage's figure, this one does not count the process that started ours.
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;)
    if (word == "VmHWM:")
      status >> kibibytes;
  return kibibytes * 1024;
}

void measure(const Options &options, Session &session, const std::vector<size_t> &entries,
             Json &report) {
  constexpr size_t fewestRuns = 3, mostRuns = 100'000;
  std::vector<Profiler> profilers(session.plan.entries.size());
  if (options.profile)
    for (size_t entry : entries)
      profilers[entry].timers.resize(session.plan.entries[entry].steps.size());
  for (size_t entry : entries)
    session.instance.record(entry);
  std::vector<double> times;
  for (Stopwatch total;
       times.size() < fewestRuns ||
       (times.size() < mostRuns && total.milliseconds() < 1000 * options.seconds);) {
    Stopwatch run;
    for (size_t entry : entries)
      session.instance.run(entry, options.profile ? &profilers[entry] : nullptr);
    times.push_back(run.milliseconds());
  }
  std::ranges::sort(times);
  report["runs"] = times.size();
  report["median_ms"] = times[times.size() / 2];
  report["min_ms"] = times.front();
  report["mean_ms"] = std::reduce(times.begin(), times.end()) / times.size();
  report["p99_ms"] = times[times.size() * 99 / 100];
  for (size_t entry : entries)
    for (size_t step = 0; const Profiler::Timer &timer : profilers[entry].timers)
      report["steps"].push_back(
          describeStep(session, entry, step++, timer.milliseconds / times.size()));
}

} // namespace nncc
