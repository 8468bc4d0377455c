// Float layers on cuBLASLt and cuDNN, with as much of their epilogue fused as those allow.

#include "runtime/backends/cuda/Convolution.h"
#include "runtime/backends/cuda/Layer.h"

namespace nncc::cuda {
namespace {

using enum LinearLayer::Input;

/// Plans a library's calls with some epilogue, or returns false.
using Attempt = std::function<bool(const Fused &)>;

/// Whether a library's own epilogue can do all that remains once the sums lie in the result.
bool fitsLibraryEpilogue(const Layer &layer) {
  const LinearLayer &described = layer.described;
  const Function activation = layer.epilogue().activation;
  const bool hasPlainResidual =
      !described.hasResidual ||
      (layer.residual.layout.isArrangedLike(layer.output.layout) && described.residualScale == 1);
  return (activation == Function::Identity || activation == Function::Relu) && hasPlainResidual &&
         described.outputScale == 1 && described.outputZero == 0;
}

bool fuseAll(const Layer &layer, const Attempt &attempt, bool mayAddBias) {
  if (!fitsLibraryEpilogue(layer))
    return false;
  Fused fused = {{.addsResidual = layer.described.hasResidual,
                  .rectifies = layer.epilogue().activation == Function::Relu},
                 layer.residual};
  // Only the form with a bias rectifies, or adds a tensor other than its result.
  fused.fusion.addsBias = layer.described.addsBias || fused.fusion.rectifies ||
                          (fused.fusion.addsResidual && !layer.recipe.overwrites(Residual));
  if (fused.fusion.addsBias && !mayAddBias)
    return false;
  if (fused.fusion.addsBias)
    fused.bias = arranged(layer.recipe, inputOf(layer.call, Bias), layer.output.layout.type,
                          rowMajorOrder(1));
  return attempt(fused);
}

/// Has the library write `sums`, and a map finish them, unless the library can do that too.
bool addLayer(const Layer &layer, const Operand &sums, const Attempt &attempt, bool mayAddBias) {
  const bool isDirect = sums.buffer == layer.output.buffer && sums.layout == layer.output.layout;
  if (isDirect && fuseAll(layer, attempt, mayAddBias))
    return true;
  // A residual that lies where the sums go must be added as they are written.
  const bool isInTheWay = layer.described.hasResidual && layer.recipe.overwrites(Residual) &&
                          sums.buffer == Tensor::Output;
  if (isInTheWay && layer.described.residualScale != 1)
    return false;
  if (!attempt({{.addsResidual = isInTheWay}, layer.residual}))
    return false;
  auto [program, inputs] = layer.finish(layer.described.hasResidual && !isInTheWay);
  inputs.insert(inputs.begin(), sums);
  addMap(layer.recipe, program, layer.output, inputs);
  return true;
}

bool useProduct(const Layer &layer) {
  Recipe &recipe = layer.recipe;
  const ElementType type = factorTypeFor(recipe.precision);
  const Layout &stored = layer.weight.layout;
  const Layout matrix = {stored.type,
                         {layer.channels, layer.filters},
                         {stored.strides[2], stored.strides[1]},
                         stored.offset,
                         {}};
  const Operand pixels = asMatrices(recipe, pixelsOf(layer.input), type),
                weight = asMatrices(recipe, layer.weight.with(matrix), type);
  // cuBLASLt rounds a result to bfloat16 only if the factors are so.
  const Operand sums = sizeOf(layer.output.layout.type) < sizeOf(type)
                           ? recipe.temporary(type, layer.output.layout.shape, channelsLastOrder(5))
                           : layer.output;
  auto attempt = [&](const Fused &fused) {
    const MatmulProblem problem{.batch = 1,
                                .rows = pixels.layout.shape[0],
                                .columns = layer.filters,
                                .depth = layer.channels,
                                .left = {layer.channels},
                                .right = matrixOf(weight.layout),
                                .result = {layer.filters},
                                .factorType = type,
                                .resultType = sums.layout.type,
                                .fusion = fused.fusion};
    const Recipe::Operands call = {pixels, weight, sums,
                                   fused.fusion.addsResidual ? fused.residual : Operand(),
                                   fused.fusion.addsBias ? fused.bias : Operand()};
    return recipe.callLibrary(problem, {&call, 1}, workspaceFor(problem));
  };
  return addLayer(layer, sums, attempt, /*mayAddBias=*/true);
}

bool useConvolution(const Layer &layer) {
  Recipe &recipe = layer.recipe;
  const LinearLayer &described = layer.described;
  const std::optional<Convolution> convolution =
      layer.isTransposed
          ? Convolution::of(recipe, ConvolutionProblem::Input, described.window, layer.output,
                            layer.input, described.groups, layer.isChannelsLast)
          : Convolution::of(recipe, ConvolutionProblem::Output, described.window, layer.input,
                            layer.output, described.groups, layer.isChannelsLast);
  if (!convolution)
    return false;
  const Operand weight =
      arranged(recipe, layer.weight, convolution->problem.type, layer.weightOrder());
  auto attempt = [&](const Fused &fused) {
    return convolution->run(recipe, weight, /*isTraining=*/!hasPackableWeight(layer.call), fused);
  };
  return addLayer(layer, convolution->sums, attempt, /*mayAddBias=*/!layer.isTransposed);
}

} // namespace

bool useFloatLibrary(const Layer &layer) {
  const bool isOneProduct =
      layer.described.groups == 1 && isProduct(layer.window(), layer.input, layer.output);
  return isOneProduct ? useProduct(layer) : useConvolution(layer);
}

} // namespace nncc::cuda
