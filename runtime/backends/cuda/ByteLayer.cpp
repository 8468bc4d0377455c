// An int8 layer on cuBLASLt. The windows of some pixels at a time become a matrix, whose integer
// products the epilogue turns straight into the result's type.

#include "runtime/backends/cuda/Layer.h"

namespace nncc::cuda {

bool useByteProducts(const Layer &layer) {
  constexpr int64_t mostBytes = 32 << 20;
  Recipe &recipe = layer.recipe;
  const int64_t filters = layer.filters, words = ceilDiv(layer.channels, 4),
                depth = 4 * words * layer.taps, pixels = layer.output.layout.elements() / filters,
                pieces = ceilDiv(pixels, std::max<int64_t>(mostBytes / (depth + 4 * filters), 1)),
                each = ceilDiv(pixels, pieces);
  const Operand patches = recipe.temporary(ElementType::I8, Shape{each + 1, depth}),
                sums = recipe.temporary(ElementType::I32, Shape{each + 1, filters});
  // A shorter last piece multiplies some rows of the one before again.
  const MatmulProblem problem{.batch = 1,
                              .rows = each + 1,
                              .columns = filters,
                              .depth = depth,
                              .left = {depth},
                              .right = {depth, 0, /*isTransposed=*/true},
                              .result = {filters},
                              .factorType = ElementType::I8,
                              .resultType = ElementType::I32};
  const std::vector<Recipe::Operands> calls(ceilDiv(pixels, each), {patches, layer.weight, sums});

  auto addPiece = [&](size_t number, const std::function<void()> &multiply) {
    const int64_t first = number * each, count = std::min(each, pixels - first);
    recipe.launch(PatchWork{{patches.tensor(), layer.input.tensor()},
                            layer.window(),
                            first,
                            layer.channels,
                            words,
                            static_cast<uint8_t>(layer.described.padValue)},
                  (count + 1) * words * layer.taps);
    multiply();
    recipe.launch(EpilogueWork{{layer.output.tensor(), layer.biasTensor(), layer.residual.tensor(),
                                sums.tensor()},
                               layer.epilogue(),
                               first * filters},
                  count * filters);
  };
  return recipe.callLibrary(problem, calls, workspaceFor(problem) / 8, addPiece);
}

} // namespace nncc::cuda
