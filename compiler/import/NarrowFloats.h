#pragma once

#include "dialects/nn/Builder.h"

/// Float types other than float32, whose values are held in that.
namespace nncc {

/// The type that `stored` is computed in. Tells the user if that makes a float another width.
ElementType computedType(mlir::MLIRContext *context, StoredType stored);

/// Casts to the type that `stored` is computed in, and rounds as a narrower float would. Only one
/// of 8 bits `saturates`.
Value castAs(nn::Builder &b, Value input, StoredType stored, bool saturates = true);

/// As `Array::decode`, which knows no floats of 8 bits and no integers of 4.
Array decodeArray(StoredType stored, Shape shape, std::span<const std::byte> bytes,
                  std::shared_ptr<const void> owner);

} // namespace nncc
