#pragma once

#include "compiler/Compiler.h"
#include "dialects/plan/Dialect.h"

namespace nncc {

/// The arena that a module's entry points share, once their buffers are placed.
int64_t arenaBytes(mlir::ModuleOp module);

/// Turns a module of `plan` functions, with their buffers placed, into a plan file.
class PlanWriter {
public:
  /// `module` must outlive the writer.
  PlanWriter(mlir::ModuleOp module, const Target &target);

  const schema::PlanT &description() const { return stored; }
  void write(const std::string &path) const;

private:
  struct Weight {
    io::Array array;
    std::optional<Packing> packing;
  };

  void addEntry(mlir::func::FuncOp function);
  std::unique_ptr<schema::OperandT> describe(Value operand);
  uint32_t segmentFor(plan::WeightOp op);

  schema::PlanT stored;
  /// One for each segment.
  std::vector<Weight> weights;
  std::multimap<uint64_t, uint32_t> segmentsByHash;
};

} // namespace nncc
