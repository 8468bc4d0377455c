#pragma once

#include "mlir/IR/PatternMatch.h"

namespace nncc {

/// Patterns that rebuild activations, normalization and softmax from the pieces that exporters
/// write.
void addRecognitionPatterns(mlir::RewritePatternSet &patterns);

} // namespace nncc
