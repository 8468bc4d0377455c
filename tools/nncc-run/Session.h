#pragma once

#include "compiler/io/DataSet.h"
#include "runtime/loader/Instance.h"

#include <list>

namespace nncc {

using NamedArrays = std::vector<NamedArray>;

/// A plan that is ready to run, and the files that the run has written so far.
class Session {
public:
  Session(const Plan &plan, int threads, bool tunes);

  /// Borrows as many of the first `inputs` as the entry point takes.
  void bindInputs(size_t entry, std::span<const Array> inputs);
  /// Allocates the outputs for the bound inputs' shapes, which each run then overwrites.
  NamedArrays bindOutputs(size_t entry);
  /// Gives those the shapes that the last run found.
  void trimOutputs(size_t entry, NamedArrays &outputs);
  /// Views of some variables where they lie, or copies of them from a GPU.
  NamedArrays variables(const std::function<bool(const Variable &)> &isWanted);

  /// A file that appears at `commitFiles`, so that a run that fails overwrites nothing.
  io::OutputFile &createFile(const std::string &path) { return files.emplace_back(path); }
  void commitFiles();

  const Plan &plan;
  Executable executable;
  Instance instance;

private:
  std::list<io::OutputFile> files;
};

} // namespace nncc
