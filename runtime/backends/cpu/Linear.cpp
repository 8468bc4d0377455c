// Chooses how a layer with a weight runs. The choice depends on channels, windows and the machine,
// and never on the image's size, so that all bands of a layer can share one packed weight.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Isa.h"

namespace nncc::cpu {
namespace {

using enum LinearLayer::Input;

bool always(const Call &, const LinearLayer &) { return true; }

/// Elsewhere int8 stays on our own kernels, which round alike on every instruction set.
bool suitsAmx(const Call &, const LinearLayer &layer) {
  static const bool hasAmx = currentIsa() == "amx";
  return layer.isInteger && hasAmx;
}

/// Floats are faster with the padding skipped and the sums cut in parts, unless the sums are short.
bool suitsOneProduct(const Call &call, const LinearLayer &layer) {
  constexpr int64_t longestSum = 576;
  const Shape &weight = call.inputs[Weight].shape;
  return layer.isInteger || elementCount(layer.window.kernel) == 1 ||
         elementCount(Dims(weight).subspan(1)) <= longestSum;
}

bool hasFloatGroups(const Call &, const LinearLayer &layer) {
  return !layer.isInteger && layer.groups > 1 && layer.kind != LinearLayer::Transposed;
}

struct Candidate {
  Selection (*select)(const Call &, const LinearLayer &);
  bool (*isWorthAsking)(const Call &, const LinearLayer &);
};

/// The fastest first.
constexpr Candidate candidates[] = {
    {selectPlanarConvolution, always},   {selectWinogradLayer, always},
    {selectSlidingLayer, always},        {selectOneDnnLayer, suitsAmx},
    {selectByteDepthwise, always},       {selectProductLayer, suitsOneProduct},
    {selectOneDnnLayer, hasFloatGroups}, {selectFloatLayer, always},
    {selectProductLayer, always},        {selectTwoStepLayer, always},
    {selectOneDnnLayer, always},
};

} // namespace

Selection selectLinear(const Call &call) {
  LinearLayer layer(call);
  Selection fastest;
  for (auto [select, isWorthAsking] : candidates) {
    Selection candidate = isWorthAsking(call, layer) ? select(call, layer) : nullptr;
    // A plan for another machine or release does best with whatever reads its weight as it is.
    if (candidate && !(candidate->repacking && call.inputs[Weight].packing))
      return candidate;
    if (!fastest)
      fastest = std::move(candidate);
  }
  return fastest;
}

} // namespace nncc::cpu
