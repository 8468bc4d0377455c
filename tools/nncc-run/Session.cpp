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
  for (size_t i = 0; i < plan.entries[entry].inputs.size(); ++i)
    instance.bindInput(entry, i, inputs[i].bytes());
}

NamedArrays Session::bindOutputs(size_t entry) {
  NamedArrays outputs;
  int64_t batch = plan.entries[entry].batch, samples = instance.boundSamples(entry);
  for (const TensorInfo &whole : plan.entries[entry].outputs) {
    TensorInfo output = whole.narrowed(samples, batch);
    auto [array, data] = Array::allocate(output.type, output.shape);
    instance.bindOutput(entry, outputs.size(),
                        {static_cast<std::byte *>(data), array.bytes().size()});
    outputs.push_back({output.name, array});
  }
  return outputs;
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
