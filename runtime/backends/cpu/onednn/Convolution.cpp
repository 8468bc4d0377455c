// A layer with a weight as one of oneDNN's convolutions.

#include "runtime/backends/cpu/onednn/Plugin.h"
#include "runtime/backends/cpu/onednn/StagedInput.h"

namespace nncc::cpu::onednn {
namespace {

using enum LinearLayer::Input;
using Selection = std::unique_ptr<Implementation>;

/// Its scratch holds oneDNN's own, and then any padded input.
class Convolution final : public Primitive {
public:
  Convolution(const Call &call, const LinearLayer &layer, const ConvolutionProblem &problem,
              const dnnl::primitive_desc &chosen, const Packing &packing)
      : Primitive(chosen), shiftsAt(layer.hasMultipliers ? call.inputs[Bias].shape[1] : 0) {
    attributeLayout = {{shiftsAt}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::a};
    if (problem.padsInput) {
      stagedInput.emplace(call, layer, problem);
      stagedAt = alignUp(scratchBytes);
      scratchBytes = stagedAt + problem.source.byteRange().second;
    }
    if (call.inputs[Weight].packing != packing)
      repacking = packing;
  }

  void run(const Buffers &buffers) const override {
    const void *source = buffers.inputs[Data];
    if (stagedInput) {
      void *staged = static_cast<std::byte *>(buffers.scratch) + stagedAt;
      stagedInput->write(source, staged);
      source = staged;
    }
    submit({{DNNL_ARG_SRC, source},
            {DNNL_ARG_WEIGHTS, buffers.inputs[Weight]},
            {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, shiftsAt > 0 ? buffers.input(Bias) : nullptr},
            {DNNL_ARG_BIAS, buffers.input(Bias) + shiftsAt},
            {DNNL_ARG_DST, buffers.outputs[0]},
            {DNNL_ARG_SCRATCHPAD, buffers.scratch}});
  }

private:
  int64_t shiftsAt, stagedAt = 0;
  std::optional<StagedInput> stagedInput;
};

/// The first of the remaining implementations that is exact.
Selection firstExact(const Call &call, const LinearLayer &layer, const ConvolutionProblem &problem,
                     dnnl::primitive_desc candidate) {
  const Shape &weight = call.inputs[Weight].shape;
  bool isDepthwise = layer.groups > 1 && weight[0] == layer.groups && weight[1] == 1;
  bool maySaturate = layer.isInteger && !isDepthwise && !call.has("narrow_weight");
  for (bool exists = advanceToJit(candidate); exists;
       exists = candidate.next_impl() && advanceToJit(candidate)) {
    std::optional<Packing> packing = toPacking(candidate.weights_desc());
    if (packing && !(maySaturate && addsPairsIn16Bits(candidate)))
      return std::make_unique<Convolution>(call, layer, problem, candidate, *packing);
  }
  return nullptr;
}

Selection selectFor(const Call &call, const LinearLayer &layer, const ConvolutionProblem &problem) {
  Selection fastest = firstExact(call, layer, problem, problem.candidates());
  const std::optional<Packing> &packing = call.inputs[Weight].packing;
  if (!packing || (fastest && !fastest->repacking))
    return fastest;
  // The weight was packed for another machine or image size, but may do as it is.
  for (const dnnl::primitive_desc &candidate : problem.candidates(*packing))
    if (Selection inPlace = firstExact(call, layer, problem, candidate);
        inPlace && !inPlace->repacking)
      return inPlace;
  return fastest;
}

/// oneDNN's generated code has 32-bit displacements, and it finds that out only while generating.
bool isModest(const Window &window) {
  constexpr int64_t most = 1 << 12;
  for (size_t axis = 0; axis < window.rank(); ++axis)
    if (std::max({window.strides[axis], window.dilations[axis], window.padsBefore[axis],
                  std::abs(window.padsAfter[axis])}) > most)
      return false;
  return true;
}

} // namespace

Selection selectConvolution(const Call &call) {
  LinearLayer layer(call);
  auto isArranged =
      layer.kind == LinearLayer::Dense ? &Layout::isRowMajor : &Layout::isChannelsLast;
  if (!(call.inputs[Data].*isArranged)() || !(call.outputs[0].*isArranged)() ||
      !call.inputs[Bias].isRowMajor() || !isModest(layer.window))
    return nullptr;
  bool hasPadding = layer.kind == LinearLayer::Convolution && layer.window.hasPadding();
  // oneDNN pads only with zeros, and some kernels refuse padding that is wide for the image.
  if (!hasPadding || layer.padValue == 0)
    if (Selection direct = selectFor(call, layer, {call, layer, /*padsInput=*/false}))
      return direct;
  return hasPadding ? selectFor(call, layer, {call, layer, /*padsInput=*/true}) : nullptr;
}

} // namespace nncc::cpu::onednn
