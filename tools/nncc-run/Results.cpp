#include "tools/nncc-run/Results.h"

namespace nncc {

/// The row-major positions and the values of an output's largest few elements.
static Json largestElements(const Array &array) {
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

Json describeOutputs(const NamedArrays &outputs) {
  Json list = Json::array();
  for (const auto &[name, array] : outputs) {
    list.push_back(toJson({name, array.type, array.shape}));
    list.back()["largest"] = largestElements(array);
  }
  return list;
}

static void printProfile(const Json &steps) {
  double total = 0;
  for (const Json &step : steps)
    total += step["ms"].get<double>();
  std::puts(text("{:>9}{:>7}  {:<22}{:<32}{:<20}node", "ms", "share", "kernel", "implementation",
                 "result")
                .c_str());
  for (const Json &step : steps) {
    double ms = step["ms"];
    std::puts(text("{:>9.3f}{:>6.1f}%  {:<22}{:<31} {:<19} {}", ms, 100 * ms / total,
                   step["kernel"].get<std::string>(), step["implementation"].get<std::string>(),
                   formatShape(step["shape"].get<Shape>()),
                   nodeLabel(step["name"], step["recomputes"]))
                  .c_str());
  }
  std::map<std::string, int> fallbacks;
  for (const Json &step : steps)
    if (step.contains("fallback"))
      ++fallbacks[step["fallback"]];
  for (const auto &[reason, count] : fallbacks)
    std::puts(
        text("{} step{} on slower kernels: {}", count, count == 1 ? "" : "s", reason).c_str());
}

static void printOutput(const Json &output) {
  std::puts(text("{}: {} {}", output["name"].get<std::string>(), output["dtype"].get<std::string>(),
                 formatShape(output["shape"].get<Shape>()))
                .c_str());
  if (!output.contains("largest"))
    return;
  std::string largest;
  for (const Json &element : output["largest"])
    largest +=
        text("  [{}] {:.6g}", element["index"].get<int64_t>(), element["value"].get<double>());
  std::puts(text("  largest:{}", largest).c_str());
}

void printReport(const Json &report) {
  if (report.contains("steps"))
    printProfile(report["steps"]);
  if (report.contains("outputs"))
    std::ranges::for_each(report["outputs"], printOutput);
  if (report.contains("accuracy"))
    std::puts(text("accuracy: {:.2f}%, {} of {}", 100 * report["accuracy"].get<double>(),
                   report["correct"].get<int64_t>(), report["labels"].get<int64_t>())
                  .c_str());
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

} // namespace nncc
