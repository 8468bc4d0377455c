#pragma once

#include "runtime/core/Call.h"
#include "runtime/core/Program.h"

namespace nncc {

// These serve both `map` and `map_sum`.

/// How many of the first inputs, joined along `piece_axis`, are the program's first input.
size_t pieceCount(const Call &call);
Program mapProgram(const Call &call);
/// The shape over which the program runs.
Shape mapShape(const Call &call);
/// A map computes in float32 if it has a literal or an operand that holds floats, and otherwise in
/// int64.
bool computesInFloat(const Call &call);
/// Whether a map only moves its one input, bit for bit.
bool isCopy(const Call &call);

/// The outputs and then the inputs, each with the program's shape and with an offset that counts
/// from its address in `Buffers`. A piece's layout holds only for its own part of that shape.
std::vector<Layout> broadcastOperands(const Call &call);

/// The part of a call that one piece covers. A call without pieces has one part.
struct MapPart {
  /// The outputs and then the program's inputs, as above but with the piece's shape.
  std::vector<Layout> operands;
  /// The call's input behind each of the program's.
  std::vector<size_t> sources;
};
std::vector<MapPart> splitAtPieces(const Call &call);

} // namespace nncc
