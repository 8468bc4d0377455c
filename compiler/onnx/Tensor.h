#pragma once

#include "compiler/import/Importer.h"

namespace onnx {
class TensorProto;
} // namespace onnx

namespace nncc {
class MappedFile;
} // namespace nncc

namespace nncc::onnx {

/// The type that one of ONNX's `TensorProto::DataType` numbers stands for. Throws if there is none.
StoredType storedTypeOf(int64_t dataType);
int dataTypeOf(ElementType type);

/// Turns the tensors of one model into arrays.
class TensorReader {
public:
  explicit TensorReader(const ImportOptions &options) : options(options) {}

  Array read(const ::onnx::TensorProto &tensor);
  /// The same, but takes the tensor's memory instead of copying it.
  Array take(::onnx::TensorProto &tensor);

private:
  Array readExternal(const ::onnx::TensorProto &tensor);

  const ImportOptions &options;
  std::map<std::string, std::shared_ptr<MappedFile>> files;
};

} // namespace nncc::onnx
