#include "runtime/kernels/Map.h"

#include "runtime/core/Copy.h"
#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

Program mapProgram(const Call &call) {
  return Program::decode(call.attribute("program"), call.inputs.size());
}

bool computesInFloat(const Call &call) {
  auto isFloat = [](const Layout &operand) { return operand.type == ElementType::F32; };
  return std::ranges::any_of(call.inputs, isFloat) || isFloat(call.outputs[0]) ||
         !call.attribute("program").floats.empty();
}

bool isCopy(const Call &call) {
  return call.inputs.size() == 1 && call.inputs[0].type == call.outputs[0].type &&
         mapProgram(call) == Program::of(Function::Identity);
}

std::vector<Layout> coalescedOperands(const Call &call, size_t minimumRank) {
  std::vector<Layout> layouts = {call.outputs[0]};
  for (const Layout &input : call.inputs)
    layouts.push_back(input.broadcastTo(call.outputs[0].shape));
  coalesce(layouts, minimumRank);
  return layouts;
}

static Contract checkMap(const Call &call) {
  Program program = mapProgram(call);
  bool inFloat = computesInFloat(call);
  require(!program.instructions.empty(), "the program is empty");
  for (const Program::Instruction &instruction : program.instructions)
    require((inFloat ? isDefinedOnFloats : isDefinedOnIntegers)(instruction.function),
            "'{}' is not defined on {}", nameOf(instruction.function),
            inFloat ? "floats" : "integers");

  Contract contract{{{call.outputs[0].type, {}}}};
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    contract.results[0].shape = broadcastShapes(contract.results[0].shape, call.inputs[i].shape);
    contract.overwritable.push_back(i);
  }
  return contract;
}

template <typename T>
static void mapAs(const Call &call, const Buffers &buffers) {
  Program program = mapProgram(call);
  std::vector<Layout> layouts = coalescedOperands(call, 1);
  const Layout &output = layouts[0];
  std::array<T, Program::maxValues> values{};
  forEachIndex(output.shape, [&](const Index &index) {
    for (size_t i = 0; i < call.inputs.size(); ++i)
      values[i] = load<T>(layouts[i + 1].type, buffers.inputs[i], layouts[i + 1].offsetOf(index));
    store(output.type, buffers.outputs[0], output.offsetOf(index), program.evaluate<T>(values));
  });
}

static void runMap(const Call &call, const Buffers &buffers) {
  if (isCopy(call))
    copyElements(buffers.inputs[0], call.inputs[0], buffers.outputs[0], call.outputs[0]);
  else if (computesInFloat(call))
    mapAs<float>(call, buffers);
  else
    mapAs<int64_t>(call, buffers);
}

const Kernel kernels::map = {"map", 1, anyInputCount, checkMap, runMap};

} // namespace nncc
