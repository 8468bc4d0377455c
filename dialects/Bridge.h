#pragma once

#include "dialects/sizes/SizedLayout.h"
#include "runtime/core/Call.h"
#include "runtime/core/Program.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/ValueRange.h"

/// Conversions between the IR and the runtime's plain structs, for both dialects.
namespace nncc {

using llvm::ArrayRef;
using llvm::cast;
using llvm::dyn_cast;
using llvm::failure;
using llvm::FailureOr;
using llvm::isa;
using llvm::LogicalResult;
using llvm::SmallVector;
using llvm::StringRef;
using llvm::success;
using mlir::Location;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

/// How elements of `type` are stored, if the runtime supports it.
std::optional<ElementType> toElementType(mlir::Type type);
mlir::Type toMlirType(mlir::MLIRContext *context, ElementType type);
/// If sizes vary, its shape has the planned ones, and its encoding all of them.
mlir::RankedTensorType tensorType(mlir::Type element, const Sizes &sizes);
mlir::RankedTensorType tensorType(mlir::MLIRContext *context, ElementType type, const Sizes &sizes);

/// Whether `type` is a tensor with a static shape within the runtime's limits, and a supported
/// type.
bool isSupportedTensor(mlir::Type type);

// Of a value with such a type.
Sizes sizesOf(Value tensor);
bool varies(Value tensor);
/// Throws if it varies, so that nothing takes a planned size for the true one.
Shape shapeOf(Value tensor);
/// For choices that affect only speed and memory.
int64_t plannedElementsOf(Value tensor);
int64_t rankOf(Value tensor);
ElementType typeOf(Value tensor);
/// At the planned sizes.
Layout rowMajorLayout(Value tensor);
inline SizedLayout sizedLayoutOf(Value tensor) {
  return SizedLayout::rowMajor(typeOf(tensor), sizesOf(tensor));
}

/// An array of integers, or an `nn::SizesAttr` if some vary.
mlir::Attribute toAttribute(mlir::MLIRContext *context, const Sizes &sizes);
/// Of either, or of one integer.
Sizes toSizes(mlir::Attribute attribute);

/// A call at the planned sizes, with no operands yet. Throws if an attribute has no form in a plan.
Call makeCall(StringRef kernel, ArrayRef<mlir::NamedAttribute> attributes);

/// The source model's nodes that `location` names, in order and without repeats.
SmallVector<StringRef> nodeNames(Location location);
/// The same, joined with " + ".
std::string nodeLabel(Location location);

/// Runs `body`, and reports an `Error` from it at `location`: exceptions must not cross MLIR.
LogicalResult diagnoseErrors(Location location, llvm::function_ref<void()> body);

llvm::hash_code hash_value(const Layout &layout);
llvm::hash_code hash_value(const Sizes &sizes);
llvm::hash_code hash_value(const SizedLayout &layout);
llvm::hash_code hash_value(const Program &program);

} // namespace nncc
