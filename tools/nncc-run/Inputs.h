#pragma once

#include "compiler/io/DataSet.h"
#include "runtime/loader/Plan.h"

namespace nncc {

/// The position of an entry point among some candidates, and a value for each of its inputs.
struct Invocation {
  size_t entry = 0;
  io::Batch inputs;
};

/// Reads each NAME=FILE.npy, FILE.npy or FILE.npz of `arguments`, whose names must be `known`, and
/// finds the candidate that takes those shapes. Inputs that are not given are made up if
/// `inventMissing`, and else an error.
Invocation readInputs(std::span<const Entry> candidates, const std::vector<TensorInfo> &known,
                      const std::vector<std::string> &arguments, bool inventMissing);

/// Throws if a file is given for an input that is not `known`, or if it is unclear for which.
void requireKnownInputs(const io::DataFiles &files, const std::vector<TensorInfo> &known);

} // namespace nncc
