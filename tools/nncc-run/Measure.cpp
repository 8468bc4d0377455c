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
    /// What the step last ran as, if its sizes vary and it is not in a group.
    std::optional<Task> task;
  };

  void before(const Task &task, const Buffers &buffers) override {
    if (buffers.device)
      buffers.device->startTimer();
    else
      timerOf(task).stopwatch = {};
  }
  void after(const Task &task, const Buffers &buffers) override {
    Timer &timer = timerOf(task);
    timer.milliseconds +=
        buffers.device ? buffers.device->stopTimer() : timer.stopwatch.milliseconds();
    if (task.step->varies())
      timer.task = task;
  }
  Timer &timerOf(const Task &task) { return timers[task.index][task.step->lane]; }
  /// By step and lane, since the lanes of a group share its steps.
  std::vector<std::vector<Timer>> timers;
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

Json describeStep(const Session &session, size_t entry, size_t index,
                  std::span<const Profiler::Timer> lanes, size_t runs) {
  Task task{index, &session.plan.entries[entry].steps[index],
            &session.executable.choices[entry][index]};
  if (lanes[0].task && lanes[0].task->choice->implementation)
    task = *lanes[0].task;
  double milliseconds = 0;
  for (const Profiler::Timer &lane : lanes)
    milliseconds += lane.milliseconds / runs;
  // Lanes run side by side.
  milliseconds /= std::min<size_t>(lanes.size(), session.instance.threads());
  const Step &step = *task.step;
  const Implementation &implementation = *task.choice->implementation;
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
      for (const Step &step : session.plan.entries[entry].steps)
        profilers[entry].timers.emplace_back(session.plan.entries[entry].lanesAround(step));
  for (size_t entry : entries)
    session.instance.record(entry);
  std::vector<double> times;
  for (Stopwatch total;
       times.size() < fewestRuns ||
       (times.size() < mostRuns && total.milliseconds() < 1000 * options.seconds);) {
    // Every run starts as the first did.
    if (session.plan.keepsState())
      session.instance.state().reset();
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
    for (size_t step = 0; const auto &lanes : profilers[entry].timers)
      report["steps"].push_back(describeStep(session, entry, step++, lanes, times.size()));
}

} // namespace nncc
