#pragma once

#include "compiler/import/Importer.h"

#include <onnx/onnx_pb.h>

/// An ONNX file as a whole.
namespace nncc::onnx {

/// Throws, naming `path`, unless it has a graph and operator sets.
::onnx::ModelProto parse(StringRef contents, const std::string &path);

/// Its own properties, and the standard fields that it has filled in.
Metadata readMetadata(const ::onnx::ModelProto &model);

/// See `describeModel`.
std::string describe(const ::onnx::ModelProto &model);

} // namespace nncc::onnx
