#pragma once

#include "runtime/backends/cuda/Recipe.h"
#include "runtime/kernels/Window.h"

namespace nncc::cuda {

/// How a verified call runs on a device. Throws if it cannot.
std::unique_ptr<Implementation> select(const Call &call);

// The same, for each family of kernels.
void planApplyMask(Recipe &recipe, const Call &call);
void planConcat(Recipe &recipe, const Call &call);
void planDropout(Recipe &recipe, const Call &call);
void planGather(Recipe &recipe, const Call &call);
void planLayer(Recipe &recipe, const Call &call);
void planMap(Recipe &recipe, const Call &call);
void planMapSum(Recipe &recipe, const Call &call);
void planMatmul(Recipe &recipe, const Call &call);
void planMoments(Recipe &recipe, const Call &call);
void planNormalize(Recipe &recipe, const Call &call);
void planPackMask(Recipe &recipe, const Call &call);
void planPool(Recipe &recipe, const Call &call);
void planPoolGradient(Recipe &recipe, const Call &call);
void planReduce(Recipe &recipe, const Call &call);
void planResample(Recipe &recipe, const Call &call);
void planScan(Recipe &recipe, const Call &call);
void planScatter(Recipe &recipe, const Call &call);
void planSoftmax(Recipe &recipe, const Call &call);
void planTopK(Recipe &recipe, const Call &call);
void planWeightGradient(Recipe &recipe, const Call &call);

/// A batch of images with five axes, of which the added ones have size 1.
Operand asVolumes(Operand images);
/// The window from `inputs` to `outputs`, which are such images.
Geometry geometryOf(const Window &window, const Operand &inputs, const Operand &outputs);

/// The most workspace that a product of matrices gets.
int64_t workspaceFor(const MatmulProblem &problem);

} // namespace nncc::cuda
