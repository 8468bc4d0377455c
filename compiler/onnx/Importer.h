#pragma once

#include "compiler/import/Importer.h"

namespace nncc::onnx {

bool looksLikeModel(StringRef contents);

/// Parses a model. `options` must outlive the result.
std::unique_ptr<Importer> open(StringRef contents, const ImportOptions &options);

/// A Markdown list of the operators that can be imported.
std::string describeOperators();

} // namespace nncc::onnx
