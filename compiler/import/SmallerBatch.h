#pragma once

#include "compiler/import/Importer.h"

namespace nncc {

/// A plan of fixed sizes takes a smaller batch by computing only its first samples. That is wrong
/// for a model that reads the batch size, which importing folds into constants. So this imports a
/// few smaller batches and compares them. If they differ, the batch becomes a size that each run
/// chooses or, failing that, the function is marked as taking no smaller one.
void allowSmallerBatches(Importer &importer, Imported &imported);

} // namespace nncc
