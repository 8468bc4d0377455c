#include "compiler/calibration/Runner.h"

namespace nncc {

std::span<const std::byte> Runner::serialize(mlir::ModuleOp lowered, const Target &target) {
  PlanWriter writer(lowered, target);
  bytes = AlignedBuffer(writer.fileBytes());
  std::byte *end = bytes.data();
  writer.write([&](std::span<const std::byte> part) { end = std::ranges::copy(part, end).out; });
  return {bytes.data(), end};
}

Runner::Runner(mlir::ModuleOp lowered, const Target &target, size_t entry)
    : entryNumber(entry), plan(serialize(lowered, target)) {}

void Runner::runOn(Isa isa) {
  instance.reset();
  executable.emplace(plan, isa);
  instance.emplace(*executable, /*threads=*/0);
}

const io::Batch &Runner::run(const io::Batch &inputs, Instance::Observer *observer) {
  if (!instance)
    runOn(hostIsa());
  // Each sample is a sequence of its own.
  if (plan.keepsState())
    instance->state().reset();
  if (entry().runsInSlices())
    instance->keepOutputs(0);
  GivenShapes shapes;
  for (auto [described, input] : llvm::zip(entry().inputs, inputs))
    shapes[described.name] = input.shape;
  instance->setShapes(entryNumber, shapes);
  for (auto [index, input] : llvm::enumerate(inputs))
    instance->bindInput(entryNumber, index, input.bytes());
  outputs.clear();
  for (auto [index, output] : llvm::enumerate(entry().outputs)) {
    auto [array, data] = Array::allocate(output.type, instance->outputShape(entryNumber, index));
    instance->bindOutput(entryNumber, index,
                         {static_cast<std::byte *>(data), array.bytes().size()});
    outputs.push_back(array);
  }
  instance->run(entryNumber, observer);
  for (auto [index, output] : llvm::enumerate(outputs))
    output.shape = instance->outputShape(entryNumber, index);
  return outputs;
}

std::span<std::byte> Runner::weight(Place place) {
  return {bytes.data() + (plan.weight(place.index) - bytes.data()),
          static_cast<size_t>(plan.segments[place.index].bytes())};
}

} // namespace nncc
