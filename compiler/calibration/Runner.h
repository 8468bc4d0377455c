#pragma once

#include "compiler/PlanWriter.h"
#include "compiler/io/DataSet.h"
#include "runtime/loader/Instance.h"

namespace nncc {

/// Runs one entry point of a lowered module inside the compiler, on a plan held in memory.
class Runner {
public:
  Runner(mlir::ModuleOp lowered, const Target &target, size_t entry);

  /// Chooses the kernels for later runs, which are otherwise this machine's best.
  void runOn(Isa isa);
  /// The results are overwritten by the next run.
  const io::Batch &run(const io::Batch &inputs, Instance::Observer *observer = nullptr);

  const Entry &entry() const { return plan.entries[entryNumber]; }
  /// The bytes of a weight, which experiments may change.
  std::span<std::byte> weight(Place place);

private:
  std::span<const std::byte> serialize(mlir::ModuleOp lowered, const Target &target);

  size_t entryNumber;
  AlignedBuffer bytes;
  Plan plan;
  std::optional<Executable> executable;
  std::optional<Instance> instance;
  io::Batch outputs;
};

} // namespace nncc
