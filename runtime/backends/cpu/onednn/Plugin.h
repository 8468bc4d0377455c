// The library that holds all of nncc's calls to oneDNN, so that the runtime loads neither unless a
// step needs them.

#pragma once

#include "runtime/backends/Backend.h"

/// The library's one export: how oneDNN runs a layer with a weight or a float `matmul` on one
/// thread, or null. A layer's residual must be in its result's buffer before each run. The caller
/// owns the implementation. The number changes with `Call` or `Implementation`.
extern "C" [[gnu::visibility("default")]] nncc::Implementation *
nncc_select_onednn_1(const nncc::Call &call);

namespace nncc::cpu::onednn {

std::unique_ptr<Implementation> selectConvolution(const Call &call);
std::unique_ptr<Implementation> selectMatmul(const Call &call);

} // namespace nncc::cpu::onednn
