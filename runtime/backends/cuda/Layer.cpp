// Each layer tries a library, and falls back on a generic kernel, so that it runs in its planned
// scratch whatever the library asks for.

#include "runtime/backends/cuda/Layer.h"

#include "runtime/backends/cuda/Convolution.h"
#include "runtime/backends/cuda/specialize/Specialize.h"

namespace nncc::cuda {

using enum LinearLayer::Input;

bool hasPackableWeight(const Call &call) {
  const Layout &given = call.inputs[Weight];
  return given.packing || (call.constantWeight && given.isRowMajor() && given.elements() > 0);
}

Layer::Layer(Recipe &recipe, const Call &call)
    : recipe(recipe), call(call), described(call), filters(call.inputs[Weight].shape[0]),
      channels(call.inputs[Weight].shape[1]), taps(elementCount(described.window.kernel)),
      isTransposed(described.kind == LinearLayer::Transposed),
      isDepthwise(described.kind == LinearLayer::Convolution && channels == 1 &&
                  filters == described.groups && filters > 1),
      multipliesBytes(described.isInteger && !isTransposed && described.groups == 1 &&
                      filters % 4 == 0 && channels > 0 && hasPackableWeight(call)) {
  input = asImages(inputOf(call, Data), /*isRead=*/true);
  output = asImages(outputOf(call), /*isRead=*/false);
  if (described.hasResidual)
    residual = asImages(inputOf(call, Residual), /*isRead=*/true);
  isChannelsLast = described.isInteger || takesChannelsLast(output, input);
  findWeight();
}

/// Through a temporary, if a dense layer's rows lie unevenly.
Operand Layer::asImages(const Operand &operand, bool isRead) {
  if (described.kind != LinearLayer::Dense)
    return asVolumes(operand);
  const Layout &layout = operand.layout;
  Operand rows = operand;
  if (!layout.isRowMajor()) {
    rows = recipe.temporary(layout.type, layout.shape);
    if (isRead)
      addCopy(recipe, rows, operand);
  }
  const int64_t count = elementCount(Dims(layout.shape).first(layout.rank() - 1));
  Layout matrix = Layout::rowMajor(layout.type, Shape{count, layout.shape.back()});
  matrix.offset = rows.layout.offset;
  return asVolumes(rows.with(matrix));
}

Shape Layer::weightOrder() const {
  if (isDepthwise)
    return {1, 2, 3, 0};
  // A transposed convolution's filters are its channels to cuDNN.
  if (isTransposed)
    return isChannelsLast ? Shape{0, 2, 3, 1} : Shape{0, 2, 1, 3};
  return isChannelsLast ? Shape{0, 1, 3, 2} : Shape{0, 1, 2, 3};
}

void Layer::findWeight() {
  const Operand given = inputOf(call, Weight);
  const Shape shape = {described.groups, filters / described.groups, channels, taps};
  if (hasPackableWeight(call)) {
    const int64_t block = multipliesBytes ? 4 : 1;
    Shape stored = shape;
    stored[2] = ceilDiv(channels, block) * block;
    weight = given.with(Layout::dense(given.layout.type, stored, weightOrder()));
    Packing packing{shape, weight.layout.strides, {2}, {block}};
    packing.strides[2] *= block;
    if (given.layout.packing != packing)
      recipe.repacking = packing;
    return;
  }
  if (std::optional<Layout> view = given.layout.reshaped(shape)) {
    weight = given.with(*view);
    return;
  }
  weight = recipe.temporary(given.layout.type, shape, weightOrder());
  Shape grouped = given.layout.shape;
  grouped[0] = shape[1];
  grouped.insert(grouped.begin(), described.groups);
  addCopy(recipe, weight.with(*weight.layout.reshaped(grouped)),
          given.with(*given.layout.reshaped(grouped)));
}

Geometry Layer::window() const {
  return isTransposed ? geometryOf(described.window, output, input)
                      : geometryOf(described.window, input, output);
}

Epilogue Layer::epilogue() const {
  Epilogue result{filters,
                  geometryOf(described.window, input, output).outputs,
                  described.hasMultipliers,
                  Function::Identity,
                  {},
                  described.residualScale,
                  described.outputScale,
                  described.outputZero};
  for (const auto &[function, arguments] : described.activation.instructions) {
    result.activation = function;
    for (size_t i = 1; i < arguments.size(); ++i)
      result.literals[i - 1] = described.activation.literals[arguments[i].index];
  }
  return result;
}

Tensor Layer::biasTensor() const {
  Tensor tensor = inputOf(call, Bias).tensor();
  tensor.step = std::exchange(tensor.strides[0], call.inputs[Bias].strides.back());
  return tensor;
}

/// One row of the bias, as an image with one value for each channel.
static Operand rowOfBias(const Call &call, int64_t row) {
  const Layout &bias = call.inputs[Bias];
  return {Tensor::Input,
          Bias,
          {bias.type,
           {1, bias.shape.back(), 1, 1, 1},
           {0, bias.strides.back(), 0, 0, 0},
           row * bias.strides[0],
           {}}};
}

Layer::Finish Layer::finish(bool addsResidual) const {
  using enum Function;
  using Argument = Program::Argument;
  Finish finish;
  Program &program = finish.program;
  auto read = [&](const Operand &operand) {
    finish.otherInputs.push_back(operand);
    return Argument{Argument::Input, static_cast<int>(finish.otherInputs.size())};
  };
  auto scaled = [&](Argument x, float factor) {
    return factor == 1 ? x : program.append(Mul, {x, program.addLiteral(factor)});
  };

  Argument value = program.append(Identity, {{Argument::Input, 0}});
  if (described.hasMultipliers)
    value = program.append(Mul, {value, read(rowOfBias(call, 0))});
  if (described.addsBias)
    value = program.append(Add, {value, read(rowOfBias(call, described.hasMultipliers))});
  if (addsResidual)
    value = program.append(Add, {value, scaled(read(residual), described.residualScale)});
  for (auto [function, arguments] : described.activation.instructions) {
    arguments[0] = value;
    for (Argument &literal : std::span(arguments).subspan(1))
      literal = program.addLiteral(described.activation.literals[literal.index]);
    value = program.append(function, arguments);
  }
  value = scaled(value, described.outputScale);
  if (described.outputZero != 0)
    value = program.append(Add, {value, program.addLiteral(described.outputZero)});
  if (!holdsFloats(output.layout.type))
    program.append(RoundEven, {value});
  return finish;
}

template <typename Input, typename Stored>
static void addGenericAs(const Layer &layer) {
  const std::array tensors{layer.output.tensor(), layer.biasTensor(), layer.residual.tensor(),
                           layer.input.tensor(), layer.weight.tensor()};
  const auto padValue = static_cast<Input>(layer.described.padValue);
  const int64_t threads = layer.output.layout.elements();
  if (layer.isDepthwise)
    return layer.recipe.launch(
        DepthwiseWork<Input, Stored>{tensors, layer.epilogue(), layer.window(), padValue}, threads);
  layer.recipe.launch(LayerWork<Input, Stored>{tensors, layer.epilogue(), layer.window(),
                                               layer.filters / layer.described.groups,
                                               layer.channels, layer.isTransposed, padValue},
                      threads);
}

static void addGeneric(const Layer &layer) {
  if (layer.described.isInteger)
    addGenericAs<uint8_t, int8_t>(layer);
  else
    addGenericAs<float, float>(layer);
}

static void addDepthwise(const Layer &layer) {
  // A float holds the sum of so many products of bytes exactly.
  constexpr int64_t mostByteTaps = 512;
  layer.recipe.specialize(
      [&] {
        if (layer.described.isInteger && layer.taps > mostByteTaps)
          return;
        const auto [program, otherInputs] = layer.finish(layer.described.hasResidual);
        specializeDepthwise(layer.recipe, {.window = layer.window(),
                                           .result = layer.output,
                                           .input = layer.input,
                                           .weight = layer.weight,
                                           .padValue = layer.described.padValue,
                                           .finish = bodyOf(program),
                                           .otherInputs = otherInputs});
      },
      [&] { addGeneric(layer); });
}

static bool useLibrary(const Layer &layer) {
  if (layer.described.isInteger)
    return layer.multipliesBytes && useByteProducts(layer);
  return layer.channels > 0 && useFloatLibrary(layer);
}

void planLayer(Recipe &recipe, const Call &call) {
  const Layer layer(recipe, call);
  if (layer.isDepthwise)
    addDepthwise(layer);
  else if (!useLibrary(layer))
    addGeneric(layer);

  if (layer.output.buffer == Tensor::Scratch) {
    Layout rows = Layout::rowMajor(call.outputs[0].type, call.outputs[0].shape);
    rows.offset = layer.output.layout.offset;
    addCopy(recipe, outputOf(call), layer.output.with(rows));
  }
}

} // namespace nncc::cuda
