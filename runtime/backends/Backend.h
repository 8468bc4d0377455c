#pragma once

#include "runtime/backends/Target.h"
#include "runtime/core/Call.h"

#include <memory>

namespace nncc {

namespace cuda {
struct Report;
struct Site;
} // namespace cuda

/// Whether this build of the runtime has it.
bool isAvailable(Backend backend);

/// One way to run one call, and what that way needs.
class Implementation {
public:
  virtual ~Implementation() = default;

  /// Generates code, if there is any to generate. Call it once, before `run`.
  virtual void prepare() {}
  /// The cuda backend chooses its engines and asks for its kernels here, ahead of `prepare`.
  virtual void prepareOn(const cuda::Site &site) {}
  /// What it does on a GPU. Null for the other backends.
  virtual const cuda::Report *report() const { return nullptr; }
  /// May be called from several threads at once, on a machine that has the target's instructions.
  void execute(const Buffers &buffers) const;
  /// The same, as a part of another implementation, whose target it shares.
  virtual void run(const Buffers &buffers) const = 0;

  /// Whether it can do without `repacking`. With an empty input, no weight is read at all.
  bool readsWeightOf(const Call &call) const {
    return !repacking || repacking == call.inputs[1].packing || call.inputs[0].elements() == 0;
  }

  Target target;
  std::string name;
  bool usesOneDnn = false;
  int64_t scratchBytes = 0;
  /// How `run` wants a constant weight packed, if not as the call has it.
  std::optional<Packing> repacking;
};

/// Chooses how to run a verified call on `target`. If the weight is packed, it favours a way that
/// reads it as it is.
std::unique_ptr<Implementation> selectImplementation(const Target &target, const Call &call);

} // namespace nncc
