// Convolutions, transposed convolutions and dense layers. Each tries a library, and falls back on a
// kernel of its own, so that it runs in its planned scratch whatever the library asks for.

#include "runtime/backends/cuda/Convolution.h"
#include "runtime/core/Range.h"
#include "runtime/kernels/Linear.h"

namespace nncc::cuda {
namespace {

using enum LinearLayer::Input;

class LayerPlanner {
public:
  LayerPlanner(Recipe &recipe, const Call &call)
      : recipe(recipe), call(call), layer(call), filters(call.inputs[Weight].shape[0]),
        channels(call.inputs[Weight].shape[1]), taps(elementCount(layer.window.kernel)),
        isTransposed(layer.kind == LinearLayer::Transposed),
        multipliesBytes(layer.isInteger && !isTransposed && layer.groups == 1 && filters % 4 == 0 &&
                        channels > 0 && isPackable()),
        isDepthwise(layer.kind == LinearLayer::Convolution && channels == 1 &&
                    filters == layer.groups && filters > 1) {}

  void plan() {
    input = asImages(inputOf(call, Data), /*isRead=*/true);
    output = asImages(outputOf(call), /*isRead=*/false);
    if (layer.hasResidual)
      residual = asImages(inputOf(call, Residual), /*isRead=*/true);
    arrangeWeight();
    layer.isInteger ? addOwnKernel<uint8_t, int8_t>() : addOwnKernel<float, float>();
    if (multipliesBytes)
      useByteProducts();
    else if (layer.isInteger || channels == 0 || isDepthwise)
      recipe.add(own);
    else if (layer.groups == 1 && isProduct(window(), input, output))
      useFloatProduct();
    else
      useConvolution();
    recipe.add(afterwards);
  }

private:
  bool isPackable() const {
    const Layout &given = call.inputs[Weight];
    return given.packing || (call.constantWeight && given.isRowMajor() && given.elements() > 0);
  }

  /// A dense layer's rows become a batch of single pixels, through a copy if they lie unevenly.
  Operand asImages(const Operand &operand, bool isRead) {
    if (layer.kind != LinearLayer::Dense)
      return asVolumes(operand);
    const Layout &layout = operand.layout;
    Shape matrix = {elementCount(Dims(layout.shape).first(layout.rank() - 1)), layout.shape.back()};
    if (layout.isRowMajor())
      return asVolumes(operand.with(Layout::rowMajor(layout.type, matrix)));
    Operand copy = recipe.temporary(layout.type, layout.shape);
    isRead ? addCopy(recipe, copy, operand) : addCopy(afterwards, operand, copy);
    return asVolumes(copy.with(*copy.layout.reshaped(matrix)));
  }

  /// Makes `weight` group x filter x channel x tap, in cuDNN's order. A transposed convolution's
  /// filters are its channels to cuDNN.
  void arrangeWeight() {
    const Layout &given = call.inputs[Weight];
    Shape shape = {layer.groups, filters / layer.groups, channels, taps}, stored = shape;
    Shape order = isDepthwise    ? Shape{1, 2, 3, 0}
                  : isTransposed ? Shape{0, 2, 3, 1}
                                 : Shape{0, 1, 3, 2};
    if (!isPackable()) {
      weight = recipe.temporary(given.type, shape, order);
      Shape grouped = given.shape;
      grouped[0] = shape[1];
      grouped.insert(grouped.begin(), layer.groups);
      Operand source = inputOf(call, Weight);
      return addCopy(recipe, weight.with(*weight.layout.reshaped(grouped)),
                     source.with(*source.layout.reshaped(grouped)));
    }
    int64_t block = multipliesBytes ? 4 : 1;
    stored[2] = ceilDiv(channels, block) * block;
    weight = {Tensor::Input, Weight, Layout::dense(given.type, stored, order)};
    Packing packing{shape, weight.layout.strides, {2}, {block}};
    packing.strides[2] *= block;
    if (given.packing != packing)
      recipe.repacking = packing;
  }

  Geometry window() const {
    return isTransposed ? geometryOf(layer.window, output, input)
                        : geometryOf(layer.window, input, output);
  }

