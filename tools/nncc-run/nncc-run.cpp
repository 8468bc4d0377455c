// Runs, times or profiles a plan.

#include "runtime/io/NumPy.h"
#include "runtime/loader/Instance.h"
#include "tools/common/Report.h"
#include "tools/common/Tool.h"
#include "tools/nncc-run/Inputs.h"

#include <chrono>
#include <fstream>
#include <numeric>

using namespace nncc;

namespace {

struct Options {
  std::string plan, output;
  std::vector<std::string> inputs;
  int threads = 0;
  double seconds = 2;
  bool bench = false, profile = false, json = false;
};

class Stopwatch {
public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

struct Profiler final : Instance::Observer {
  void before(size_t, const Buffers &) override { stopwatch = {}; }
  void after(size_t step, const Buffers &) override {
    milliseconds[step] += stopwatch.milliseconds();
  }

  Stopwatch stopwatch;
  std::vector<double> milliseconds;
};

/// Unlike getrusage's figure, this one does not count the process that started ours.
int64_t peakResidentBytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;)
    if (word == "VmHWM:")
      status >> kibibytes;
  return kibibytes * 1024;
}

/// The row-major positions and the values of an output's largest few elements.
Json largestElements(const io::Array &array) {
  constexpr size_t shown = 5;
  std::vector<std::pair<double, int64_t>> best;
  for (int64_t i = 0, count = array.elements(); i < count; ++i) {
    auto value = load<double>(array.type, array.data, i);
    auto place = std::ranges::find_if(best, [&](auto other) { return value > other.first; });
    best.insert(place, {value, i});
    best.resize(std::min(best.size(), shown));
  }
  Json list = Json::array();
  for (auto [value, index] : best)
    list.push_back({{"index", index}, {"value", value}});
  return list;
}

/// Runs the entry point over and over, and adds the times to `report`.
void measure(const Options &options, const Executable &executable, Instance &instance, size_t entry,
             Json &report) {
  constexpr size_t fewestRuns = 3, mostRuns = 100'000;
  const std::vector<Step> &steps = executable.plan.entries[entry].steps;
  std::vector<double> times;
  Profiler profiler;
  profiler.milliseconds.resize(options.profile ? steps.size() : 0);
  for (Stopwatch total;
       times.size() < fewestRuns ||
       (times.size() < mostRuns && total.milliseconds() < 1000 * options.seconds);) {
    Stopwatch run;
    instance.run(entry, options.profile ? &profiler : nullptr);
    times.push_back(run.milliseconds());
  }
  std::ranges::sort(times);
  report["runs"] = times.size();
  report["median_ms"] = times[times.size() / 2];
  report["min_ms"] = times.front();
  for (size_t i = 0; i < profiler.milliseconds.size(); ++i)
    report["steps"].push_back(
        {{"name", steps[i].name},
         {"kernel", steps[i].call.kernel},
         {"implementation", executable.choices[entry][i].implementation->name},
         {"shape", steps[i].call.outputs[0].shape},
         {"ms", profiler.milliseconds[i] / times.size()}});
}

void printProfile(const Json &steps) {
  double total = 0;
  for (const Json &step : steps)
    total += step["ms"].get<double>();
  std::puts(text("{:>9}{:>7}  {:<15}{:<32}{:<20}node", "ms", "share", "kernel", "implementation",
                 "result")
                .c_str());
  for (const Json &step : steps) {
    double ms = step["ms"];
    std::puts(text("{:>9.3f}{:>6.1f}%  {:<15}{:<31} {:<19} {}", ms, 100 * ms / total,
                   step["kernel"].get<std::string>(), step["implementation"].get<std::string>(),
                   formatShape(step["shape"].get<Shape>()), step["name"].get<std::string>())
                  .c_str());
  }
}

void printReport(const Json &report, const Entry &entry) {
  if (report.contains("steps"))
    printProfile(report["steps"]);
  for (size_t i = 0; i < entry.outputs.size(); ++i) {
    std::string largest;
    for (const Json &element : report["outputs"][i]["largest"])
      largest +=
          text("  [{}] {:.6g}", element["index"].get<int64_t>(), element["value"].get<double>());
    std::puts(text("{}\n  largest:{}", describe(entry.outputs[i]), largest).c_str());
  }
  std::puts(text("arena: {} bytes", report["arena_bytes"].get<int64_t>()).c_str());
  if (int64_t extra = report["extra_bytes"]; extra > 0)
    std::puts(text("extra: {}, because the plan was made for another target", formatBytes(extra))
                  .c_str());
  if (report.contains("median_ms"))
    std::puts(
        text("median {:.3f} ms over {} runs on {} threads; loaded in {:.1f} ms; peak resident {}",
             report["median_ms"].get<double>(), report["runs"].get<int>(),
             report["threads"].get<int>(), report["load_ms"].get<double>(),
             formatBytes(report["peak_rss_bytes"]))
            .c_str());
}

int run(const Options &options) {
  io::requireDistinct(options.plan, options.output);
  for (const std::string &input : options.inputs)
    io::requireDistinct(splitAssignment(input).second, options.output);

  Stopwatch loading;
  Plan plan(options.plan);
  Executable executable(plan, options.threads);
  Instance instance(executable);
  Json report = {{"load_ms", loading.milliseconds()},
                 {"threads", executable.threads},
                 {"arena_bytes", plan.arenaBytes},
                 {"extra_bytes", executable.extraBytes}};

  bool measures = options.bench || options.profile;
  auto [entry, inputs] = readInputs(plan, options.inputs, measures);
  for (size_t i = 0; i < inputs.size(); ++i)
    instance.bindInput(entry, i, inputs[i].bytes());
  std::vector<io::NamedArray> outputs;
  for (const TensorInfo &output : plan.entries[entry].outputs) {
    auto [array, data] = io::Array::allocate(output.type, output.shape);
    instance.bindOutput(entry, outputs.size(),
                        {static_cast<std::byte *>(data), array.bytes().size()});
    outputs.push_back({output.name, array});
  }

  instance.run(entry);
  if (measures)
    measure(options, executable, instance, entry, report);
  report["peak_rss_bytes"] = peakResidentBytes();
  report["entry"] = plan.entries[entry].name;
  for (const auto &[name, array] : outputs)
    report["outputs"].push_back({{"name", name},
                                 {"dtype", nameOf(array.type)},
                                 {"shape", array.shape},
                                 {"largest", largestElements(array)}});
  if (!options.output.empty())
    io::writeNpz(options.output, outputs);
  if (options.json)
    printJson(report);
  else
    printReport(report, plan.entries[entry]);
  return 0;
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): only if options clash.
  CLI::App app("Runs a plan.", "nncc-run");
  Options options;
  app.add_option("PLAN", options.plan, "A plan written by nncc")->required();
  app.add_option("--input", options.inputs, "An input's value; or a .npz with several, by name")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  app.add_option("-o", options.output, "Save the outputs")->type_name("OUT.npz");
  app.add_option("--threads", options.threads, "Use fewer workers than the plan allows")
      ->check(CLI::PositiveNumber);
  app.add_flag("--bench", options.bench, "Time repeated runs, making up any input not given");
  app.add_flag("--profile", options.profile, "As --bench, with the time of each step");
  app.add_option("--seconds", options.seconds, "How long to measure")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_flag("--json", options.json, "Print JSON");
  return runTool(app, argc, argv, [&] { return run(options); });
}
