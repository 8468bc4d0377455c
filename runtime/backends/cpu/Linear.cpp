// Convolutions, transposed convolutions and dense layers, all as oneDNN convolutions.

#include "runtime/kernels/Linear.h"
#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/OneDnn.h"
#include "runtime/core/Copy.h"

namespace nncc::cpu {
namespace {

using dnnl::memory;
using enum LinearLayer::Input;

void appendActivation(dnnl::post_ops &postOps, const Program &activation) {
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

/// A layer in oneDNN's terms, complete but for the arrangement of its weight.
class Problem {
public:
  Problem(const Call &call, const LinearLayer &layer)
      : kind(layer.kind), window(layer.window), weightShape(call.inputs[Weight].shape),
        weightType(call.inputs[Weight].type), source(describe(call.inputs[Data])),
        destination(describe(call.outputs[0])),
        bias(call.inputs[Bias].shape, memory::data_type::f32, memory::format_tag::a) {
    if (kind == LinearLayer::Dense) {
      window = {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
      weightShape.resize(4, 1);
    }
    if (layer.groups > 1) {
      weightShape[0] /= layer.groups;
      weightShape.insert(weightShape.begin(), layer.groups);
    }
    for (int64_t &dilation : window.dilations)
      --dilation;

    dnnl::post_ops postOps;
    if (layer.hasResidual)
      postOps.append_sum();
    if (!layer.activation.instructions.empty())
      appendActivation(postOps, layer.activation);
    attributes.set_post_ops(postOps);
  }

  /// oneDNN's implementations for a weight arranged as `weight`, the fastest first.
  dnnl::primitive_desc candidates(const memory::desc &weight) const {
    constexpr auto inference = dnnl::prop_kind::forward_inference;
    if (kind == LinearLayer::Transposed)
      return dnnl::deconvolution_forward::primitive_desc(
          engine(), inference, dnnl::algorithm::deconvolution_direct, source, weight, bias,
          destination, window.strides, window.dilations, window.padsBefore, window.padsAfter,
          attributes, /*allow_empty=*/true);
    return dnnl::convolution_forward::primitive_desc(
        engine(), inference, dnnl::algorithm::convolution_direct, source, weight, bias, destination,
        window.strides, window.dilations, window.padsBefore, window.padsAfter, attributes,
        /*allow_empty=*/true);
  }

  dnnl::primitive_desc candidates() const {
    return candidates({weightShape, toOneDnn(weightType), memory::format_tag::any});
  }

private:
  memory::desc describe(const Layout &operand) const {
    using enum memory::format_tag;
    Shape shape = operand.shape;
    // The rows of a dense layer are the pixels of one image.
    if (kind == LinearLayer::Dense)
      shape = {1, shape.back(), 1, operand.elements() / shape.back()};
    return {shape, toOneDnn(operand.type),
            shape.size() == 3   ? nwc
            : shape.size() == 4 ? nhwc
                                : ndhwc};
  }

  LinearLayer::Kind kind;
  Window window;
  Shape weightShape;
  ElementType weightType;
  memory::desc source, destination, bias;
  dnnl::primitive_attr attributes = callerScratchAttributes();
};

class Convolution final : public Primitive {
public:
  Convolution(const Call &call, const dnnl::primitive_desc &chosen, const Packing &packing)
      : Primitive(chosen), weightType(call.inputs[Weight].type) {
    if (call.inputs.size() > Residual)
      copyResidual = selectCopy(call.inputs[Residual], call.outputs[0]);
    if (call.inputs[Weight].packing == packing)
      return;
    if (call.constantWeight) {
      repacking = packing;
    } else {
      packingOnEachRun = packing;
      packedOffset = alignUp(scratchBytes);
      scratchBytes = packedOffset + packing.storedElements() * sizeOf(weightType);
    }
  }

  void run(const Buffers &buffers) const override {
    // oneDNN adds to what the destination holds.
    if (copyResidual && buffers.inputs[Residual] != buffers.outputs[0])
      copyResidual->run({buffers.inputs.subspan(Residual), buffers.outputs});
    const void *weight = buffers.inputs[Weight];
    if (packingOnEachRun) {
      void *packed = static_cast<std::byte *>(buffers.scratch) + packedOffset;
      repack(weightType, weight, Packing::rowMajor(packingOnEachRun->shape), packed,
             *packingOnEachRun);
      weight = packed;
    }
    execute({{DNNL_ARG_SRC, buffers.inputs[Data]},
             {DNNL_ARG_WEIGHTS, weight},
             {DNNL_ARG_BIAS, buffers.inputs[Bias]},
             {DNNL_ARG_DST, buffers.outputs[0]},
             {DNNL_ARG_SCRATCHPAD, buffers.scratch}});
  }

private:
  ElementType weightType;
  Selection copyResidual;
  std::optional<Packing> packingOnEachRun;
  int64_t packedOffset = 0;
};

} // namespace

Selection selectLinear(const Call &call, std::optional<int64_t> plannedScratch) {
  LinearLayer layer(call);
  const Layout &weight = call.inputs[Weight];
  auto suits = layer.kind == LinearLayer::Dense ? &Layout::isRowMajor : &Layout::isChannelsLast;
  if (!(call.inputs[Data].*suits)() || !(call.outputs[0].*suits)() ||
      !(weight.packing || weight.isRowMajor()) || !call.inputs[Bias].isRowMajor())
    return nullptr;

  // Waking the other workers would take longer than a small layer does.
  constexpr double smallLayer = 1 << 18;
  double products =
      static_cast<double>(call.outputs[0].elements()) * weight.elements() / weight.shape[0];
  WorkerScope workers(
      products < smallLayer && weight.elements() < smallLayer / 4 ? 1 : omp_get_max_threads());
  Problem problem(call, layer);
  auto choose = [&](dnnl::primitive_desc candidates,
                    int64_t scratchLimit = std::numeric_limits<int64_t>::max()) -> Selection {
    if (advanceToJit(candidates, scratchLimit))
      if (std::optional<Packing> packing = toPacking(candidates.weights_desc()))
        return std::make_unique<Convolution>(call, candidates, *packing);
    return nullptr;
  };
  Selection favourite = choose(problem.candidates());
  if (!plannedScratch || !weight.packing ||
      (favourite && !favourite->repacking && favourite->scratchBytes <= *plannedScratch))
    return favourite;

  // The plan was made for another machine or thread count, but its layout may do.
  for (const memory::desc &asPlanned : toOneDnn(weight.type, *weight.packing))
    if (Selection inPlace = choose(problem.candidates(asPlanned), *plannedScratch))
      return inPlace;
  return favourite;
}

} // namespace nncc::cpu
