#pragma once

#include "compiler/SizeWriter.h"
#include "dialects/nn/Growth.h"
#include "dialects/nn/RunTime.h"
#include "passes/Passes.h"

namespace nncc {

/// Writes the steps of one entry point. A routine's are written in place of its call, between
/// jumps.
class StepWriter {
public:
  /// Gives the segment that holds a weight in some arrangement.
  using SegmentFinder = std::function<uint32_t(mlir::ElementsAttr, const Layout &)>;

  /// Where a buffer starts. The offset counts elements.
  struct Location {
    schema::Space space;
    uint32_t index = 0;
    Size offset = 0;
  };
  /// What a function's arguments, results and arena stand for.
  struct Frame {
    std::vector<Location> inputs, outputs;
    int64_t base = 0;
    /// Those that still have a symbol with no value.
    std::vector<nn::Requirement> waiting = {};
  };

  StepWriter(schema::PlanT &plan, const Target &target, SegmentFinder segmentFor);

  /// Of a function whose results from `firstOutput` on are the entry point's outputs.
  Frame enter(FuncOp function, size_t firstOutput);
  void addCall(plan::CallOp call, Frame &frame);

  static std::unique_ptr<schema::OperandT> describe(const Layout &layout, schema::Space space,
                                                    uint32_t index = 0);

  schema::EntryT &entry;
  SizeWriter sizes;

private:
  void addGrowth(const nn::Growth &growth);
  Location locate(Value buffer, const Frame &frame);
  std::unique_ptr<schema::OperandT> describe(SizedLayout layout, const Location &location);
  std::unique_ptr<schema::OperandT> describe(Value buffer, const Location &location);
  schema::StepT &addStep(const Call &call, std::string name, int workers);
  schema::StepT &addWhole(plan::CallOp op, int workers, llvm::function_ref<Location(Value)> place);
  void addKernel(plan::CallOp op, Frame &frame);
  void addBands(plan::CallOp group, const Frame &frame);
  void addGroup(plan::CallOp group, const Frame &frame);

  // These are in ControlWriter.cpp.
  schema::ControlT &addControl(const std::string &name, schema::Action action, uint32_t value = 0,
                               uint32_t other = 0);
  void assign(const std::string &name, const Size &symbol, const Size &value);
  /// Makes `jump` lead to whatever is written next.
  void land(schema::ControlT &jump) const;
  void addReadyRequirements(Frame &frame, std::vector<std::unique_ptr<schema::ControlT>> &list);
  Frame frameFor(plan::CallOp control, const Frame &caller);
  void addRoutine(FuncOp routine, Frame frame);
  void addCopy(const std::string &name, Value like, const Location &from, const Location &to);
  /// Gives the symbols in the call's first results the sizes of `sources`, all at once.
  void takeSizes(plan::CallOp control, ValueRange sources);
  void addBranch(plan::CallOp op, const Frame &frame);
  void addLoop(plan::CallOp op, const Frame &frame);

  schema::PlanT &plan;
  Target target;
  SegmentFinder segmentFor;
  std::set<Symbol> defined;
};

} // namespace nncc
