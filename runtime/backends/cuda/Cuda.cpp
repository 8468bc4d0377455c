#include "runtime/backends/cuda/Cuda.h"

#include "runtime/kernels/Kernel.h"

namespace nncc::cuda {

std::unique_ptr<Implementation> select(const Call &call) {
  static constexpr std::pair<const Kernel *, void (*)(Recipe &, const Call &)> planners[] = {
      {&kernels::applyMask, planApplyMask}, {&kernels::argMaxPool, planPool},
      {&kernels::avgPool, planPool},        {&kernels::avgPoolGradient, planPoolGradient},
      {&kernels::concat, planConcat},       {&kernels::conv, planLayer},
      {&kernels::convTranspose, planLayer}, {&kernels::convWeightGradient, planWeightGradient},
      {&kernels::dense, planLayer},         {&kernels::dropout, planDropout},
      {&kernels::gather, planGather},       {&kernels::map, planMap},
      {&kernels::mapSum, planMapSum},       {&kernels::matmul, planMatmul},
      {&kernels::maxPool, planPool},        {&kernels::maxPoolGradient, planPoolGradient},
      {&kernels::moments, planMoments},     {&kernels::normalize, planNormalize},
      {&kernels::packMask, planPackMask},   {&kernels::reduce, planReduce},
      {&kernels::resample, planResample},   {&kernels::scan, planScan},
      {&kernels::scatter, planScatter},     {&kernels::softmax, planSoftmax},
      {&kernels::topK, planTopK},
  };
  const Kernel &kernel = findKernel(call.kernel);
  for (auto [candidate, plan] : planners)
    if (candidate == &kernel) {
      auto recipe = std::make_unique<Recipe>();
      recipe->name = "cuda";
      if (call.outputs[0].elements() > 0)
        plan(*recipe, call);
      return recipe;
    }
  fail("'{}' has no cuda kernel; cut the graph before it with --output NAME, or use --target cpu",
       call.kernel);
}

} // namespace nncc::cuda
