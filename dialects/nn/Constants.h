#pragma once

#include "dialects/Bridge.h"
#include "runtime/core/Array.h"

#include "mlir/IR/Builders.h"

/// Values known at compile time.
namespace nncc::nn {

/// A large array becomes a resource blob that shares its memory.
mlir::ElementsAttr toAttribute(mlir::MLIRContext *context, const Array &array);
/// The result may borrow the attribute's memory.
Array toArray(mlir::ElementsAttr attribute);
/// Whether `toArray` can read it. A blob may have been left out of a file.
bool hasAllElements(mlir::ElementsAttr attribute);

/// Whether `value` is an `nn.constant`, or would be one after folding a few hundred ops.
bool dependsOnlyOnConstants(Value value);
/// The arguments and parameters that `value` depends on, and the values in which it meets varying
/// sizes or control flow.
SmallVector<Value> variableSources(Value value, size_t atMost = -1);
/// The value of a float constant whose elements are all the same.
std::optional<float> getScalar(Value value);

/// An array and a way to look at it.
struct ArrayView {
  Array array;
  Layout layout;

  explicit ArrayView(Array array)
      : array(std::move(array)), layout(Layout::rowMajor(this->array.type, this->array.shape)) {}
  const void *firstElement() const {
    return array.bytes().data() + layout.offset * sizeOf(layout.type);
  }
};

/// Computes a view or a kernel op with the reference kernels. Throws if they reject the values.
std::vector<Array> evaluate(Operation *op, ArrayRef<ArrayView> operands);

/// Computes a value that `dependsOnlyOnConstants`, leaving the IR as it is. The result may borrow a
/// constant's memory.
Array evaluate(Value value);

} // namespace nncc::nn
