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
io::StoredType storedTypeOf(int64_t dataType);
int dataTypeOf(ElementType type);

/// Turns the tensors of one model into arrays.
class TensorReader {
public:
  explicit TensorReader(const ImportOptions &options) : options(options) {}

  io::Array read(const ::onnx::TensorProto &tensor);
  /// The same, but takes the tensor's memory instead of copying it.
  io::Array take(::onnx::TensorProto &tensor);

private:
  io::Array readExternal(const ::onnx::TensorProto &tensor);

  const ImportOptions &options;
  std::map<std::string, std::shared_ptr<MappedFile>> files;
};

} // namespace nncc::onnx
