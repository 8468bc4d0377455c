#pragma once

#include "dialects/plan/Dialect.h"

namespace nncc {

/// Replays a group's loop, turn by turn. Throws unless the lanes keep to their own parts of the
/// group's scratch, each band finds there what it reads, and all of each result gets written.
void verifyBands(plan::CallOp group);

} // namespace nncc
