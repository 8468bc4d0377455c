#pragma once

#include "runtime/io/Array.h"
#include "runtime/loader/Plan.h"

namespace nncc {

/// An entry point and a value for each of its inputs.
struct Invocation {
  size_t entry = 0;
  std::vector<io::Array> inputs;
};

/// Reads each NAME=FILE.npy, FILE.npy or FILE.npz of `arguments`, and finds the entry point that
/// takes those shapes. Inputs that are not given are made up if `inventMissing`, and else an error.
Invocation readInputs(const Plan &plan, const std::vector<std::string> &arguments,
                      bool inventMissing);

} // namespace nncc
