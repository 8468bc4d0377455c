// Chooses how a layer with a weight runs. The choice depends on channels, windows and the target,
// and never on the image's size, so that all bands of a layer can share one packed weight.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Pack.h"

namespace nncc::cpu {
namespace {

using enum LinearLayer::Input;

bool always(const Call &, const LinearLayer &) { return true; }

bool suitsOneDnn(const Call &, const LinearLayer &layer) {
  switch (TargetScope::current().oneDnn) {
  case OneDnnUse::Never:
    return false;
  case OneDnnUse::ForBytesOnAmx:
    return layer.isInteger && targetIsa() == Isa::Amx;
  case OneDnnUse::WhereverItCan:
    return true;
  }
  return false;
}

bool hasSpreadBias(const Call &call, const LinearLayer &) {
  return !call.inputs[Bias].isRowMajor();
}

/// Gathers the bias in the scratch, for kernels that load it by vectors.
Selection selectWithBiasCopy(const Call &call, const LinearLayer &) {
  Call gathered = call;
  Layout &bias = gathered.inputs[Bias] =
      Layout::rowMajor(ElementType::F32, call.inputs[Bias].shape);
  std::shared_ptr<Implementation> layer = selectLinear(gathered);
  if (!layer || layer->usesOneDnn)
    return nullptr;
  const int64_t biasAt = alignUp(layer->scratchBytes);
  auto body = [=, copy = selectCopy(call.inputs[Bias], bias)](const Buffers &buffers) {
    void *dense = static_cast<std::byte *>(buffers.scratch) + biasAt;
    copy->run({buffers.inputs.subspan(Bias, 1), {&dense, 1}});
    std::array<const void *, Residual + 1> inputs{};
    std::ranges::copy(buffers.inputs, inputs.begin());
    inputs[Bias] = dense;
    layer->run({{inputs.data(), buffers.inputs.size()}, buffers.outputs, buffers.scratch});
  };
  Selection chosen =
      implement(layer->name.c_str(), std::move(body), biasAt + bias.byteRange().second);
  chosen->repacking = layer->repacking;
  return chosen;
}

struct Candidate {
  Selection (*select)(const Call &, const LinearLayer &);
  bool (*isWorthAsking)(const Call &, const LinearLayer &);
};

/// The fastest first.
constexpr Candidate candidates[] = {
    {selectWithBiasCopy, hasSpreadBias}, {selectBytePlanes, always},
    {selectFloatPlanes, always},         {selectWinogradLayer, always},
    {selectSlidingLayer, always},        {selectOneDnnLayer, suitsOneDnn},
    {selectByteDepthwise, always},       {selectDepthwiseLayer, always},
    {selectProductLayer, always},        {selectTwoStepLayer, always},
};

} // namespace

/// Of narrow floats, only a constant weight has kernels of its own.
static Selection selectOnNarrowWeight(const Call &call) {
  Call wide = call.widened();
  const LinearLayer layer(wide);
  wide.inputs[Weight].type = call.inputs[Weight].type;
  if (call != wide || !layer.suitsNarrowWeight || !conv::isPackable(call))
    return nullptr;
  Selection winograd = selectWinogradLayer(call, layer);
  return winograd ? std::move(winograd) : selectProductLayer(call, layer);
}

Selection selectLinear(const Call &call) {
  if (call.hasNarrowFloats())
    return selectOnNarrowWeight(call);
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
