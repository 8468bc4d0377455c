// How branches, loops and requirements become controls between steps.

#include "compiler/Routines.h"
#include "compiler/StepWriter.h"
#include "passes/memory/Storage.h"

namespace nncc {

using schema::Action;

static ValueRange resultsOf(FuncOp routine) {
  return routine.front().getTerminator()->getOperands();
}

schema::ControlT &StepWriter::addControl(const std::string &name, Action action, uint32_t value,
                                         uint32_t other) {
  return append(entry.controls) = {
             {}, name, static_cast<uint32_t>(entry.steps.size()), action, value, other, 0};
}

void StepWriter::assign(const std::string &name, const Size &symbol, const Size &value) {
  if (const Symbol *assigned = symbol.asSymbol()) {
    const uint32_t number = sizes.numberOf(value);
    addControl(name, Action::Assign, number, sizes.numberOf(*assigned));
    defined.insert(*assigned);
  }
}

void StepWriter::land(schema::ControlT &jump) const {
  jump.other = entry.controls.size();
  jump.offset = std::ssize(entry.steps);
}

void StepWriter::addReadyRequirements(Frame &frame,
                                      std::vector<std::unique_ptr<schema::ControlT>> &list) {
  std::erase_if(frame.waiting, [&](const nn::Requirement &requirement) {
    std::set<Symbol> symbols;
    Sizes{requirement.value, requirement.other}.collectSymbols(symbols);
    if (!std::ranges::includes(defined, symbols))
      return false;
    append(list) = {{},
                    requirement.node,
                    static_cast<uint32_t>(entry.steps.size()),
                    requirement.isEquality ? Action::RequireEqual : Action::RequireAtMost,
                    sizes.numberOf(requirement.value),
                    sizes.numberOf(requirement.other),
                    0};
    return true;
  });
}

StepWriter::Frame StepWriter::frameFor(plan::CallOp control, const Frame &caller) {
  auto locateAll = [&](ValueRange buffers) {
    std::vector<Location> locations;
    for (Value buffer : buffers)
      locations.emplace_back(locate(buffer, caller)).offset += plan::sizedLayoutOf(buffer).offset;
    return locations;
  };
  return {locateAll(control.getInputs()), locateAll(control.getResults()),
          caller.base + static_cast<int64_t>(control.getScratchOffset())};
}

void StepWriter::addRoutine(FuncOp routine, Frame frame) {
  frame.waiting = nn::requirementsOf(routine);
  addReadyRequirements(frame, entry.controls);
  for (plan::CallOp call : routine.getOps<plan::CallOp>())
    addCall(call, frame);
}

void StepWriter::addCopy(const std::string &name, Value like, const Location &from,
                         const Location &to) {
  const SizedLayout &layout = plan::sizedLayoutOf(like),
                    flat = SizedLayout::rowMajor(layout.type, {layout.shape.product()});
  schema::StepT &step = addStep(
      {"concat", {flat.planned()}, {flat.planned()}, {{"axis", {{0}, {}}}}}, name, plan.threads);
  step.inputs.push_back(describe(flat, from));
  step.outputs.push_back(describe(flat, to));
}

void StepWriter::takeSizes(plan::CallOp control, ValueRange sources) {
  // One new size may depend on another's old one, so each passes through a twin.
  std::vector<std::pair<Symbol, uint32_t>> twins;
  for (auto [result, source] : llvm::zip(control.getResults(), sources))
    for (auto [own, given] :
         llvm::zip(plan::sizedLayoutOf(result).shape, plan::sizedLayoutOf(source).shape))
      if (own != given) {
        require(own.asSymbol() != nullptr, "a size that changes must be a symbol");
        const auto [twin, size] = sizes.addTwinOf(*own.asSymbol());
        addControl(labelOf(control), Action::Assign, sizes.numberOf(given), twin);
        twins.emplace_back(*own.asSymbol(), size);
      }
  for (const auto &[symbol, size] : twins) {
    addControl(labelOf(control), Action::Assign, size, sizes.numberOf(symbol));
    defined.insert(symbol);
  }
}

void StepWriter::addBranch(plan::CallOp op, const Frame &frame) {
  const SmallVector<FuncOp> routines = op.getRoutines();
  auto addSide = [&](FuncOp routine) {
    addRoutine(routine, frameFor(op, frame));
    takeSizes(op, resultsOf(routine));
  };
  schema::ControlT &toSecond =
      addControl(labelOf(op), Action::Jump, sizes.numberOf(op.getSize("condition")));
  addSide(routines[0]);
  schema::ControlT &toEnd = addControl(labelOf(op), Action::Jump, sizes.numberOf(Size(0)));
  land(toSecond);
  addSide(routines[1]);
  land(toEnd);
}

void StepWriter::addLoop(plan::CallOp op, const Frame &frame) {
  const std::string name = labelOf(op);
  const size_t carried = op.getSize("carried").fixed();
  const Size trip = op.getSizes("counters")[0], begun = op.getSizes("counters")[1];
  FuncOp body = op.getRoutines()[0];

  // The body reads a carried value from the loop's result, and writes the next one beside its
  // arena.
  const Frame outer = frameFor(op, frame);
  Frame inner = outer;
  const Shape offsets = carriedOffsetsOf(op);
  for (auto [number, result] : llvm::enumerate(resultsOf(body))) {
    const SizedLayout &layout = plan::sizedLayoutOf(result);
    if (number >= carried) {
      inner.outputs[number].offset += trip * layout.shape.product();
      continue;
    }
    inner.inputs[number] = outer.outputs[number];
    inner.outputs[number] = {schema::Space::Arena, 0,
                             (inner.base + offsets[number]) / sizeOf(layout.type)};
  }
  // A trip's result is copied by the loop's own sizes, which have then been held to their bounds.
  auto carry = [&](ValueRange sources, ArrayRef<Location> places, ValueRange like) {
    takeSizes(op, sources.take_front(carried));
    for (size_t number = 0; number < carried; ++number)
      addCopy(name, like[number], places[number], outer.outputs[number]);
  };

  assign(name, begun, 0);
  carry(op.getInputs(), outer.inputs, op.getInputs());
  schema::ControlT &unlessStarts =
      addControl(name, Action::Jump, sizes.numberOf(op.getSize("starts")));
  schema::ControlT top;
  land(top);
  schema::ControlT &unlessLeft =
      addControl(name, Action::Jump, sizes.numberOf(op.getSize("trips") - begun));
  assign(name, begun, begun + 1);
  assign(name, trip, begun - 1);
  addRoutine(body, inner);
  // The condition may mention the sizes that the carried values had in this trip.
  const auto [goesOn, goesOnSize] = sizes.addTwinOf({name, 0, 1});
  addControl(name, Action::Assign, sizes.numberOf(clamp(op.getSize("continues"), 0, 1)), goesOn);
  carry(resultsOf(body), inner.outputs, op.getResults());
  schema::ControlT &unlessContinues = addControl(name, Action::Jump, goesOnSize);
  addControl(name, Action::Jump, sizes.numberOf(Size(0)), top.other).offset = top.offset;
  for (schema::ControlT *jump : {&unlessStarts, &unlessLeft, &unlessContinues})
    land(*jump);
}

} // namespace nncc
