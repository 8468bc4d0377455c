#pragma once

#include "compiler/Compiler.h"
#include "compiler/StepWriter.h"

namespace nncc {

/// The arena that a module's entry points share, once their buffers are placed.
int64_t arenaBytes(mlir::ModuleOp module);

/// Turns a module of `plan` functions, with their buffers placed, into a plan file.
class PlanWriter {
public:
  /// `module` must outlive the writer.
  PlanWriter(mlir::ModuleOp module, const Target &target, bool prefersMemory = false);

  const schema::PlanT &description() const { return stored; }
  int64_t fileBytes() const;
  /// Passes the file's bytes to `sink`, in order.
  void write(llvm::function_ref<void(std::span<const std::byte>)> sink) const;

private:
  struct Weight {
    Array array;
    std::optional<Packing> packing;
  };

  void addVariables(mlir::ModuleOp module);
  /// One, or two if it pauses, or a portion of the last if it is a remainder.
  void addEntries(mlir::func::FuncOp function);
  uint32_t segmentFor(mlir::ElementsAttr value, const Layout &layout);

  Target target;
  schema::PlanT stored;
  flatbuffers::FlatBufferBuilder header;
  /// Of the current entry point.
  std::optional<StepWriter> steps;
  /// One for each segment.
  std::vector<Weight> weights;
  std::multimap<uint64_t, uint32_t> segmentsByHash;
};

} // namespace nncc
