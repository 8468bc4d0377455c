#pragma once

namespace nncc::int8 {

/// The values that a tensor's grid must cover.
struct Range {
  float low = 0, high = 0;
};

} // namespace nncc::int8
