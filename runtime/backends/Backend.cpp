#include "runtime/backends/Backend.h"

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cuda/Cuda.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {
namespace {

class Reference final : public Implementation {
public:
  explicit Reference(const Call &call) : call(call), kernel(findKernel(call.kernel)) {
    name = "reference";
    scratchBytes = verify(call).scratchBytes;
    if (kernel.takesPackedWeight && call.inputs[1].packing) {
      Layout &weight = this->call.inputs[1];
      repacking = Packing::rowMajor(weight.packing->shape);
      weight = Layout::rowMajor(weight.type, weight.shape);
    }
  }

  void run(const Buffers &buffers) const override { kernel.reference(call, buffers); }

private:
  Call call;
  const Kernel &kernel;
};

} // namespace

const char *nameOf(Backend backend) {
  constexpr const char *names[] = {"reference", "cpu", "cuda"};
  return names[static_cast<int>(backend)];
}

#ifdef NNCC_ONLY_REFERENCE
bool isAvailable(Backend backend) { return backend == Backend::Reference; }
#else
bool isAvailable(Backend backend) { return backend <= Backend::Cuda; }
#endif

std::unique_ptr<Implementation> selectImplementation(Backend backend, const Call &call) {
#ifndef NNCC_ONLY_REFERENCE
  if (backend == Backend::Cuda)
    return cuda::select(call);
  if (backend == Backend::Cpu)
    if (auto fast = cpu::select(call))
      return fast;
#endif
  return std::make_unique<Reference>(call);
}

} // namespace nncc
