// Products of two activations.

#include "runtime/backends/cuda/Cuda.h"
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

static void addOwnProduct(Sequence &sequence, const Call &call) {
  size_t column = call.outputs[0].rank() - 1, row = column - 1;
  MatmulWork work{{},
                  {},
                  call.inputs[0].shape[column],
                  call.real("input_zero", 0),
                  call.real("output_scale", 1)};
  std::array operands = {outputOf(call), inputOf(call, 0), inputOf(call, 1)};
  for (auto [operand, summed] : {std::pair(1, column), {2, row}}) {
    operands[operand].layout.shape = call.outputs[0].shape;
    operands[operand].layout.strides[summed] = 0;
  }
  work.grid = shareGrid(operands, work.tensors);
  for (auto [operand, summed] : {std::pair(1, column), {2, row}}) {
    Tensor &tensor = work.tensors[operand];
    tensor.step = call.inputs[operand - 1].strides[summed];
    std::tie(tensor.lowest, tensor.end) = inputOf(call, operand - 1).layout.byteRange();
  }
  sequence.launch(work, call.outputs[0].elements());
}

/// The last two axes of a layout that `holdsMatrices`, and one batch axis before them.
static MatmulProblem::Matrix matrixOf(const Layout &layout, int64_t batchStep) {
  size_t inner = layout.rank() - 1, outer = inner - 1;
  bool isTransposed = !layout.holdsRows();
  if (isTransposed)
    std::swap(inner, outer);
  return {layout.shape[outer] > 1 ? layout.strides[outer] : layout.shape[inner], batchStep,
          isTransposed};
}

void planMatmul(Recipe &recipe, const Call &call) {
  const Layout &left = call.inputs[0], &right = call.inputs[1], &result = call.outputs[0];
  Sequence own;
  addOwnProduct(own, call);
  std::vector<Layout> batches = {outputOf(call).layout, inputOf(call, 0).layout,
                                 inputOf(call, 1).layout};
  for (Layout &layout : batches) {
    layout.shape.resize(layout.rank() - 2);
    layout.strides.resize(layout.rank());
  }
  coalesce(batches, 1);
  // One call covers the innermost batch axis, and there should be few calls.
  constexpr int64_t mostCalls = 256;
  Shape outer = batches[0].shape;
  int64_t batch = std::exchange(outer.back(), 1);
  if (left.type != ElementType::F32 || left.elements() == 0 || !left.holdsMatrices() ||
      !right.holdsMatrices() || !result.holdsRows() || elementCount(outer) > mostCalls ||
      std::ranges::any_of(batches, [](const Layout &layout) { return layout.strides.back() < 0; }))
    return recipe.add(own);

  recipe.name = "cublaslt";
  MatmulProblem problem{batch,
                        result.shape[result.rank() - 2],
                        result.shape.back(),
                        left.shape.back(),
                        matrixOf(left, batches[1].strides.back()),
                        matrixOf(right, batches[2].strides.back()),
                        matrixOf(result, batches[0].strides.back())};
  recipe.add([=, attempt = recipe.library(problem, workspaceFor(problem))](const Buffers &buffers) {
    bool hasRun = true;
    forEachIndex(outer, [&](Dims at) {
      hasRun = hasRun && attempt(buffers, {buffers.input(0) + batches[1].offsetOf(at),
                                           buffers.input(1) + batches[2].offsetOf(at),
                                           buffers.output() + batches[0].offsetOf(at), nullptr});
    });
    if (!hasRun)
      own(buffers);
  });
}

} // namespace nncc::cuda
