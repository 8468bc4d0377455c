#include "runtime/kernels/Linear.h"

#include "runtime/kernels/Kernel.h"

namespace nncc {

bool isActivation(Function function) {
  using enum Function;
  constexpr Function activations[] = {Relu, LeakyRelu, Clip, Sigmoid,  HardSigmoid, Tanh,
                                      Elu,  Silu,      Gelu, GeluTanh, HardSwish};
  return std::ranges::count(activations, function) > 0;
}

static Program readActivation(const Call &call) {
  if (!call.has("activation"))
    return {};
  Program program = Program::decode(call.attribute("activation"), 1);
  require(program.instructions.size() == 1 && isActivation(program.instructions[0].function),
          "the activation must be one activation function");
  const auto &arguments = program.instructions[0].arguments;
  for (size_t i = 0; i < arguments.size(); ++i)
    require((arguments[i].kind == Program::Argument::Literal) == (i > 0),
            "an activation takes the layer's result and then literals");
  return program;
}

static Shape transposedShape(const Call &call, Window &window) {
  Shape shape = call.inputs[0].shape;
  const Shape &extra = call.sizes("output_padding", window.rank(), 0);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    window.padsAfter[axis] -= extra[axis];
    int64_t &size = shape[axis + 2];
    size = checkedAdd(checkedMul(size - 1, window.strides[axis]),
                      window.extent(axis) - window.padsBefore[axis] - window.padsAfter[axis]);
    require(size > 0, "the padding leaves no output");
  }
  return shape;
}

LinearLayer::LinearLayer(const Call &call)
    : kind(call.kernel == kernels::dense.name  ? Dense
           : call.kernel == kernels::conv.name ? Convolution
                                               : Transposed),
      activation(readActivation(call)), hasResidual(call.inputs.size() > Residual) {
  const Shape &input = call.inputs[Data].shape, &weight = call.inputs[Weight].shape;
  size_t weightRank = kind == Dense ? 2 : spatialRank(call) + 2;
  if (input.empty() || weight.size() != weightRank)
    fail("a {} weight does not suit a {} input", formatShape(weight), formatShape(input));

  outputShape = input;
  if (kind != Dense) {
    groups = call.sizes("groups", 1, 1)[0];
    window = Window::of(call, Dims(weight).subspan(2));
    outputShape = kind == Transposed ? transposedShape(call, window) : window.slideOver(input);
  }
  int64_t &channels = kind == Dense ? outputShape.back() : outputShape[1];
  require(channels % groups == 0 && weight[0] % groups == 0,
          "the group count must divide the {} input and {} output channels, got {}", channels,
          weight[0], groups);
  require(weight[1] == channels / groups,
          "the weight takes {} input channels, but the input has {}", checkedMul(weight[1], groups),
          channels);
  channels = weight[0];

  requireShape(call.inputs[Bias], {&channels, 1}, "bias");
  if (hasResidual)
    requireShape(call.inputs[Residual], outputShape, "residual");
}

static Contract checkLinear(const Call &call) {
  LinearLayer layer(call);
  for (const Layout &input : call.inputs)
    requireType(input, ElementType::F32, "tensor");
  Contract contract{{{ElementType::F32, layer.outputShape}}};
  if (layer.hasResidual)
    contract.overwritable = {LinearLayer::Residual};
  return contract;
}

/// The position along `axis` of the input that `tap` contributes to `position` of the output, or a
/// negative number.
static int64_t sourceOf(const LinearLayer &layer, size_t axis, int64_t position, int64_t tap) {
  const Window &window = layer.window;
  if (layer.kind == LinearLayer::Convolution)
    return window.source(axis, position, tap);
  int64_t scaled = position - window.source(axis, 0, tap);
  return scaled % window.strides[axis] == 0 ? scaled / window.strides[axis] : -1;
}

static void runLinear(const Call &call, const Buffers &buffers) {
  using enum LinearLayer::Input;
  LinearLayer layer(call);
  const Layout &input = call.inputs[Data], &weight = call.inputs[Weight], &output = call.outputs[0];
  require(!weight.packing, "the reference kernel does not read packed weights");
  size_t channelAxis = layer.kind == LinearLayer::Dense ? input.rank() - 1 : 1;
  int64_t depth = weight.shape[1], groupSize = weight.shape[0] / layer.groups;

  forEachIndex(output.shape, [&](const Index &position) {
    int64_t channel = position[channelAxis];
    Index source = position;
    source[channelAxis] = channel / groupSize * depth;
    double sum = buffers.input(Bias)[channel * call.inputs[Bias].strides[0]];
    forEachIndex(layer.window.kernel, [&](const Index &tap) {
      const float *w = buffers.input(Weight) + channel * weight.strides[0];
      for (size_t axis = 0; axis < layer.window.rank(); ++axis) {
        source[axis + 2] = sourceOf(layer, axis, position[axis + 2], tap[axis]);
        if (source[axis + 2] < 0 || source[axis + 2] >= input.shape[axis + 2])
          return;
        w += tap[axis] * weight.strides[axis + 2];
      }
      const float *x = buffers.input(Data) + input.offsetOf(source);
      for (int64_t k = 0; k < depth; ++k)
        sum += double{x[k * input.strides[channelAxis]]} * w[k * weight.strides[1]];
    });
    if (layer.hasResidual)
      sum += buffers.input(Residual)[call.inputs[Residual].offsetOf(position)];
    float value = sum;
    buffers.output()[output.offsetOf(position)] = layer.activation.evaluate<float>({&value, 1});
  });
}

const Kernel kernels::conv = {"conv", 3, 4, checkLinear, runLinear, true};
const Kernel kernels::convTranspose = {"conv_transpose", 3, 4, checkLinear, runLinear, true};
const Kernel kernels::dense = {"dense", 3, 4, checkLinear, runLinear, true};

} // namespace nncc
