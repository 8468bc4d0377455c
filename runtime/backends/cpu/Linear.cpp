// Chooses how a layer with a weight runs. The choice depends on channels, windows and the machine,
// and never on the image's size, so that all bands of a layer can share one packed weight.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Isa.h"
#include "runtime/backends/cpu/conv/Product.h"

namespace nncc::cpu {

using enum LinearLayer::Input;

/// Whether oneDNN has instructions for int8 here that `multiplyBytes` lacks.
static bool oneDnnLeadsInInt8() {
  static const bool leads =
      currentIsa() == "amx" || (hasVnni(currentIsa()) && !conv::addsBytesExactly());
  return leads;
}

/// Floats are faster with the padding skipped and the sums cut in parts, unless the sums are short.
static bool suitsOneProduct(const Call &call, const LinearLayer &layer) {
  constexpr int64_t longestSum = 576;
  const Shape &weight = call.inputs[Weight].shape;
  return layer.isInteger ? !oneDnnLeadsInInt8()
                         : elementCount(layer.window.kernel) == 1 ||
                               elementCount(Dims(weight).subspan(1)) <= longestSum;
}

Selection selectLinear(const Call &call, std::optional<int64_t> plannedScratch) {
  LinearLayer layer(call);
  auto withinScratch = [&](auto select) {
    return [=](const Call &call, const LinearLayer &layer) {
      return select(call, layer, plannedScratch);
    };
  };
  auto oneDnn = withinScratch(selectOneDnnLayer);
  Selection favourite;
  // A plan for another machine does best with whatever reads its weight as it is.
  auto settles = [&](auto select) {
    Selection candidate = select(call, layer);
    bool isFinal = candidate && !(candidate->repacking && call.inputs[Weight].packing);
    if (isFinal || !favourite)
      favourite = std::move(candidate);
    return isFinal;
  };
  bool hasPackedGroups =
      layer.groups > 1 && call.constantWeight && layer.kind != LinearLayer::Transposed;
  bool isSettled = settles(selectPlanarConvolution) ||
                   settles(withinScratch(selectWinogradLayer)) || settles(selectSlidingLayer) ||
                   (suitsOneProduct(call, layer) && settles(selectProductLayer)) ||
                   (hasPackedGroups && settles(oneDnn)) || settles(selectFloatLayer) ||
                   settles(oneDnn);
  if (!isSettled)
    settles(selectProductLayer);
  return favourite;
}

} // namespace nncc::cpu
