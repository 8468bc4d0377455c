#pragma once

#include "runtime/core/Call.h"

namespace nncc {

/// The length of a call's second input. Throws unless that is a vector of indices.
int64_t indexCount(const Call &call);

/// Element `position` of a call's second input, as a position along an axis of `size` elements. A
/// negative index counts from the end, unless the call is `from_start`. Throws if it is out of
/// range.
inline int64_t indexAt(const Call &call, const Buffers &buffers, int64_t position, int64_t size) {
  const Layout &indices = call.inputs[1];
  auto index = load<int64_t>(indices.type, buffers.inputs[1], position * indices.strides[0]);
  require(index < 0 ? index >= -size && !call.has("from_start") : index < size,
          "the index {} is outside an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

} // namespace nncc
