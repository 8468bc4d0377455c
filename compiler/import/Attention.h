#pragma once

#include "dialects/nn/Builder.h"

/// The parts of attention. Heads are batch x heads x tokens x width.
namespace nncc::compose {

using nn::Builder;

/// From batch x tokens x the widths of all heads, and back.
Value splitHeads(Builder &b, Value tokens, int64_t heads);
Value joinHeads(Builder &b, Value heads);

/// Each head of `shared` serves several consecutive ones of `x`.
Value multiplyByGroups(Builder &b, Value x, Value shared);
Value scoresOf(Builder &b, Value queries, Value keys, float scale);
/// Bends scores to stay within `cap`, if that is positive.
Value capSoftly(Builder &b, Value scores, float cap);

/// Rotates pairs of each head's first features by the angles of its token. `cosines` and `sines`
/// are batch x tokens x pairs. A pair is two neighbours if `isInterleaved`, and else lies half
/// apart.
Value rotate(Builder &b, Value heads, Value cosines, Value sines, bool isInterleaved);

} // namespace nncc::compose
