#pragma once

#include "runtime/core/Call.h"
#include "test/cuda/HostMemory.h"

/// What the stand-ins for both libraries need.
namespace nncc::cuda::stand_in {

/// A tensor on the "device".
struct Placed {
  Extent extent() const { return {address, layout.byteRange().second, alignment}; }

  Layout layout;
  void *address;
  int64_t alignment;
};

/// A float32 copy, which the host's fast kernels can read.
struct Floats {
  Floats(const Shape &shape, Dims order)
      : layout(Layout::dense(ElementType::F32, shape, order)), values(layout.elements()) {}
  Floats(const Placed &source, Dims order);

  /// As a tensor core does with its factors.
  void roundToTf32();
  void storeTo(const Placed &destination) const;

  Layout layout;
  std::vector<float> values;
};

/// With the cpu backend, which the tests hold to the reference kernels, and which is quick enough
/// for whole networks.
void runOnHost(const Call &call, const std::vector<const void *> &inputs, void *output);

/// Checks that a call's result and workspace overlap none of its factors, and spoils the workspace.
void checkApart(const Placed &result, std::initializer_list<Placed> factors, void *workspace,
                int64_t bytes);

} // namespace nncc::cuda::stand_in
