#pragma once

#include "runtime/backends/cuda/Device.h"

#include <map>
#include <optional>

namespace nncc::cuda {

/// What a plan's steps ask of a device as it is loaded. Steps that ask the same share the answer.
class Preparation {
public:
  Preparation(Device &device, bool timesEngines) : device(device), timesEngines(timesEngines) {}

  /// Null if no engine fits. `bytes` are the operands' sizes, for timing the engines.
  std::shared_ptr<const LibraryCall> findEngine(const Request &request,
                                                const LibraryOperands<int64_t> &bytes);
  /// Whether the engine that the library ranks first fits.
  bool fitsFirstChoice(const Request &request);

  /// It is filled in by `compileKernels`, which does them all at once, on several threads.
  std::shared_ptr<const CompiledKernel> requestKernel(const std::string &source);
  void compileKernels();
  /// Leaves the work to the generic kernels, where there is no time to compile.
  void skipKernels(const std::string &reason);

private:
  using Offers = std::vector<std::shared_ptr<const LibraryCall>>;

  Offers &offersFor(const Request &request);
  Offers::value_type fastestOf(const Offers &offers, int64_t workspaceBytes,
                               const LibraryOperands<int64_t> &bytes);

  Device &device;
  bool timesEngines;
  std::vector<std::pair<Request, Offers>> answers;
  std::map<std::string, std::shared_ptr<CompiledKernel>> kernels;
};

/// Where a step's buffers will be, as far as that is the same in every run.
struct Site {
  struct Buffer {
    /// In bytes.
    int alignment = widestAccess;
    /// Whether the first result is written over it.
    bool isOverwritten = false;
  };

  Preparation &preparation;
  /// What the plan has set aside, which may be more than the step asks for.
  int64_t scratchBytes;
  std::vector<Buffer> inputs = {}, outputs = {};
};

/// What one call does on a GPU.
struct Report {
  /// A library's call counts as one.
  int64_t launches = 0;
  /// That its launches read and write, other than in a library's workspace.
  int64_t bytes = 0;
  /// Why it runs on slower kernels than it was planned for, if it does.
  std::string fallback;
  std::optional<Engine> engine;
};

} // namespace nncc::cuda
