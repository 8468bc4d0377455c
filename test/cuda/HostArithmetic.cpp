#include "test/cuda/HostArithmetic.h"

#include "runtime/backends/Backend.h"
#include "runtime/backends/cuda/Problems.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/core/Copy.h"
#include "runtime/kernels/Kernel.h"

#include <cstring>

namespace nncc::cuda::stand_in {

Floats::Floats(const Placed &source, Dims order) : Floats(source.layout.shape, order) {
  source.extent();
  if (source.layout.type == ElementType::F32) {
    copyElements(source.address, source.layout, values.data(), layout);
    return;
  }
  std::vector<Bfloat> narrow(values.size());
  copyElements(source.address, source.layout, narrow.data(),
               Layout::dense(ElementType::BF16, layout.shape, order));
  std::ranges::transform(narrow, values.begin(), convert<float, Bfloat>);
}

void Floats::roundToTf32() {
  for (float &value : values)
    if (std::isfinite(value))
      value = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU);
}

void Floats::storeTo(const Placed &destination) const {
  destination.extent();
  if (destination.layout.type == ElementType::F32)
    return copyElements(values.data(), layout, destination.address, destination.layout);
  std::vector<Bfloat> narrow(values.size());
  std::ranges::transform(values, narrow.begin(), toBfloat);
  Layout stored = layout;
  stored.type = ElementType::BF16;
  copyElements(narrow.data(), stored, destination.address, destination.layout);
}

void runOnHost(const Call &call, const std::vector<const void *> &inputs, void *output) {
  verify(call);
  const std::unique_ptr<Implementation> implementation =
      selectImplementation({Backend::Cpu, hostIsa()}, call);
  const AlignedBuffer scratch(implementation->scratchBytes);
  implementation->prepare();
  implementation->execute({inputs, {&output, 1}, scratch.data()});
}

void checkApart(const Placed &result, std::initializer_list<Placed> factors, void *workspace,
                int64_t bytes) {
  const Extent scratch(workspace, bytes, workspaceAlignment);
  expect(!result.extent().overlaps(scratch), "the workspace is apart from the result");
  for (const Placed &factor : factors)
    expect(!factor.extent().overlaps(result.extent()) && !factor.extent().overlaps(scratch),
           "a factor is not written");
  std::memset(workspace, 0xFF, bytes);
}

} // namespace nncc::cuda::stand_in
