#include "runtime/backends/Backend.h"

#include "runtime/backends/Widened.h"
#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/BySamples.h"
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

void Implementation::execute(const Buffers &buffers) const {
  TargetScope scope(target);
  run(buffers);
}

#ifdef NNCC_ONLY_REFERENCE
bool isAvailable(Backend backend) { return backend == Backend::Reference; }
#elif defined(NNCC_ONLY_CPU)
bool isAvailable(Backend backend) { return backend <= Backend::Cpu; }
#else
bool isAvailable(Backend backend) { return backend <= Backend::Cuda; }
#endif

static std::unique_ptr<Implementation> selectOn(const Target &target, const Call &call) {
#ifndef NNCC_ONLY_CPU
  if (target.backend == Backend::Cuda)
    return cuda::select(call, target.precision);
#endif
#ifndef NNCC_ONLY_REFERENCE
  if (target.backend == Backend::Cpu) {
    if (auto fast = cpu::select(call))
      return fast;
    if (auto inTurns = call.hasNarrowFloats() ? cpu::selectBySamples(call) : nullptr)
      return inTurns;
  }
#endif
  if (call.hasNarrowFloats())
    return selectWidened(target, call);
  return std::make_unique<Reference>(call);
}

std::unique_ptr<Implementation> selectImplementation(const Target &target, const Call &call) {
  TargetScope scope(target);
  std::unique_ptr<Implementation> chosen = selectOn(target, call);
  chosen->target = target;
  return chosen;
}

} // namespace nncc
