#pragma once

#include "tools/common/Report.h"
#include "tools/nncc-run/Session.h"

namespace nncc {

/// Each output's name, type, shape and largest few elements.
Json describeOutputs(const NamedArrays &outputs);

/// Prints as text what `--json` would print of a finished run.
void printReport(const Json &report);

} // namespace nncc
