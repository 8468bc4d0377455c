#pragma once

#include "runtime/loader/DeviceWeights.h"

#include <mutex>

namespace nncc {

/// A plan with an implementation chosen for each step, for one machine. Instances on any threads
/// may share it.
class Executable {
public:
  /// An offset into the extra buffer, or none if the step gets by with what the plan holds.
  using Extra = std::optional<int64_t>;
  struct Choice {
    /// Null if there is nothing to compute.
    std::shared_ptr<Implementation> implementation;
    Extra weight, scratch;
    /// See `nncc::isUpload`. A copy from the host then stands in for the implementation.
    bool isUpload = false;
  };

  /// Only chooses. `plan` must outlive it. It runs only on a machine that has `isa`.
  explicit Executable(const Plan &plan, Isa isa = hostIsa());

  /// Generates the kernels' code, the first time, and fills an instance's extra buffer.
  void prepare(std::byte *extra);
  /// For a cuda plan, the first time, chooses the libraries' engines, compiles the kernels and
  /// copies the weights to the GPU.
  void prepareOn(cuda::Device &device);
  /// The same, but it times the engines. Throws unless it is the first time.
  void tuneOn(cuda::Device &device);
  const std::byte *weightOnDevice(size_t segment) const {
    return deviceMemory.get() + *deviceWeights->offsets[segment];
  }

  /// For a step of a cuda plan that has other sizes than it was loaded with.
  static void prepareOn(cuda::Device &device, const Entry &entry, const Step &step,
                        Implementation &implementation);
  /// How to run `step`, which is the one of `planned` at other sizes, in the memory that that one
  /// has. Throws if there is no way.
  Choice chooseAgain(const Step &step, const Choice &planned) const;

  const Plan &plan;
  const Isa isa;
  /// What this machine needs beyond the arena: repacked weights, then larger scratch.
  int64_t extraBytes = 0;
  /// By entry point and step.
  std::vector<std::vector<Choice>> choices;

private:
  struct Repacking {
    uint32_t segment;
    ElementType type;
    Packing from, to;
    bool operator==(const Repacking &) const = default;
  };
  Choice choose(const Step &step);
  int64_t reserve(Repacking repacking);
  void reserveScratch();
  void load(cuda::Device &device, bool timesEngines);
  /// Calls `visitor(entry, step, choice)` on each.
  void forEachChoice(auto visitor);

  std::vector<std::pair<Repacking, int64_t>> repackings;
  std::mutex mutex;
  bool isPrepared = false;
  std::optional<DeviceWeights> deviceWeights;
  std::shared_ptr<std::byte> deviceMemory;
  int deviceOrdinal = 0;
};

} // namespace nncc
