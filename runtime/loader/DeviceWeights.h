#pragma once

#include "runtime/loader/Plan.h"

namespace nncc {

/// Whether a step of a cuda plan only gives a variable its initial value. That comes straight from
/// the plan, so that the GPU does not hold a trained weight twice.
bool isUpload(const Plan &plan, const Entry &entry, const Step &step);

/// Where the weight segments that kernels read lie on a GPU.
struct DeviceWeights {
  explicit DeviceWeights(const Plan &plan);

  /// By segment. Nothing for one that stays on the host.
  std::vector<std::optional<int64_t>> offsets;
  int64_t bytes = 0;
};

} // namespace nncc
