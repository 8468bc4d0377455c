#include "compiler/StepWriter.h"

#include "passes/cost/Cost.h"
#include "passes/memory/Storage.h"
#include "runtime/loader/Plan.h"

namespace nncc {

using enum schema::Space;

StepWriter::StepWriter(schema::PlanT &plan, const Target &target, SegmentFinder segmentFor)
    : entry(append(plan.entries)), sizes(entry), plan(plan), target(target),
      segmentFor(std::move(segmentFor)) {}

StepWriter::Frame StepWriter::enter(FuncOp function, size_t firstOutput) {
  Frame frame;
  for (mlir::BlockArgument argument : function.getArguments()) {
    frame.inputs.push_back({Input, argument.getArgNumber()});
    plan::sizedLayoutOf(argument).collectSymbols(defined);
  }
  for (size_t result = 0; result < function.getNumResults(); ++result)
    frame.outputs.push_back({Output, static_cast<uint32_t>(result - firstOutput)});
  if (const std::optional<nn::Growth> growth = nn::Growth::of(function))
    addGrowth(*growth);
  if (!plan::isRemainder(function))
    frame.waiting = nn::requirementsOf(function);
  addReadyRequirements(frame, entry.requirements);
  return frame;
}

void StepWriter::addGrowth(const nn::Growth &growth) {
  entry.growth = std::make_unique<schema::GrowthT>();
  entry.growth->held = sizes.numberOf(growth.held);
  entry.growth->next = sizes.numberOf(growth.next);
  entry.growth->appends = growth.appends;
  defined.insert(growth.held);
  if (!growth.fresh)
    return;
  std::array<uint32_t, 4> numbers{};
  for (auto [number, symbol] : llvm::zip(
           numbers, std::array{growth.tokens(), growth.wanted(), *growth.fresh, growth.kept()})) {
    number = sizes.numberOf(symbol);
    defined.insert(symbol);
  }
  entry.growth->slices =
      std::make_unique<schema::Slices>(std::make_from_tuple<schema::Slices>(numbers));
}

std::unique_ptr<schema::OperandT> StepWriter::describe(const Layout &layout, schema::Space space,
                                                       uint32_t index) {
  auto operand = std::make_unique<schema::OperandT>();
  operand->space = space;
  operand->index = index;
  operand->type = static_cast<uint8_t>(layout.type);
  operand->shape = layout.shape;
  operand->strides = layout.strides;
  operand->offset = layout.offset;
  if (const auto &packing = layout.packing) {
    operand->packing = std::make_unique<schema::PackingT>();
    *operand->packing = {
        {}, packing->shape, packing->strides, packing->blockAxes, packing->blockSizes};
  }
  return operand;
}

std::unique_ptr<schema::OperandT> StepWriter::describe(SizedLayout layout,
                                                       const Location &location) {
  layout.offset += location.offset;
  auto operand = describe(layout.planned(), location.space, location.index);
  operand->sizes = sizes.numbersOf(layout.numbers());
  return operand;
}

std::unique_ptr<schema::OperandT> StepWriter::describe(Value buffer, const Location &location) {
  return plan::layoutOf(buffer).packing
             ? describe(plan::layoutOf(buffer), location.space, location.index)
             : describe(plan::sizedLayoutOf(buffer), location);
}

StepWriter::Location StepWriter::locate(Value buffer, const Frame &frame) {
  Value root = plan::rootOf(buffer);
  if (auto argument = dyn_cast<mlir::BlockArgument>(root))
    return frame.inputs[argument.getArgNumber()];
  if (auto weight = root.getDefiningOp<plan::WeightOp>())
    return {Weights, segmentFor(weight.getValue(), plan::layoutOf(root))};
  auto call = root.getDefiningOp<plan::CallOp>();
  unsigned result = cast<mlir::OpResult>(root).getResultNumber();
  if (call && call.getOutputNumber(result))
    return frame.outputs[*call.getOutputNumber(result)];
  int64_t start =
      call ? *call.getArenaOffset(result) : root.getDefiningOp<plan::VariableOp>().getOffset();
  return {Arena, 0, (frame.base + start) / sizeOf(plan::layoutOf(root).type)};
}

schema::StepT &StepWriter::addStep(const Call &call, std::string name, int workers) {
  schema::StepT &step = append(entry.steps);
  step.name = std::move(name);
  step.kernel = call.kernel;
  step.microseconds = predictMicroseconds(call, target);
  for (const auto &[key, value] : call.attributes)
    append(step.attributes) = {{}, key, value.integers, value.floats, {}};
  step.workers = std::cmp_less(workers, plan.threads) ? workers : 0;
  plan.format_version = std::max(plan.format_version, formatVersionFor(step, call));
  return step;
}

schema::StepT &StepWriter::addWhole(plan::CallOp op, int workers,
                                    llvm::function_ref<Location(Value)> place) {
  Call call = op.getCall();
  // Only bands need it, and without it the plan may stay in an older format.
  if (!op->getParentOfType<plan::CallOp>())
    call.attributes.erase("repeats");
  schema::StepT &step = addStep(call, labelOf(op), workers);
  for (const auto &attribute : step.attributes)
    if (auto varying = op.getParameters().getAs<nn::SizesAttr>(attribute->name))
      attribute->sizes = sizes.numbersOf(varying.getValue());
  for (Value input : op.getInputs())
    step.inputs.push_back(describe(input, place(input)));
  for (Value result : op.getResults())
    step.outputs.push_back(describe(result, place(result)));
  return step;
}

void StepWriter::addKernel(plan::CallOp op, Frame &frame) {
  schema::StepT &step = addWhole(op, op.getWorkersAmong(plan.threads),
                                 [&](Value buffer) { return locate(buffer, frame); });
  step.scratch_offset = op.getScratch() > 0 ? frame.base + op.getScratchOffset() : 0;
  step.scratch_bytes = alignUp(op.getScratch());
  step.recomputes = op.getRecomputes();
  if (op.getDefines()) {
    const Symbol symbol = *toSizes(*op.getDefines())[0].asSymbol();
    addControl(step.name, schema::Action::Read, 0, sizes.numberOf(symbol)).offset =
        step.outputs[0]->offset * sizeOf(ElementType::I64);
    defined.insert(symbol);
  }
}

void StepWriter::addBands(plan::CallOp group, const Frame &frame) {
  auto describePart = [&](plan::BandOp band, unsigned buffer) {
    Layout part = band.getPart(buffer);
    if (band.getInScratch()[buffer]) {
      part.offset += group.getScratchOffset() / sizeOf(part.type);
      return describe(part, Arena);
    }
    const Location location = locate(group.getOuterBuffer(band.getBuffers()[buffer]), frame);
    part.offset += location.offset.fixed();
    auto operand = describe(part, location.space, location.index);
    operand->turn_stride = band.getTurnStrides()[buffer];
    return operand;
  };
  auto bands = llvm::to_vector(group.getBody().getOps<plan::BandOp>());
  const size_t lanes = bands.back().getLane() + 1;
  // Several lanes have one worker each, which needs no saying.
  const int workers = lanes > 1 ? plan.threads : group.getWorkersAmong(plan.threads);
  schema::LoopT &loop = append(entry.loops);
  loop.first_step = entry.steps.size();
  loop.lane_ends.resize(lanes);
  for (plan::BandOp band : bands) {
    schema::StepT &step = addStep(band.getCall(), labelOf(band), workers);
    step.scratch_offset = group.getScratchOffset() + band.getScratchOffset();
    step.scratch_bytes = band.getScratch();
    step.recomputes = group.getRecomputes();
    step.first_turn = band.getFirstTurn();
    step.turns = band.getTurns();
    step.microseconds *= step.turns;
    const unsigned result = band.getBuffers().size() - 1;
    for (unsigned input = 0; input < result; ++input)
      step.inputs.push_back(describePart(band, input));
    step.outputs.push_back(describePart(band, result));
    loop.lane_ends[band.getLane()] = entry.steps.size();
  }
}

void StepWriter::addGroup(plan::CallOp group, const Frame &frame) {
  append(entry.groups) = {{},
                          static_cast<uint32_t>(entry.steps.size()),
                          group.getSizes("axes").fixed(),
                          group.getSizes("scales").fixed(),
                          group.getSize("rows").fixed(),
                          group.getSize("lanes").fixed(),
                          frame.base + static_cast<int64_t>(group.getScratchOffset()),
                          alignUp(group.getScratch())};
  ValueRange exported = group.getBody().front().getTerminator()->getOperands();
  llvm::DenseMap<Value, uint32_t> layers;
  for (plan::CallOp layer : group.getBody().getOps<plan::CallOp>()) {
    Value result = layer.getResult(0);
    layers.try_emplace(result, layers.size());
    addWhole(layer, group.getWorkersAmong(plan.threads), [&](Value buffer) {
      Value root = plan::rootOf(buffer);
      const bool isInside =
          root == result ? !llvm::is_contained(exported, root) : layers.contains(root);
      return isInside ? Location{Group, layers[root]} : locate(group.getOuterBuffer(buffer), frame);
    }).recomputes = group.getRecomputes();
  }
}

void StepWriter::addCall(plan::CallOp call, Frame &frame) {
  if (call.isKernel())
    addKernel(call, frame);
  else if (call.isScheduledAtRunTime())
    addGroup(call, frame);
  else if (call.isGroup())
    addBands(call, frame);
  else if (call.getKernel() == "branch")
    addBranch(call, frame);
  else
    addLoop(call, frame);
  if (call.isControl() || call.getDefines())
    addReadyRequirements(frame, entry.controls);
}

} // namespace nncc
