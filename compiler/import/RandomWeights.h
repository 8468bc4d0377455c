#pragma once

#include "runtime/core/Array.h"

#include <string_view>

namespace nncc {

/// What a weight is for, which decides the range of a made-up value.
enum class WeightRole : uint8_t {
  Matrix, ///< Its first axis is the output's.
  Shift,
  Scale, ///< Positive, as a variance must be.
  State, ///< Not a weight unless the model stores it: otherwise an input.
};

/// Values that keep a deep network's activations moderate. They depend only on the arguments.
Array randomWeight(std::string_view name, const Shape &shape, WeightRole role);

} // namespace nncc
