#include "dialects/Bridge.h"

#include "dialects/nn/Dialect.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace nncc {

mlir::Type toMlirType(mlir::MLIRContext *context, ElementType type) {
  if (type == ElementType::BF16)
    return mlir::BFloat16Type::get(context);
  if (type == ElementType::F16)
    return mlir::Float16Type::get(context);
  return visitType(type, [&]<typename T>(T) -> mlir::Type {
    using mlir::IntegerType;
    if (std::is_floating_point_v<T>)
      return mlir::Float32Type::get(context);
    return IntegerType::get(context, std::is_enum_v<T> ? 1 : 8 * sizeof(T),
                            std::is_unsigned_v<T> ? IntegerType::Unsigned : IntegerType::Signless);
  });
}

std::optional<ElementType> toElementType(mlir::Type type) {
  if (auto quantized = dyn_cast<mlir::quant::QuantizedType>(type))
    type = mlir::IntegerType::get(type.getContext(), quantized.getStorageTypeIntegralWidth(),
                                  quantized.isSigned() ? mlir::IntegerType::Signless
                                                       : mlir::IntegerType::Unsigned);
  for (int number = 0; number <= static_cast<int>(lastElementType); ++number)
    if (auto candidate = static_cast<ElementType>(number);
        toMlirType(type.getContext(), candidate) == type)
      return candidate;
  return std::nullopt;
}

mlir::RankedTensorType tensorType(mlir::Type element, const Sizes &sizes) {
  const Shape planned = sizes.planned();
  elementCount(planned);
  if (sizes.isFixed())
    return mlir::RankedTensorType::get(planned, element);
  elementCount(sizes.most());
  return mlir::RankedTensorType::get(planned, element,
                                     nn::SizesAttr::get(element.getContext(), sizes));
}

mlir::RankedTensorType tensorType(mlir::MLIRContext *context, ElementType type,
                                  const Sizes &sizes) {
  return tensorType(toMlirType(context, type), sizes);
}

static nn::SizesAttr encodingOf(mlir::Type tensor) {
  return llvm::dyn_cast_if_present<nn::SizesAttr>(
      cast<mlir::RankedTensorType>(tensor).getEncoding());
}

bool isSupportedTensor(mlir::Type type) {
  auto tensor = dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || !toElementType(tensor.getElementType()))
    return false;
  try {
    elementCount(tensor.getShape());
    nn::SizesAttr sizes = encodingOf(tensor);
    return !sizes || llvm::equal(sizes.getValue().planned(), tensor.getShape());
  } catch (const Error &) {
    return false;
  }
}

static Shape plannedShapeOf(Value tensor) {
  return cast<mlir::RankedTensorType>(tensor.getType()).getShape();
}

Sizes sizesOf(Value tensor) {
  nn::SizesAttr sizes = encodingOf(tensor.getType());
  return sizes ? sizes.getValue() : Sizes(plannedShapeOf(tensor));
}

bool varies(Value tensor) { return static_cast<bool>(encodingOf(tensor.getType())); }
Shape shapeOf(Value tensor) {
  return varies(tensor) ? sizesOf(tensor).fixed() : plannedShapeOf(tensor);
}
int64_t plannedElementsOf(Value tensor) { return elementCount(plannedShapeOf(tensor)); }
int64_t rankOf(Value tensor) { return cast<mlir::RankedTensorType>(tensor.getType()).getRank(); }

ElementType typeOf(Value tensor) {
  return *toElementType(cast<mlir::RankedTensorType>(tensor.getType()).getElementType());
}

Layout rowMajorLayout(Value tensor) {
  return Layout::rowMajor(typeOf(tensor), plannedShapeOf(tensor));
}

mlir::Attribute toAttribute(mlir::MLIRContext *context, const Sizes &sizes) {
  if (sizes.isFixed())
    return mlir::DenseI64ArrayAttr::get(context, sizes.fixed());
  return nn::SizesAttr::get(context, sizes);
}

Sizes toSizes(mlir::Attribute attribute) {
  if (auto sizes = dyn_cast<nn::SizesAttr>(attribute))
    return sizes.getValue();
  if (auto integer = dyn_cast<mlir::IntegerAttr>(attribute))
    return {integer.getInt()};
  return Shape(cast<mlir::DenseI64ArrayAttr>(attribute).asArrayRef());
}

static Attribute convertAttribute(mlir::NamedAttribute named) {
  return llvm::TypeSwitch<mlir::Attribute, Attribute>(named.getValue())
      .Case([](mlir::UnitAttr) { return Attribute{}; })
      .Case([](mlir::IntegerAttr x) { return Attribute{{x.getValue().getSExtValue()}, {}}; })
      .Case([](mlir::FloatAttr x) {
        return Attribute{{}, {static_cast<float>(x.getValueAsDouble())}};
      })
      .Case([](mlir::DenseI64ArrayAttr x) { return Attribute{x.asArrayRef(), {}}; })
      .Case([](mlir::DenseF32ArrayAttr x) { return Attribute{{}, x.asArrayRef()}; })
      .Case([](nn::FunctionAttr x) { return Attribute{{static_cast<int64_t>(x.getValue())}, {}}; })
      .Case([](nn::SizesAttr x) { return Attribute{x.getValue().planned(), {}}; })
      .Case([](nn::ProgramAttr x) { return x.getValue().encode(); })
      .Default([&](mlir::Attribute) -> Attribute {
        fail("a plan cannot hold the attribute '{}'", named.getName().str());
      });
}

Call makeCall(StringRef kernel, ArrayRef<mlir::NamedAttribute> attributes) {
  Call call{kernel.str(), {}, {}, {}};
  for (mlir::NamedAttribute attribute : attributes)
    call.attributes[attribute.getName().str()] = convertAttribute(attribute);
  return call;
}

SmallVector<StringRef> nodeNames(Location location) {
  llvm::SetVector<StringRef, SmallVector<StringRef>> names;
  location->walk([&](Location part) {
    if (auto named = dyn_cast<mlir::NameLoc>(part))
      names.insert(named.getName());
    return mlir::WalkResult::advance();
  });
  return names.takeVector();
}

std::string nodeLabel(Location location) { return llvm::join(nodeNames(location), " + "); }

LogicalResult diagnoseErrors(Location location, llvm::function_ref<void()> body) {
  try {
    body();
    return success();
  } catch (const std::bad_alloc &) {
    return mlir::emitError(location, "out of memory");
  } catch (const std::exception &error) {
    return mlir::emitError(location, error.what());
  }
}

llvm::hash_code hash_value(const Layout &layout) {
  return llvm::hash_combine(layout.type, ArrayRef(layout.shape), ArrayRef(layout.strides),
                            layout.offset);
}

llvm::hash_code hash_value(const Sizes &sizes) {
  llvm::hash_code hash = sizes.size();
  for (const Size &size : sizes) {
    hash = llvm::hash_combine(hash, size.offset);
    for (const auto &[factors, coefficient] : size.terms)
      hash =
          llvm::hash_combine(hash, coefficient, factors.back()->symbol.name, factors.back()->depth);
  }
  return hash;
}

llvm::hash_code hash_value(const SizedLayout &layout) {
  return llvm::hash_combine(layout.shape, layout.strides);
}

llvm::hash_code hash_value(const Program &program) {
  return llvm::hash_value(ArrayRef(program.encode().integers));
}

} // namespace nncc
