#include "runtime/backends/cpu/onednn/ConvolutionProblem.h"

namespace nncc::cpu::onednn {

using dnnl::memory;

static void appendActivation(dnnl::post_ops &postOps, const Program &activation) {
  using enum dnnl::algorithm;
  const auto &[function, arguments] = activation.instructions[0];
  auto literal = [&](size_t index) { return activation.literals[arguments[index].index]; };
  switch (function) {
    // clang-format off
  case Function::Relu:        return postOps.append_eltwise(eltwise_relu, 0, 0);
  case Function::LeakyRelu:   return postOps.append_eltwise(eltwise_relu, literal(1), 0);
  case Function::Clip:        return postOps.append_eltwise(eltwise_clip, std::min(literal(1), literal(2)), literal(2));
  case Function::Sigmoid:     return postOps.append_eltwise(eltwise_logistic, 0, 0);
  case Function::HardSigmoid: return postOps.append_eltwise(eltwise_hardsigmoid, literal(1), literal(2));
  case Function::Tanh:        return postOps.append_eltwise(eltwise_tanh, 0, 0);
  case Function::Elu:         return postOps.append_eltwise(eltwise_elu, literal(1), 0);
  case Function::Silu:        return postOps.append_eltwise(eltwise_swish, 1, 0);
  case Function::Gelu:        return postOps.append_eltwise(eltwise_gelu_erf, 0, 0);
  case Function::GeluTanh:    return postOps.append_eltwise(eltwise_gelu_tanh, 0, 0);
  case Function::HardSwish:   return postOps.append_eltwise(eltwise_hardswish, 1.0f / 6, 0.5f);
  default:                    fail("'{}' is not an activation", nameOf(function));
    // clang-format on
  }
}

static dnnl::post_ops epilogueOf(const LinearLayer &layer) {
  dnnl::post_ops postOps;
  if (layer.hasResidual)
    postOps.append_sum(layer.residualScale);
  if (!layer.activation.instructions.empty())
    appendActivation(postOps, layer.activation);
  if (layer.outputScale != 1 || layer.outputZero != 0)
    postOps.append_eltwise(dnnl::algorithm::eltwise_linear, layer.outputScale, layer.outputZero);
  return postOps;
}

static Layout image(ElementType type, const Shape &shape) {
  return Layout::dense(type, shape, channelsLastOrder(shape.size()));
}

ConvolutionProblem::ConvolutionProblem(const Call &call, const LinearLayer &layer, bool padsInput)
    : padsInput(padsInput), isTransposed(layer.kind == LinearLayer::Transposed),
      window(layer.window), weightShape(call.inputs[LinearLayer::Weight].shape),
      weightType(call.inputs[LinearLayer::Weight].type) {
  Shape from = call.inputs[LinearLayer::Data].shape, to = layer.outputShape;
  if (layer.kind == LinearLayer::Dense) {
    // The rows of a dense layer are the pixels of one image.
    for (Shape *shape : {&from, &to})
      *shape = {1, shape->back(), 1, elementCount(*shape) / shape->back()};
    window = {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    weightShape.resize(4, 1);
  }
  for (size_t axis = 0; axis < window.rank() && padsInput; ++axis)
    from[axis + 2] +=
        std::exchange(window.padsBefore[axis], 0) + std::exchange(window.padsAfter[axis], 0);
  source = image(call.inputs[LinearLayer::Data].type, from);
  destination = image(call.outputs[0].type, to);

  if (layer.groups > 1) {
    weightShape[0] /= layer.groups;
    weightShape.insert(weightShape.begin(), layer.groups);
  }
  attributes.set_post_ops(epilogueOf(layer));
  if (layer.hasMultipliers)
    attributes.set_scales_mask(DNNL_ARG_WEIGHTS, layer.groups > 1 ? 0b11 : 0b1);
}

dnnl::primitive_desc ConvolutionProblem::candidatesFor(const memory::desc &weight) const {
  using enum memory::format_tag;
  Shape from = source.shape, gaps = window.dilations;
  for (int64_t &gap : gaps)
    --gap;
  memory::format_tag tag = from.size() == 3 ? nwc : from.size() == 4 ? nhwc : ndhwc;
  memory::desc input(from, toOneDnn(source.type), tag),
      output(destination.shape, toOneDnn(destination.type), tag);
  memory::desc bias({destination.shape[1]}, memory::data_type::f32, a);
  constexpr auto inference = dnnl::prop_kind::forward_inference;
  if (isTransposed)
    return dnnl::deconvolution_forward::primitive_desc(
        engine(), inference, dnnl::algorithm::deconvolution_direct, input, weight, bias, output,
        window.strides, gaps, window.padsBefore, window.padsAfter, attributes,
        /*allow_empty=*/true);
  return dnnl::convolution_forward::primitive_desc(
      engine(), inference, dnnl::algorithm::convolution_direct, input, weight, bias, output,
      window.strides, gaps, window.padsBefore, window.padsAfter, attributes, /*allow_empty=*/true);
}

dnnl::primitive_desc ConvolutionProblem::candidates() const {
  return candidatesFor({weightShape, toOneDnn(weightType), memory::format_tag::any});
}

std::vector<dnnl::primitive_desc> ConvolutionProblem::candidates(const Packing &packing) const {
  std::vector<dnnl::primitive_desc> found;
  if (packing.shape == weightShape)
    for (const memory::desc &weight : toOneDnn(weightType, packing))
      found.push_back(candidatesFor(weight));
  return found;
}

} // namespace nncc::cpu::onednn
