#include "runtime/kernels/Kernel.h"

#include "runtime/kernels/Map.h"

#include <ranges>

namespace nncc {

std::span<const Kernel *const> allKernels() {
  static constexpr const Kernel *all[] = {
#define KERNEL(name) &kernels::name,
#include "runtime/kernels/Kernels.def"
  };
  return all;
}

const Kernel &findKernel(std::string_view name) {
  for (const Kernel *kernel : allKernels())
    if (name == kernel->name)
      return *kernel;
  fail("unknown kernel '{}'", name);
}

uint32_t formatVersionFor(const Call &call) {
  const Kernel &kernel = findKernel(call.kernel);
  uint32_t version = std::max<uint32_t>(kernel.since, call.hasNarrowFloats() ? 2 : 1);
  for (const auto &[name, value] : call.attributes) {
    const Word *word = std::ranges::find(kernel.attributes, name, &Word::text);
    require(word != kernel.attributes.end(), "'{}' has no attribute '{}'", kernel.name, name);
    version = std::max(version, word->since);
  }
  if (call.has("program"))
    for (const Program::Instruction &instruction : mapProgram(call).instructions)
      version = std::max(version, formatVersionFor(instruction.function));
  return version;
}

/// Whether each axis steps over all that the inner ones cover.
static bool isSlice(const Layout &layout) {
  Shape order = layout.order();
  int64_t covered = 1;
  for (int64_t axis : std::views::reverse(order)) {
    if (layout.shape[axis] > 1 && layout.strides[axis] < covered)
      return false;
    covered = checkedAdd(covered, checkedMul(layout.shape[axis] - 1, layout.strides[axis]));
  }
  return !layout.packing;
}

/// Any float32 operand may be stored in 16 bits, so no kernel's check has to know of that.
static Contract checkWidened(const Kernel &kernel, const Call &call) {
  Contract contract = kernel.check(call.widened());
  for (size_t i = 0; i < std::min(contract.results.size(), call.outputs.size()); ++i)
    if (contract.results[i].type == ElementType::F32 && holdsFloats(call.outputs[i].type))
      contract.results[i].type = call.outputs[i].type;
  return contract;
}

Contract inferResults(const Call &call) {
  const Kernel &kernel = findKernel(call.kernel);
  require(call.inputs.size() >= kernel.minInputs && call.inputs.size() <= kernel.maxInputs,
          "'{}' does not take {} inputs", kernel.name, call.inputs.size());
  require(!call.outputs.empty(), "'{}' has no output", kernel.name);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Layout &input = call.inputs[i];
    int64_t elements = input.elements();
    if (!input.packing)
      continue;
    bool isWeight = kernel.takesPackedWeight && i == 1;
    require(isWeight && elementCount(input.packing->shape) == elements,
            "input {} of '{}' cannot be packed in this way", i, kernel.name);
  }
  Contract contract = call.hasNarrowFloats() ? checkWidened(kernel, call) : kernel.check(call);
  for (const Contract::Result &result : contract.results)
    elementCount(result.shape);
  return contract;
}

Contract verify(const Call &call) {
  Contract contract = inferResults(call);
  require(call.outputs.size() == contract.results.size(), "expected {} results, got {}",
          contract.results.size(), call.outputs.size());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    requireType(call.outputs[i], contract.results[i].type, "result");
    requireShape(call.outputs[i], contract.results[i].shape, "result");
    if (!call.outputs[i].isDense())
      require(findKernel(call.kernel).writesSlices && isSlice(call.outputs[i]),
              "a result must be dense");
  }
  const Layout &output = call.outputs[0];
  std::erase_if(contract.overwritable, [&](size_t index) {
    return !call.inputs[index].broadcastTo(output.shape).isArrangedLike(output);
  });
  return contract;
}

void requireType(const Layout &operand, ElementType type, const char *role) {
  require(operand.type == type, "expected a {} of type {}, got {}", role, nameOf(type),
          nameOf(operand.type));
}

void requireShape(const Layout &operand, Dims shape, const char *role) {
  if (!std::ranges::equal(operand.shape, shape))
    fail("expected a {} of shape {}, got {}", role, formatShape(shape), formatShape(operand.shape));
}

} // namespace nncc
