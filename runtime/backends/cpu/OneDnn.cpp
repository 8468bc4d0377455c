// Hands calls to oneDNN, through a library that is loaded when the first one comes.

#include "runtime/backends/Plugin.h"
#include "runtime/backends/cpu/Parts.h"
#include "runtime/backends/cpu/conv/Pack.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/backends/cpu/onednn/Plugin.h"
#include "runtime/kernels/Kernel.h"

#include <sched.h>

namespace nncc::cpu {
namespace {

using enum LinearLayer::Input;
using Selector = decltype(&nncc_select_onednn_1);

/// Null if the library is absent, or cannot load beside the host's C++ library.
Selector loadSelector() {
  // Under `OMP_PROC_BIND`, OpenMP pins the thread that loads it.
  cpu_set_t cpus;
  bool knowsCpus = sched_getaffinity(0, sizeof cpus, &cpus) == 0;
  void *entry = loadPlugin("libnncc_onednn.so", "NNCC_ONEDNN_LIBRARY", "nncc_select_onednn_1");
  if (knowsCpus)
    sched_setaffinity(0, sizeof cpus, &cpus);
  return reinterpret_cast<Selector>(entry);
}

/// oneDNN adds to what the result's buffer holds.
class AddingToResidual final : public Implementation {
public:
  AddingToResidual(const Call &call, Selection chosen)
      : layer(std::move(chosen)), copy(selectConversion(call.inputs[Residual], call.outputs[0])) {
    name = layer->name;
    usesOneDnn = true;
    scratchBytes = layer->scratchBytes;
    repacking = layer->repacking;
  }

  void prepare() override { layer->prepare(); }

  void run(const Buffers &buffers) const override {
    if (buffers.inputs[Residual] != buffers.outputs[0])
      copy->run({buffers.inputs.subspan(Residual), buffers.outputs});
    layer->run(buffers);
  }

private:
  Selection layer, copy;
};

} // namespace

Selection selectOneDnnPart(const Call &call) {
  // Its older depthwise kernel crashes on a fused sum.
  if (targetIsa() < Isa::Avx2)
    return nullptr;
  static const Selector selector = loadSelector();
  Selection chosen(selector ? selector(call) : nullptr);
  if (chosen && call.inputs.size() > Residual)
    return std::make_unique<AddingToResidual>(call, std::move(chosen));
  return chosen;
}

Selection selectOneDnnLayer(const Call &call, const LinearLayer &layer) {
  if (!conv::isPackable(call))
    return nullptr;
  int teams = conv::teamsFor(inferResults(call).products, call.inputs[Weight].elements());
  return selectInParts(call, {outerAxesOf(call, layer), teams}, selectOneDnnPart);
}

} // namespace nncc::cpu
