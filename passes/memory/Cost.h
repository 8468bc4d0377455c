#pragma once

#include "runtime/core/Call.h"

namespace nncc {

/// The bytes of an operand's distinct elements.
int64_t distinctBytes(const Layout &operand);

/// How long a call takes on the machine of docs/performance.md. Decisions use only ratios of these.
double predictMicroseconds(const Call &call);

} // namespace nncc