  Epilogue epilogue() const {
    Epilogue result{filters,
                    geometryOf(layer.window, input, output).outputs,
                    layer.hasMultipliers,
                    Function::Identity,
                    {},
                    layer.residualScale,
                    layer.outputScale,
                    layer.outputZero};
    for (const auto &[function, arguments] : layer.activation.instructions) {
      result.activation = function;
      for (size_t i = 1; i < arguments.size(); ++i)
        result.literals[i - 1] = layer.activation.literals[arguments[i].index];
    }
    return result;
  }

  Tensor bias() const {
    Tensor tensor = inputOf(call, Bias).tensor();
    tensor.step = std::exchange(tensor.strides[0], call.inputs[Bias].strides.back());
    return tensor;
  }

  template <typename Input, typename Stored>
  void addOwnKernel() {
    std::array tensors{output.tensor(), bias(), residual.tensor(), input.tensor(), weight.tensor()};
    auto padValue = static_cast<Input>(layer.padValue);
    own.launch(isDepthwise
                   ? Work(DepthwiseWork<Input, Stored>{tensors, epilogue(), window(), padValue})
                   : LayerWork<Input, Stored>{tensors, epilogue(), window(), filters / layer.groups,
                                              channels, isTransposed, padValue},
               output.layout.elements());
  }

  /// Whether a library's own epilogue can add the bias and the residual.
  bool hasPlainEpilogue() const {
    return call.inputs[Bias].isRowMajor() && layer.residualScale == 1 && layer.outputScale == 1 &&
           layer.outputZero == 0 &&
           (!layer.hasResidual || residual.layout.isArrangedLike(output.layout));
  }

  Sequence floatEpilogue(bool addsResidual) const {
    using enum Function;
    Operand shifts = inputOf(call, Bias);
    shifts.layout.shape.resize(4, 1);
    shifts.layout.strides.resize(4, 0);
    std::vector inputs = {output, shifts};
    Program program = Program::of(Add);
    Program::Argument value{Program::Argument::Result, 0};
    auto scaled = [&](Program::Argument x, float factor) {
      return factor == 1 ? x : program.append(Mul, {x, program.addLiteral(factor)});
    };
    if (addsResidual) {
      inputs.push_back(residual);
      value =
          program.append(Add, {value, scaled({Program::Argument::Input, 2}, layer.residualScale)});
    }
    for (auto [function, arguments] : layer.activation.instructions) {
      arguments[0] = value;
      for (Program::Argument &literal : std::span(arguments).subspan(1))
        literal = program.addLiteral(layer.activation.literals[literal.index]);
      value = program.append(function, arguments);
    }
    value = scaled(value, layer.outputScale);
    if (layer.outputZero != 0)
      program.append(Add, {value, program.addLiteral(layer.outputZero)});
    Sequence sequence;
    addMap(sequence, program, output, inputs);
    return sequence;
  }

  /// Runs a float library call, and then the epilogue on its sums. `run(buffers, addend)` says
  /// whether it has enqueued that call.
  Sequence::Action
  withEpilogue(const std::function<bool(const Buffers &, const void *)> &run) const {
    Sequence adding = floatEpilogue(layer.hasResidual), added = floatEpilogue(false);
    return [=, own = own, residual = residual, output = output,
            scales = layer.residualScale != 1](const Buffers &buffers) {
      // A residual that lies where the sums go must be added as they are written.
      bool isInPlace = residual.address(buffers) == output.address(buffers);
      if ((isInPlace && scales) || !run(buffers, isInPlace ? output.address(buffers) : nullptr))
        own(buffers);
      else
        (isInPlace ? added : adding)(buffers);
    };
  }

  void useFloatProduct() {
    Function activation = epilogue().activation;
    bool isFused =
        hasPlainEpilogue() && (activation == Function::Identity || activation == Function::Relu);
    MatmulProblem problem{1,          input.layout.elements() / channels,
                          filters,    channels,
                          {channels}, {isTransposed ? filters : channels, 0, !isTransposed},
                          {filters},  false,
                          isFused,    isFused && activation == Function::Relu};
    recipe.name = "cublaslt";
    auto run = [attempt = recipe.library(problem, workspaceFor(problem)), isFused, input = input,
                weight = weight, output = output](const Buffers &buffers, const void *addend) {
      return attempt(buffers,
                     {input.address(buffers), weight.address(buffers), output.address(buffers),
                      nullptr, addend, isFused ? buffers.inputs[Bias] : nullptr});
    };
    if (!isFused)
      return recipe.add(withEpilogue(run));
    recipe.add([run, own = own, residual = residual](const Buffers &buffers) {
      if (!run(buffers, residual.address(buffers)))
        own(buffers);
    });
  }

