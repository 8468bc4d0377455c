#pragma once

#include "runtime/core/Call.h"

#include <memory>

namespace nncc {

/// Plans hold these numbers: only append.
enum class Backend : uint8_t { Reference, Cpu, Cuda };

const char *nameOf(Backend backend);
/// Whether this build of the runtime has it.
bool isAvailable(Backend backend);

/// One way to run one call, and what that way needs.
class Implementation {
public:
  virtual ~Implementation() = default;

  /// Generates code, if there is any to generate. Call it once, before `run`.
  virtual void prepare() {}
  /// The same, for the cuda backend, which chooses its algorithms here.
  virtual void prepareOn(cuda::Device &device, bool allowsTf32) {}
  /// May be called from several threads at once.
  virtual void run(const Buffers &buffers) const = 0;

  std::string name;
  int64_t scratchBytes = 0;
  /// How `run` wants a constant weight packed, if not as the call has it.
  std::optional<Packing> repacking;
};

/// Chooses how to run a verified call with the current `WorkerScope`'s workers. If the weight is
/// packed, it favours a way that reads it as it is.
std::unique_ptr<Implementation> selectImplementation(Backend backend, const Call &call);

} // namespace nncc
