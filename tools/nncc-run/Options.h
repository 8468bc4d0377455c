#pragma once

#include "compiler/io/DataSet.h"
#include "tools/common/Training.h"

namespace CLI {
class App;
} // namespace CLI

namespace nncc {

/// The command line of nncc-run.
struct Options {
  std::string plan, output, trace;
  std::vector<std::string> inputs;
  io::ImageOptions images;
  int threads = 0;
  double seconds = 2;
  bool bench = false, profile = false, json = false, verify = false, tune = false;

  std::vector<std::string> data;
  std::optional<int> epochs;
  int accumulate = 1;
  std::optional<float> learningRate;
  float gradientScale = 1;
  std::optional<uint32_t> seed;
  std::string lastBatch = "drop", savedWeights, savedState, resumedState;
  bool shuffle = false, evaluate = false;

  void addTo(CLI::App &app);
  /// Throws `UsageError` unless the options, as `app` has parsed them, suit each other and a plan
  /// with the entry points `training`.
  void check(const CLI::App &app, const std::optional<TrainingEntries> &training) const;
  /// Throws if an output cannot be written, or would replace a file that the run needs.
  void checkFiles() const;
  void warnIfNothingIsSaved() const;

  bool measures() const { return bench || profile; }
  bool saves() const { return !savedWeights.empty() || !savedState.empty(); }
  /// Whether there is no step to take, as when turning a state into weights.
  bool onlySaves() const { return saves() && inputs.empty() && output.empty() && !learningRate; }
  bool trainsOnData() const { return !data.empty() && (epochs || !evaluate); }
  bool fillsLastBatch() const { return lastBatch == "fill"; }
  io::DataFiles dataFiles() const;
};

} // namespace nncc