  void useConvolution() {
    std::optional<Convolution> convolution =
        isTransposed ? Convolution::of(recipe, recipe, ConvolutionProblem::Input, layer.window,
                                       output, input, layer.groups)
                     : Convolution::of(recipe, recipe, ConvolutionProblem::Output, layer.window,
                                       input, output, layer.groups);
    if (!convolution)
      return recipe.add(own);
    convolution->reserve(recipe, /*isTraining=*/!isPackable());
    auto run = [each = *convolution, weight = weight, output = output](
                   const Buffers &buffers, const void *addend, const void *bias = nullptr) {
      return each.forEachCall(buffers, [&](std::byte *x, std::byte *y) {
        std::byte *w = weight.address(buffers);
        Arguments arguments = each.problem.result == ConvolutionProblem::Output
                                  ? Arguments{x, w, y, nullptr}
                                  : Arguments{w, y, x, nullptr};
        int64_t done = static_cast<std::byte *>(arguments.result) - output.address(buffers);
        arguments.addend = addend ? static_cast<const std::byte *>(addend) + done : nullptr;
        arguments.bias = bias;
        return each.attempt(buffers, arguments);
      });
    };
    Sequence::Action unfused = withEpilogue(run);
    if (isTransposed || !hasPlainEpilogue() || epilogue().activation != Function::Relu)
      return recipe.add(unfused);
    recipe.add([run, unfused, residual = residual](const Buffers &buffers) {
      if (!run(buffers, residual.address(buffers), buffers.inputs[Bias]))
        unfused(buffers);
    });
  }

  /// The windows of some pixels at a time become a matrix, whose integer products the epilogue
  /// turns straight into the result's type.
  void useByteProducts() {
    constexpr int64_t mostBytes = 32 << 20;
    const int64_t words = ceilDiv(channels, 4), depth = 4 * words * taps,
                  pixels = output.layout.elements() / filters,
                  pieces = ceilDiv(pixels, std::max<int64_t>(mostBytes / (depth + 4 * filters), 1)),
                  each = ceilDiv(pixels, pieces);
    Operand patches = recipe.temporary(ElementType::I8, Shape{each + 1, depth}),
            sums = recipe.temporary(ElementType::I32, Shape{each + 1, filters});
    // A shorter last piece multiplies some rows of the one before again.
    MatmulProblem problem{1, each + 1, filters, depth, {depth}, {depth, 0, true}, {filters}, true};
    std::vector<std::pair<Sequence, Sequence>> launches;
    forEachPart({0, pixels}, each, [&](Range piece) {
      auto &[before, after] = launches.emplace_back();
      before.launch(PatchWork{{patches.tensor(), input.tensor()},
                              window(),
                              piece.begin,
                              channels,
                              words,
                              static_cast<uint8_t>(layer.padValue)},
                    (piece.size() + 1) * words * taps);
      after.launch(EpilogueWork{{output.tensor(), bias(), residual.tensor(), sums.tensor()},
                                epilogue(),
                                piece.begin * filters},
                   piece.size() * filters);
    });
    recipe.name = "cublaslt:int8";
    recipe.add([=, attempt = recipe.library(problem, workspaceFor(problem) / 8),
                own = own](const Buffers &buffers) {
      for (const auto &[before, after] : launches) {
        before(buffers);
        if (!attempt(buffers, {patches.address(buffers), buffers.inputs[Weight],
                               sums.address(buffers), nullptr}))
          return own(buffers);
        after(buffers);
      }
    });
  }

  Recipe &recipe;
  const Call &call;
  const LinearLayer layer;
  /// `channels` are those of one group.
  const int64_t filters, channels, taps;
  const bool isTransposed, multipliesBytes, isDepthwise;
  /// With five axes, but for the weight.
  Operand input, output, residual, weight;
  Sequence own, afterwards;
};

} // namespace

void planLayer(Recipe &recipe, const Call &call) { LayerPlanner(recipe, call).plan(); }

} // namespace nncc::cuda
