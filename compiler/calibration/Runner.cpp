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
    : entryNumber(entry), plan(serialize(lowered, target)) {
  for (const TensorInfo &output : this->entry().outputs)
    outputs.push_back(Array::allocate(output.type, output.shape).first);
}

void Runner::runOn(Isa isa) {
  instance.reset();
  executable.emplace(plan, isa);
  instance.emplace(*executable, /*threads=*/0);
}

const io::Batch &Runner::run(const io::Batch &inputs, Instance::Observer *observer) {
  if (!instance)
    runOn(hostIsa());
  for (auto [index, input] : llvm::enumerate(inputs))
    instance->bindInput(entryNumber, index, input.bytes());
  for (auto [index, output] : llvm::enumerate(outputs))
    instance->bindOutput(entryNumber, index,
                         {const_cast<std::byte *>(output.bytes().data()), output.bytes().size()});
  instance->run(entryNumber, observer);
  return outputs;
}

std::span<std::byte> Runner::weight(Place place) {
  return {bytes.data() + (plan.weight(place.index) - bytes.data()),
          static_cast<size_t>(plan.segments[place.index].bytes())};
}

} // namespace nncc
