#include "runtime/backends/Backend.h"

#include "runtime/backends/cpu/Cpu.h"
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

const char *nameOf(Backend backend) { return backend == Backend::Cpu ? "cpu" : "reference"; }

std::unique_ptr<Implementation> selectImplementation(Backend backend, const Call &call,
                                                     std::optional<int64_t> plannedScratch) {
  if (backend == Backend::Cpu)
    if (auto fast = cpu::select(call, plannedScratch))
      return fast;
  return std::make_unique<Reference>(call);
}

} // namespace nncc
