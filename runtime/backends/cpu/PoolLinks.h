#pragma once

#include "runtime/kernels/Pool.h"

namespace nncc::cpu {

/// For each pixel on one side of a pooling, the pixels on the other side that a tap joins it to.
/// The axes are independent, so there is one short table for each.
class PoolLinks {
public:
  struct Link {
    /// Of the other pixel, from its image's start, in each of the call's inputs.
    std::array<int64_t, 2> offsets;
    int32_t tap;
    /// The tap's share in an average.
    float weight;

    Link operator+(const Link &other) const {
      return {{offsets[0] + other.offsets[0], offsets[1] + other.offsets[1]},
              tap + other.tap,
              weight * other.weight};
    }
  };

  /// Links each pixel of a call's result to those of its inputs. Nothing unless the channels are
  /// contiguous, the results are channels-last and the tables are of a reasonable size.
  static std::optional<PoolLinks> of(const Call &call, bool isGradient);

  /// The result's spatial sizes, after enough of size 1 to make three.
  std::array<int64_t, 3> sizes() const {
    return {std::ssize(axes[0].starts) - 1, std::ssize(axes[1].starts) - 1,
            std::ssize(axes[2].starts) - 1};
  }

  std::span<const Link> along(size_t axis, int64_t position) const {
    const auto &[starts, links] = axes[axis];
    return {links.data() + starts[position], links.data() + starts[position + 1]};
  }

private:
  struct Axis {
    std::vector<int32_t> starts = {0, 1};
    std::vector<Link> links = {{{0, 0}, 0, 1}};
  };
  std::array<Axis, 3> axes;
};

} // namespace nncc::cpu
