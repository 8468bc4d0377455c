#include "runtime/backends/cpu/onednn/Plugin.h"

#include "runtime/backends/cpu/onednn/Primitive.h"
#include "runtime/kernels/Kernel.h"

nncc::Implementation *nncc_select_onednn_1(const nncc::Call &call) {
  using namespace nncc::cpu::onednn;
  OneThreadScope oneThread;
  bool isLayer = nncc::findKernel(call.kernel).takesPackedWeight;
  return (isLayer ? selectConvolution(call) : selectMatmul(call)).release();
}
