#pragma once

#include "runtime/backends/Backend.h"
#include "runtime/backends/cuda/Recipe.h"
#include "runtime/core/Program.h"
#include "runtime/kernels/Window.h"

namespace nncc::cuda {

/// How a verified call runs on a device. Throws if it cannot.
std::unique_ptr<Implementation> select(const Call &call, Precision precision);

// The same, for each family of kernels.
void planApplyMask(Recipe &recipe, const Call &call);
void planAttention(Recipe &recipe, const Call &call);
void planBoxNms(Recipe &recipe, const Call &call);
void planConcat(Recipe &recipe, const Call &call);
void planDropout(Recipe &recipe, const Call &call);
void planGather(Recipe &recipe, const Call &call);
void planIota(Recipe &recipe, const Call &call);
void planLayer(Recipe &recipe, const Call &call);
void planMap(Recipe &recipe, const Call &call);
void planMapSum(Recipe &recipe, const Call &call);
void planMatmul(Recipe &recipe, const Call &call);
void planMoments(Recipe &recipe, const Call &call);
void planNonZero(Recipe &recipe, const Call &call);
void planNormalize(Recipe &recipe, const Call &call);
void planPackMask(Recipe &recipe, const Call &call);
void planPool(Recipe &recipe, const Call &call);
void planPoolGradient(Recipe &recipe, const Call &call);
void planReduce(Recipe &recipe, const Call &call);
void planResample(Recipe &recipe, const Call &call);
void planRoiAlign(Recipe &recipe, const Call &call);
void planScan(Recipe &recipe, const Call &call);
void planScatter(Recipe &recipe, const Call &call);
void planSoftmax(Recipe &recipe, const Call &call);
void planTopK(Recipe &recipe, const Call &call);
void planWeightGradient(Recipe &recipe, const Call &call);

// Building blocks. Inputs broadcast to the result.
void addMap(Recipe &recipe, const Program &program, const Operand &result,
            const std::vector<Operand> &inputs);
void addCopy(Recipe &recipe, const Operand &result, const Operand &input);
/// Of the matrices in the last two axes. The last two numbers are for integers.
void addProduct(Recipe &recipe, const Operand &result, const Operand &left, const Operand &right,
                float inputZero = 0, float outputScale = 1);
/// Along the axes where the result has size 1.
void addReduction(Recipe &recipe, Function combiner, const Operand &result, const Operand &input,
                  int64_t divisor = 1);
void addSoftmax(Recipe &recipe, const Operand &result, const Operand &input, Dims axes,
                bool takesLog = false);
/// `operand` if it is dense in that order and of that type, and otherwise such a copy of it.
Operand arranged(Recipe &recipe, const Operand &operand, ElementType type, Dims order);

/// The part of a `map` or a `map_sum` that one piece covers. Its operands have that piece's shape.
struct Piece {
  std::vector<Operand> results, inputs;
};
std::vector<Piece> piecesOf(const Call &call);

/// The type in which a library multiplies floats.
inline ElementType factorTypeFor(Precision precision) {
  return precision == Precision::Bf16 ? ElementType::BF16 : ElementType::F32;
}

/// A batch of images with five axes, of which the added ones have size 1.
Operand asVolumes(Operand images);
/// The window from `inputs` to `outputs`, which are such images.
Geometry geometryOf(const Window &window, const Operand &inputs, const Operand &outputs);

/// The last two axes of a layout that `holdsMatrices`, and one batch axis before them.
MatmulProblem::Matrix matrixOf(const Layout &layout, int64_t batchStep = 0);
/// `operand` if cuBLASLt can read its last two axes as matrices of that type, and otherwise a copy.
Operand asMatrices(Recipe &recipe, const Operand &operand, ElementType type);
/// The most workspace that a product of matrices gets.
int64_t workspaceFor(const MatmulProblem &problem);

} // namespace nncc::cuda
