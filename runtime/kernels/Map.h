#pragma once

#include "runtime/core/Call.h"
#include "runtime/core/Program.h"

namespace nncc {

Program mapProgram(const Call &call);
/// A map computes in float32 if it has a literal or an operand of that type, and otherwise in
/// int64.
bool computesInFloat(const Call &call);
/// Whether a map only moves its one input, bit for bit.
bool isCopy(const Call &call);
/// The output and then the inputs, broadcast to one shape and coalesced.
std::vector<Layout> coalescedOperands(const Call &call, size_t minimumRank);

} // namespace nncc
