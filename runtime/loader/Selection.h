#pragma once

#include "runtime/loader/Plan.h"

namespace nncc {

/// Of some of an entry point's inputs, by name.
using GivenShapes = std::map<std::string, Shape>;

/// Throws, with a suggestion and the list, unless `name` is one of `inputs`.
void requireKnownInput(const std::string &name, std::span<const TensorInfo> inputs);

/// The samples that such inputs seem to hold, if the entry point takes that many, and else its
/// batch.
int64_t samplesFor(const Entry &entry, const GivenShapes &given);

/// The candidate that takes these shapes, with the fewest samples to spare. If there is none, it
/// throws with the shapes that they do take.
size_t selectEntry(std::span<const Entry> candidates, const GivenShapes &given);

} // namespace nncc
