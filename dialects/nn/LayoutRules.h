#pragma once

#include "runtime/core/Layout.h"

#include "mlir/IR/Operation.h"

/// The layouts that kernels are fast on. Ops.td names these in `canRead` and `canWrite`.
namespace nncc::nn {

/// Of a layer's weight or bias. Nothing for its other operands, which are images or rows.
std::optional<bool> suitsParameter(unsigned operand, const Layout &layout);

// Of a convolution, transposed or not: its input or residual, and its result given its input.
bool convolvesImage(mlir::Operation *layer, const Layout &layout);
bool writesImage(mlir::Operation *layer, const Layout &layout, const Layout &input);

/// For a kernel that moves whole runs of elements along `axis`.
bool makesLongRuns(const Layout &layout, size_t axis);

} // namespace nncc::nn
