#pragma once

#include "runtime/backends/cuda/Recipe.h"
#include "runtime/core/Program.h"

/// Launches of the kernels in work/, which are built ahead and take any shapes and types.
namespace nncc::cuda {

/// Whether a program on these operands computes in float32 rather than in int64.
bool needsFloats(const Program &program, std::span<const Operand> operands);

/// The inputs broadcast to the result.
void addGenericMap(Recipe &recipe, const Program &program, const Operand &result,
                   std::vector<Operand> inputs);
/// The axes along which the result has size 1 are combined, and the total is divided by `divisor`.
void addGenericReduction(Recipe &recipe, const Program &program, Function combiner,
                         const Operand &result, std::vector<Operand> inputs, int64_t divisor = 1);

/// Gives equally shaped operands one grid, of as few axes as their strides allow, in the memory
/// order of the first. Throws if there are still too many.
Grid shareGrid(std::vector<Operand> operands, std::span<Tensor> tensors);
/// The same, for all axes but one, along which they may differ in size.
Lines shareLines(std::vector<Operand> operands, size_t axis, std::span<Tensor> tensors);

} // namespace nncc::cuda
