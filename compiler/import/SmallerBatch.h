#pragma once

#include "compiler/import/Importer.h"

namespace nncc {

/// Whether the model computes something else on a smaller batch than `function` does on its first
/// samples. Importing folds the batch size into constants, where no later pass could tell it from
/// any other number, so this imports a few smaller batches and compares them.
bool readsBatchSize(Importer &importer, FuncOp function);

} // namespace nncc
