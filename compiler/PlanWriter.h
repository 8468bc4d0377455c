#pragma once

#include "compiler/Compiler.h"
#include "dialects/plan/Dialect.h"

namespace nncc {

/// The arena that a module's entry points share, once their buffers are placed.
int64_t arenaBytes(mlir::ModuleOp module);

/// The name that a plan has for one of a function's arguments.
std::string inputName(mlir::func::FuncOp function, unsigned argument);

/// Turns a module of `plan` functions, with their buffers placed, into a plan file.
class PlanWriter {
public:
  /// `module` must outlive the writer.
  PlanWriter(mlir::ModuleOp module, const Target &target);

  const schema::PlanT &description() const { return stored; }
  int64_t fileBytes() const;
  /// Passes the file's bytes to `sink`, in order.
  void write(llvm::function_ref<void(std::span<const std::byte>)> sink) const;

private:
  struct Weight {
    io::Array array;
    std::optional<Packing> packing;
  };

  void addEntry(mlir::func::FuncOp function);
  std::unique_ptr<schema::OperandT> describe(Value operand);
  uint32_t segmentFor(plan::WeightOp op);

  schema::PlanT stored;
  flatbuffers::FlatBufferBuilder header;
  /// One for each segment.
  std::vector<Weight> weights;
  std::multimap<uint64_t, uint32_t> segmentsByHash;
};

} // namespace nncc
