#pragma once

#include "runtime/schema/plan_generated.h"

#include <span>

namespace nncc {

/// The parts of a plan file; see the schema. It knows nothing of what the description means.
struct Container {
  /// Throws unless the file is whole, and its description is as it was written and safe to unpack.
  explicit Container(std::span<const std::byte> bytes);

  const schema::Plan *root;
  std::span<const std::byte> weights;
  uint64_t weightChecksum;
};

} // namespace nncc
