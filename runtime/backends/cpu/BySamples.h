#pragma once

#include "runtime/backends/Backend.h"

namespace nncc::cpu {

/// Which inputs have samples along their first axis, if the call can take a few samples at a time.
/// Each result then has samples too, or is a sum or a moment over them.
std::optional<std::vector<bool>> inputsWithSamples(const Call &call);

/// Runs such a call on bfloat16 activations, through float32 copies of a few samples. Null if it is
/// not such a call.
std::unique_ptr<Implementation> selectBySamples(const Call &call);

} // namespace nncc::cpu
