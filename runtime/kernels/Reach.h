#pragma once

#include "runtime/core/Call.h"
#include "runtime/core/Range.h"

namespace nncc {

/// What some consecutive results along one axis read of an input. It is how a call is cut into
/// samples or into bands of rows.
struct Reach {
  /// The input's axis that they move along. Without one, they read all of it.
  std::optional<size_t> axis = {};
  int64_t stride = 1, extent = 1, padBefore = 0;
  /// Those count in an input that has each of its positions this many times, as upsampling makes
  /// it.
  int64_t repeats = 1;

  bool isOneToOne() const { return stride == 1 && extent == 1 && repeats == 1; }

  /// It may extend into the padding.
  Range sourcesOf(Range results) const {
    return {floorDiv(results.begin * stride - padBefore, repeats),
            floorDiv((results.end - 1) * stride - padBefore + extent - 1, repeats) + 1};
  }
};

/// One for each input, or nothing if the results along the axis cannot be computed apart.
using Reaches = std::optional<std::vector<Reach>>;

/// Of a verified call, along an axis of its results.
Reaches reachesOf(const Call &call, size_t axis);

/// The call that computes only `results` along that axis. Its operands are slices of the whole's.
Call narrow(Call call, size_t axis, Range results);

// Rules that several kernels share.
/// For inputs that broadcast to the results.
Reaches reachByBroadcasting(const Call &call, size_t axis);
/// The same, for a kernel that mixes the elements along its attribute `axis`.
Reaches reachBesideAxis(const Call &call, size_t axis);
/// The same, for the attribute `axes`.
Reaches reachBesideAxes(const Call &call, size_t axis);

} // namespace nncc
