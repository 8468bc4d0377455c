#pragma once

#include "compiler/import/Importer.h"
#include "compiler/io/Images.h"
#include "runtime/loader/Plan.h"

namespace nncc {

struct Int8Options {
  enum class Method : uint8_t { MinMax, Entropy, Percentile };

  /// Files. The ranges come from `ranges` if it is given, and else from `data`.
  std::string data, ranges, savedRanges;
  io::ImageOptions images;
  Method method = Method::MinMax;
  double percentile = 99.99;
  std::vector<std::string> keepFloat;
  bool force = false;
};

struct TrainingOptions {
  /// Empty for none.
  std::string loss;
  AddOptimizerPassOptions optimizer;
  std::vector<std::string> frozen, inputGradients;
};

struct CompileOptions {
  enum class Preference : uint8_t { Balance, Speed, Memory };
  enum class Emit : uint8_t { Binary, NN, Plan };

  ImportOptions import;
  Target target;
  /// "-" is standard output, for MLIR. Empty for nothing but the report.
  std::string output;
  Emit emit = Emit::Binary;
  std::vector<std::string> disabledPasses;
  std::optional<int64_t> memoryBudget;
  Preference preference = Preference::Balance;
  bool wantsMemoryCurve = false;
  /// How layers and embeddings store them. Empty for as the model does.
  std::string weights;
  std::optional<Int8Options> int8;
  std::optional<TrainingOptions> training;
};

/// The passes that only improve a plan, and so may be disabled.
std::vector<std::string> optionalPasses();

struct Compilation {
  /// The description of a binary plan. Null for MLIR.
  std::unique_ptr<Plan> plan;
  /// Lines that tell the user what trains, which kernels run, what int8 cost, and what memory
  /// costs.
  std::string report;
};

/// Compiles a model and writes the result, printing warnings on the way. Throws `Error`, and then
/// has written nothing.
Compilation compile(CompileOptions options);

} // namespace nncc
