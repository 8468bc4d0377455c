#pragma once

#include "compiler/io/DataSet.h"
#include "runtime/loader/Plan.h"
#include "tools/nncc-run/Options.h"

namespace nncc {

/// The position of an entry point among some candidates, and a value for each of its inputs.
struct Invocation {
  size_t entry = 0;
  io::Batch inputs;
};

/// Reads the options' inputs, whose names must be `known`, and finds the candidate that takes those
/// shapes. Inputs that are not given are made up for timing, and else an error.
Invocation readInputs(std::span<const Entry> candidates, const std::vector<TensorInfo> &known,
                      const Options &options);

/// Throws if a file is given for an input that is not `known`, or if it is unclear for which.
void requireKnownInputs(const io::DataFiles &files, const std::vector<TensorInfo> &known);

} // namespace nncc
