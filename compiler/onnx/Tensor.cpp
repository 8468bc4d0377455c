#include "compiler/onnx/Tensor.h"

#include "compiler/import/RandomWeights.h"
#include "runtime/core/MappedFile.h"

#include <onnx/onnx_pb.h>

#include <filesystem>

using onnx::TensorProto;

namespace nncc::onnx {

namespace fs = std::filesystem;
static constexpr std::pair<int, StoredType> types[] = {
    {TensorProto::FLOAT, {StoredType::Float, 4}},
    {TensorProto::DOUBLE, {StoredType::Float, 8}},
    {TensorProto::FLOAT16, {StoredType::Float, 2}},
    {TensorProto::BFLOAT16, {StoredType::BFloat, 2}},
    {TensorProto::INT8, {StoredType::Signed, 1}},
    {TensorProto::UINT8, {StoredType::Unsigned, 1}},
    {TensorProto::INT16, {StoredType::Signed, 2}},
    {TensorProto::UINT16, {StoredType::Unsigned, 2}},
    {TensorProto::INT32, {StoredType::Signed, 4}},
    {TensorProto::UINT32, {StoredType::Unsigned, 4}},
    {TensorProto::INT64, {StoredType::Signed, 8}},
    {TensorProto::BOOL, {StoredType::Bool, 1}},
    {TensorProto::FLOAT8E4M3FN, {StoredType::E4M3, 1}},
    {TensorProto::FLOAT8E4M3FNUZ, {StoredType::E4M3UZ, 1}},
    {TensorProto::FLOAT8E5M2, {StoredType::E5M2, 1}},
    {TensorProto::FLOAT8E5M2FNUZ, {StoredType::E5M2UZ, 1}},
    {TensorProto::INT4, {StoredType::Signed4, 1}},
    {TensorProto::UINT4, {StoredType::Unsigned4, 1}},
};

StoredType storedTypeOf(int64_t dataType) {
  for (auto [number, type] : types)
    if (number == dataType)
      return type;
  fail("the element type {} is not supported", TensorProto::DataType_IsValid(dataType)
                                                   ? TensorProto::DataType_Name(dataType)
                                                   : std::to_string(dataType));
}

int dataTypeOf(ElementType type) {
  return llvm::find_if(types, [&](auto entry) { return entry.second == StoredType::of(type); })
      ->first;
}

static Shape dimensionsOf(const TensorProto &tensor) {
  return {tensor.dims().begin(), tensor.dims().end()};
}

/// Narrow types are listed in wider fields, with their bits in the low bytes.
template <typename Field>
static void appendLowBytes(const Field &field, size_t width, std::vector<std::byte> &bytes) {
  for (auto element : field)
    llvm::append_range(
        bytes, std::as_bytes(std::span(&element, 1)).first(std::min(width, sizeof element)));
}

Array TensorReader::read(const TensorProto &tensor) {
  StoredType type = storedTypeOf(tensor.data_type());
  if (tensor.data_location() == TensorProto::EXTERNAL)
    return readExternal(tensor);
  if (tensor.has_raw_data())
    return decodeArray(type, dimensionsOf(tensor), std::as_bytes(std::span(tensor.raw_data())),
                       nullptr);
  std::vector<std::byte> bytes;
  appendLowBytes(tensor.float_data(), type.bytes, bytes);
  appendLowBytes(tensor.double_data(), type.bytes, bytes);
  appendLowBytes(tensor.int32_data(), type.bytes, bytes);
  appendLowBytes(tensor.int64_data(), type.bytes, bytes);
  appendLowBytes(tensor.uint64_data(), type.bytes, bytes);
  return decodeArray(type, dimensionsOf(tensor), bytes, nullptr);
}

Array TensorReader::take(TensorProto &tensor) {
  if (!tensor.has_raw_data() || tensor.data_location() == TensorProto::EXTERNAL)
    return read(tensor);
  StoredType type = storedTypeOf(tensor.data_type());
  std::shared_ptr<std::string> bytes(tensor.release_raw_data());
  return decodeArray(type, dimensionsOf(tensor), std::as_bytes(std::span(*bytes)), bytes);
}

/// With all links followed.
static bool liesBelow(const fs::path &file, const fs::path &folder) {
  return *fs::canonical(file).lexically_relative(fs::canonical(folder)).begin() != "..";
}

Array TensorReader::readExternal(const TensorProto &tensor) {
  std::map<std::string, std::string> fields = {{"offset", "0"}};
  for (const auto &entry : tensor.external_data())
    fields[entry.key()] = entry.value();
  fs::path location = fs::path(fields["location"]).lexically_normal();
  require(!location.empty() && location.is_relative() && *location.begin() != "..",
          "its data file '{}' must lie in the model's folder", fields["location"]);
  std::string path = fs::path(options.model).parent_path() / location;

  StoredType type = storedTypeOf(tensor.data_type());
  Shape shape = dimensionsOf(tensor);
  if (std::error_code ignored; !fs::exists(path, ignored)) {
    require(options.randomWeights && type.computedAs() == ElementType::F32,
            "its data file '{}' is missing; copy that along with the model", path);
    return randomWeight(tensor.name(), shape,
                        shape.size() > 1 ? WeightRole::Matrix : WeightRole::Scale);
  }
  std::shared_ptr<MappedFile> &file = files[path];
  if (!file) {
    // A download cache links the model too, and keeps it and its data together elsewhere.
    require(liesBelow(path, fs::absolute(options.model).parent_path()) ||
                liesBelow(path, fs::canonical(options.model).parent_path()),
            "its data file '{}' is a link to outside the model's folder; copy the file in", path);
    options.beforeReading(path);
    file = std::make_shared<MappedFile>(path);
  }
  const uint64_t length = ceilDiv(elementCount(shape) * type.bytes, type.isInt4() ? 2 : 1),
                 size = file->bytes().size();
  uint64_t offset = 0;
  require(!StringRef(fields["offset"]).getAsInteger(10, offset) && offset <= size &&
              length <= size - offset,
          "its data file '{}' is truncated; copy or export it again", path);
  require(!fields.contains("length") || fields["length"] == std::to_string(length),
          "it takes {} bytes, but the model says that '{}' holds {} for it; export it again",
          length, path, fields.contains("length") ? fields["length"] : "");
  std::span<const std::byte> bytes = file->bytes().subspan(offset, length);
  return decodeArray(type, shape, bytes, MappedFile::hold(file, bytes));
}

} // namespace nncc::onnx
