#pragma once

#include "compiler/import/Importer.h"

namespace nncc {

/// Replaces each output that feeds back, and its input, by a variable. One that is its input with
/// more joined to the end is appended to in place. A decoder's other outputs are cut to the tokens
/// that a run asks for.
void keepState(Imported &imported, const StateOptions &options);

} // namespace nncc
