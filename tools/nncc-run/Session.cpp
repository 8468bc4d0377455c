#include "tools/nncc-run/Session.h"

#include "runtime/loader/Offload.h"

namespace nncc {

static Executable &tunedIf(bool tunes, Executable &executable) {
  if (tunes)
    Offload::tune(executable);
  return executable;
}

Session::Session(const Plan &plan, int threads, bool tunes)
    : plan(plan), executable(plan), instance(tunedIf(tunes, executable), threads) {}

void Session::bindInputs(size_t entry, std::span<const Array> inputs) {
  require(plan.entries[entry].inputs.size() <= inputs.size(),
          "the plan's '{}' takes unknown inputs; compile it again", plan.entries[entry].name);
  GivenShapes shapes;
  for (size_t i = 0; i < plan.entries[entry].inputs.size(); ++i)
    shapes[plan.entries[entry].inputs[i].name] = inputs[i].shape;
  instance.setShapes(entry, shapes);
  for (size_t i = 0; i < plan.entries[entry].inputs.size(); ++i)
    instance.bindInput(entry, i, inputs[i].bytes());
}

NamedArrays Session::bindOutputs(size_t entry) {
  NamedArrays outputs;
  for (const TensorInfo &output : plan.entries[entry].outputs) {
    auto [array, data] = Array::allocate(output.type, instance.outputShape(entry, outputs.size()));
    instance.bindOutput(entry, outputs.size(),
                        {static_cast<std::byte *>(data), array.bytes().size()});
    outputs.push_back({output.name, array});
  }
  return outputs;
}

void Session::trimOutputs(size_t entry, NamedArrays &outputs) {
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i].array.shape = instance.outputShape(entry, i);
}

NamedArrays Session::variables(const std::function<bool(const Variable &)> &isWanted) {
  NamedArrays views;
  for (size_t i = 0; i < plan.variables.size(); ++i) {
    const Variable &variable = plan.variables[i];
    if (!isWanted(variable))
      continue;
    Array array{variable.type, variable.shape, instance.variable(i).data(), {}};
    if (plan.backend == Backend::Cuda) {
      void *data = nullptr;
      std::tie(array, data) = Array::allocate(variable.type, variable.shape);
      instance.readVariable(i, {static_cast<std::byte *>(data), array.bytes().size()});
    }
    views.push_back({variable.name, array});
  }
  return views;
}

void Session::commitFiles() {
  for (io::OutputFile &file : files)
    file.commit();
}

} // namespace nncc
