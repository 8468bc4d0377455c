#pragma once

#include "tools/nncc-run/Session.h"

namespace nncc {

/// What training needs to go on, besides the variables.
struct History {
  int64_t epochs = 0;
  uint32_t seed = 0;
};

/// Starts dropout on the sequence of masks that belongs to `seed`.
void seedDropout(Session &session, uint32_t seed);

/// Saves the source model's tensors: as MXNet does if `path` ends in .params, and else as a .npz.
void saveWeights(Session &session, const std::string &path);

/// Saves every mutable variable by name, so the file suits a plan with any other arena too.
void saveState(Session &session, const History &history, const std::string &path);
/// Throws unless the file has exactly the plan's mutable variables.
History resumeState(Session &session, const std::string &path);

} // namespace nncc
