#pragma once

#include "compiler/import/Importer.h"
#include "compiler/mxnet/Params.h"

namespace nncc::mxnet {

bool looksLikeSymbol(StringRef contents);

/// Parses a symbol and reads its weights. `options` must outlive the result.
std::unique_ptr<Importer> open(StringRef json, const ImportOptions &options);

/// A Markdown table of the operators that can be imported.
std::string describeOperators();

} // namespace nncc::mxnet
