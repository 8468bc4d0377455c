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

static LinearLayer::Kind kindOf(const Call &call) {
  if (call.kernel == kernels::dense.name)
    return LinearLayer::Dense;
  return call.kernel == kernels::conv.name ? LinearLayer::Convolution : LinearLayer::Transposed;
}

LinearLayer::LinearLayer(const Call &call)
    : kind(kindOf(call)), activation(readActivation(call)), addsBias(!call.has("unbiased")),
      hasResidual(call.inputs.size() > Residual),
      isInteger(call.inputs[Data].type == ElementType::U8),
      hasMultipliers(isInteger && call.inputs[Bias].rank() == 2),
      padValue(call.real("pad_value", 0)), residualScale(call.real("residual_scale", 1)),
      outputScale(call.real("output_scale", 1)), outputZero(call.real("output_zero", 0)) {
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
  constexpr int64_t fewestChannels = 8;
  suitsNarrowWeight =
      !isInteger && weight[1] % 2 == 0 && std::min(weight[1], weight[0] / groups) >= fewestChannels;

  requireShape(call.inputs[Bias], hasMultipliers ? Shape{2, channels} : Shape{channels}, "bias");
  if (hasResidual)
    requireShape(call.inputs[Residual], outputShape, "residual");
}

bool LinearLayer::suitsPlanes() const {
  constexpr int64_t mostFloatFilters = 3, mostByteFilters = 8;
  // Each phase of a transposed convolution has windows side by side, but many phases make short
  // rows.
  if (kind == Dense || window.strides.back() > (kind == Transposed ? 2 : 1))
    return false;
  if (!isInteger)
    return outputShape[1] <= mostFloatFilters;
  return kind == Convolution && window.rank() == 2 && groups == 1 && !hasResidual &&
         outputShape[1] <= mostByteFilters;
}

static void checkIntegerTypes(const Call &call, const LinearLayer &layer) {
  using enum LinearLayer::Input;
  const Layout &weight = call.inputs[Weight];
  requireType(weight, ElementType::I8, "weight");
  requireType(call.inputs[Bias], ElementType::F32, "bias");
  require(elementCount(Dims(weight.shape).subspan(1)) <= LinearLayer::longestIntegerSum,
          "its sums could overflow 32 bits");
  if (call.outputs[0].type != ElementType::U8)
    requireType(call.outputs[0], ElementType::F32, "result");
  if (layer.hasResidual && call.inputs[Residual].type != ElementType::U8)
    requireType(call.inputs[Residual], call.outputs[0].type, "residual");
}

static Work workOf(const Call &call, const LinearLayer &layer) {
  if (call.has("winograd") && layer.suitsWinograd())
    return Work::WinogradProducts;
  if (layer.groups > 1 && call.inputs[LinearLayer::Weight].shape[1] == 1)
    return Work::DepthwiseProducts;
  return layer.isInteger ? Work::ByteProducts : Work::FloatProducts;
}

