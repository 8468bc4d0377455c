// Products of two activations.

#include "runtime/backends/cuda/Cuda.h"
#include "runtime/backends/cuda/Generic.h"
#include "runtime/core/Index.h"

namespace nncc::cuda {

int64_t workspaceFor(const MatmulProblem &problem) {
  // It holds the partial results of a long sum that is shared out. Many results fill a GPU without
  // that. NVIDIA recommends 32 MiB for Hopper.
  constexpr int64_t most = 32 << 20, plenty = 1 << 20, shortestPart = 128;
  double results = static_cast<double>(problem.batch) * problem.rows * problem.columns;
  return results > plenty
             ? plenty
             : std::min<double>(most, results * sizeof(float) *
                                          std::max<int64_t>(problem.depth / shortestPart, 8));
}

static void addGenericProduct(Recipe &recipe, const std::vector<Operand> &given, float inputZero,
                              float outputScale) {
  const Layout &result = given[0].layout;
  size_t column = result.rank() - 1, row = column - 1;
  MatmulWork work{{}, {}, given[1].layout.shape[column], inputZero, outputScale};
  std::vector operands = given;
  for (auto [operand, summed] : {std::pair(1, column), {2, row}}) {
    operands[operand].layout.shape = result.shape;
    operands[operand].layout.strides[summed] = 0;
  }
  work.grid = shareGrid(operands, work.tensors);
  for (auto [operand, summed] : {std::pair(1, column), {2, row}}) {
    Layout whole = given[operand].layout;
    whole.offset = 0;
    Tensor &tensor = work.tensors[operand];
    tensor.step = whole.strides[summed];
    std::tie(tensor.lowest, tensor.end) = whole.byteRange();
  }
  recipe.launch(work, result.elements());
}

MatmulProblem::Matrix matrixOf(const Layout &layout, int64_t batchStep) {
  size_t inner = layout.rank() - 1, outer = inner - 1;
  bool isTransposed = !layout.holdsRows();
  if (isTransposed)
    std::swap(inner, outer);
  return {layout.shape[outer] > 1 ? layout.strides[outer] : layout.shape[inner], batchStep,
          isTransposed};
}

Operand asMatrices(Recipe &recipe, const Operand &operand, ElementType type) {
  const Layout &layout = operand.layout;
  if (layout.type == type && layout.holdsMatrices())
    return operand;
  // A matrix that serves a whole batch is copied once.
  Operand distinct = operand;
  for (size_t axis = 0; axis + 2 < layout.rank(); ++axis)
    if (layout.strides[axis] == 0)
      distinct.layout.shape[axis] = 1;
  Operand copy = recipe.temporary(type, distinct.layout.shape);
  addCopy(recipe, copy, distinct);
  return copy.broadcastTo(layout.shape);
}

static bool useLibrary(Recipe &recipe, const Operand &result, const Operand &first,
                       const Operand &second) {
  if (!holdsFloats(first.layout.type) || first.layout.elements() == 0 || !result.layout.holdsRows())
    return false;
  // cuBLASLt rounds a result to bfloat16 only if the factors are so.
  const bool isNarrow = std::ranges::any_of(
      std::array{result.layout.type, first.layout.type, second.layout.type}, isNarrowFloat);
  const ElementType type = isNarrow ? factorTypeFor(recipe.precision) : ElementType::F32;
  if (result.layout.type != ElementType::F32 && result.layout.type != type)
    return false;
  const Operand left = asMatrices(recipe, first, type), right = asMatrices(recipe, second, type);

  std::array batches = {result, left, right};
  for (Operand &batch : batches) {
    batch.layout.shape.resize(batch.layout.rank() - 2);
    batch.layout.strides.resize(batch.layout.rank());
  }
  coalesce(batches);
  // One call covers the innermost batch axis, and there should be few calls.
  constexpr int64_t mostCalls = 256;
  Shape outer = batches[0].layout.shape;
  const int64_t batch = std::exchange(outer.back(), 1);
  auto stepOf = [&](size_t operand) { return batches[operand].layout.strides.back(); };
  if (elementCount(outer) > mostCalls || std::min({stepOf(0), stepOf(1), stepOf(2)}) < 0)
    return false;

  auto partOf = [&](const Operand &whole, size_t operand, Dims at) {
    Operand part = whole;
    for (Shape *values : {&part.layout.shape, &part.layout.strides})
      values->erase(values->begin(), values->end() - 2);
    part.layout.offset += batches[operand].layout.offsetOf(at);
    return part.withAxis(0, batch, stepOf(operand));
  };
  std::vector<Recipe::Operands> calls;
  forEachIndex(outer, [&](Dims at) {
    calls.push_back({partOf(left, 1, at), partOf(right, 2, at), partOf(result, 0, at)});
  });
  const MatmulProblem problem{.batch = batch,
                              .rows = result.layout.shape.end()[-2],
                              .columns = result.layout.shape.back(),
                              .depth = left.layout.shape.back(),
                              .left = matrixOf(left.layout, stepOf(1)),
                              .right = matrixOf(right.layout, stepOf(2)),
                              .result = matrixOf(result.layout, stepOf(0)),
                              .factorType = type,
                              .resultType = result.layout.type};
  return recipe.callLibrary(problem, calls, workspaceFor(problem));
}

void addProduct(Recipe &recipe, const Operand &result, const Operand &left, const Operand &right,
                float inputZero, float outputScale) {
  if (!useLibrary(recipe, result, left, right))
    addGenericProduct(recipe, {result, left, right}, inputZero, outputScale);
}

void planMatmul(Recipe &recipe, const Call &call) {
  addProduct(recipe, outputOf(call), inputOf(call, 0), inputOf(call, 1), call.real("input_zero", 0),
             call.real("output_scale", 1));
}

} // namespace nncc::cuda
