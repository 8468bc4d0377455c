#pragma once

#include "runtime/backends/Backend.h"

namespace nncc {

/// Runs a call that has bfloat16 operands on the host, through float32 copies of them.
std::unique_ptr<Implementation> selectWidened(const Target &target, const Call &call);

} // namespace nncc