static Contract checkLinear(const Call &call) {
  LinearLayer layer(call);
  if (layer.isInteger)
    checkIntegerTypes(call, layer);
  else
    for (const Layout &input : call.inputs)
      requireType(input, ElementType::F32, "tensor");
  bool canPad = layer.isInteger && layer.kind == LinearLayer::Convolution;
  require(layer.padValue == (canPad ? convert<uint8_t>(layer.padValue) : 0),
          "it cannot be padded with {}", layer.padValue);
  Contract contract{
      {{layer.isInteger ? call.outputs[0].type : ElementType::F32, layer.outputShape}}};
  // A transposed convolution applies its weight once for each input position.
  const Shape &weight = call.inputs[LinearLayer::Weight].shape;
  Shape positions = layer.kind == LinearLayer::Transposed ? call.inputs[LinearLayer::Data].shape
                                                          : layer.outputShape;
  positions[layer.kind == LinearLayer::Dense ? positions.size() - 1 : 1] = 1;
  contract.work = workOf(call, layer);
  contract.products = static_cast<double>(elementCount(positions)) * elementCount(weight);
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

/// The sum of products behind one result. For integers, a double holds it exactly.
template <typename X, typename W>
static double sumOfProducts(const Call &call, const Buffers &buffers, const LinearLayer &layer,
                            const Index &position, size_t channelAxis) {
  const Layout &input = call.inputs[LinearLayer::Data], &weight = call.inputs[LinearLayer::Weight];
  int64_t channel = position[channelAxis], depth = weight.shape[1];
  Index source = position;
  source[channelAxis] = channel / (weight.shape[0] / layer.groups) * depth;
  const X padding = layer.padValue;
  double sum = 0;
  forEachIndex(layer.window.kernel, [&](const Index &tap) {
    const W *w = buffers.input<W>(LinearLayer::Weight) + channel * weight.strides[0];
    bool isInside = true;
    for (size_t axis = 0; axis < layer.window.rank(); ++axis) {
      source[axis + 2] = sourceOf(layer, axis, position[axis + 2], tap[axis]);
      isInside = isInside && source[axis + 2] >= 0 && source[axis + 2] < input.shape[axis + 2];
      w += tap[axis] * weight.strides[axis + 2];
    }
    if (!isInside && padding == 0)
      return;
    const X *x = isInside ? buffers.input<X>(LinearLayer::Data) + input.offsetOf(source) : &padding;
    for (int64_t k = 0, step = isInside ? input.strides[channelAxis] : 0; k < depth; ++k)
      sum += static_cast<double>(x[k * step]) * w[k * weight.strides[1]];
  });
  return sum;
}

static void runLinear(const Call &call, const Buffers &buffers) {
  using enum LinearLayer::Input;
  LinearLayer layer(call);
  const Layout &bias = call.inputs[Bias], &output = call.outputs[0];
  require(!call.inputs[Weight].packing, "the reference kernel does not read packed weights");
  size_t channelAxis = layer.kind == LinearLayer::Dense ? output.rank() - 1 : 1;
  auto sumAt = layer.isInteger ? sumOfProducts<uint8_t, int8_t> : sumOfProducts<float, float>;

  forEachIndex(output.shape, [&](const Index &position) {
    double sum = sumAt(call, buffers, layer, position, channelAxis);
    const float *own = buffers.input(Bias) + position[channelAxis] * bias.strides.back();
    sum = layer.hasMultipliers ? sum * own[0] + own[bias.strides[0]] : sum + own[0];
    if (layer.hasResidual) {
      const Layout &residual = call.inputs[Residual];
      sum += load<double>(residual.type, buffers.inputs[Residual], residual.offsetOf(position)) *
             layer.residualScale;
    }
    float value = sum;
    value = layer.activation.evaluate<float>({&value, 1}) * layer.outputScale + layer.outputZero;
    storeNearest(output.type, buffers.outputs[0], output.offsetOf(position), value);
  });
}

static Reaches reachLinear(const Call &call, size_t axis) {
  LinearLayer layer(call);
  std::optional<Reach> data;
  if (layer.kind == LinearLayer::Convolution)
    data = layer.window.reachAlong(axis);
  else if (layer.kind == LinearLayer::Transposed)
    data = layer.window.transposedReachAlong(axis);
  else if (axis + 1 < call.outputs[0].rank())
    data = {axis};
  if (!data)
    return std::nullopt;
  std::vector<Reach> reaches = {*data, {}, {}, {axis}};
  reaches.resize(call.inputs.size());
  return reaches;
}

/// Trims what the windows of `sources` give beyond `results`.
static void narrowTransposed(Call &call, size_t imageAxis, Range results, Range sources) {
  if (imageAxis < 2)
    return;
  const size_t axis = imageAxis - 2;
  const Window window = LinearLayer(call).window;
  sources = sources.within({0, call.inputs[LinearLayer::Data].shape[imageAxis]});
  Shape &pads = call.attributes.at("pads").integers;
  pads[axis] = results.begin - window.source(axis, sources.begin, 0);
  pads[window.rank() + axis] =
      window.source(axis, sources.end - 1, 0) + window.extent(axis) - results.end;
  call.attributes.at("output_padding").integers[axis] = 0;
}

constexpr Kernel kernels::conv = {
    .name = "conv",
    .minInputs = 3,
    .maxInputs = 4,
    .attributes = {"strides",
                   "dilations",
                   "pads",
                   "groups",
                   "winograd",
                   "activation",
                   "output_scale",
                   "output_zero",
                   "pad_value",
                   "residual_scale",
                   "narrow_weight",
                   {"unbiased", 2}},
    .check = checkLinear,
    .reference = runLinear,
    .reach = reachLinear,
    .narrowAttributes = narrowPadding,
    .takesPackedWeight = true,
};
constexpr Kernel kernels::convTranspose = {
    .name = "conv_transpose",
    .minInputs = 3,
    .maxInputs = 4,
    .attributes = {"strides",
                   "dilations",
                   "pads",
                   "groups",
                   "output_padding",
                   "activation",
                   "output_scale",
                   "output_zero",
                   "pad_value",
                   "residual_scale",
                   "narrow_weight",
                   {"unbiased", 2}},
    .check = checkLinear,
    .reference = runLinear,
    .reach = reachLinear,
    .narrowAttributes = narrowTransposed,
    .takesPackedWeight = true,
};
constexpr Kernel kernels::dense = {
    .name = "dense",
    .minInputs = 3,
    .maxInputs = 4,
    .attributes = {"activation",
                   "output_scale",
                   "output_zero",
                   "pad_value",
                   "residual_scale",
                   "narrow_weight",
                   {"unbiased", 2}},
    .check = checkLinear,
    .reference = runLinear,
    .reach = reachLinear,
    .takesPackedWeight = true,
};

} // namespace nncc
