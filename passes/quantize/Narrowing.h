#pragma once

#include "dialects/Bridge.h"
#include "runtime/kernels/Coding.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/MapVector.h"

/// What the passes that narrow weights share.
namespace nncc {

/// On a constant that the model stores in 16 bits: the number of its `Coding::Kind`.
inline constexpr char storedAttribute[] = "nn.stored";
std::optional<Coding::Kind> storedKindOf(Operation *constant);

/// What narrowing has done to some weights.
struct Loss {
  void add(double exact, double rounded) {
    if (std::isfinite(exact)) {
      squares += exact * exact;
      squaredErrors += (rounded - exact) * (rounded - exact);
    }
  }
  double percent() const { return squares > 0 ? 100 * std::sqrt(squaredErrors / squares) : 0; }

  std::string name = {};
  double bytesBefore = 0, bytesAfter = 0, squares = 0, squaredErrors = 0;
};

/// By the weights' memory, which equal constants share.
using Losses = llvm::MapVector<const void *, Loss>;

/// A line for the user, of at least one loss.
std::string summarize(const std::string &label, const Losses &losses);

} // namespace nncc
