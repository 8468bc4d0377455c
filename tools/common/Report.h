#pragma once

#include "runtime/loader/Plan.h"

#include <nlohmann/json.hpp>

namespace nncc {

using Json = nlohmann::ordered_json;

/// Prints to standard output. Names that are not UTF-8 are repaired, not refused.
void printJson(const Json &value);

/// "5.23 MB", where MB is 10^6 bytes.
std::string formatBytes(int64_t bytes);
/// "data: float32 1x3x224x224".
std::string describe(const TensorInfo &tensor);
/// {name, dtype, shape}.
Json toJson(const TensorInfo &tensor);
/// What a table calls a step.
std::string nodeLabel(const std::string &name, bool recomputes);
/// "1.00 MB of weights, 1.00 MB of gradients, 0 B of optimizer state".
std::string describeState(const Plan &plan);

/// The arena bytes in use during each step, the state included.
std::vector<int64_t> liveBytes(const Plan &plan, const Entry &entry);
/// The largest of those in any entry point.
int64_t liveBound(const Plan &plan);

/// Prints a plan's target, inputs and outputs, and the memory that running it takes.
void printSummary(const Plan &plan);

} // namespace nncc
