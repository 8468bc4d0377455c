#include "passes/cost/Cost.h"

#include "runtime/backends/cuda/Preparation.h"
#include "runtime/kernels/Kernel.h"

#include <bit>

namespace nncc {

std::vector<int> workerCounts(int threads) {
  std::vector<int> counts = {threads};
  while (counts.back() > 2)
    counts.push_back(std::bit_floor<unsigned>(counts.back() - 1));
  return counts;
}

double Cost::microsecondsOn(int workers) const {
  if (machine == &cost::gpu)
    return overhead + arithmetic + machine->fetch(bytes, bytes) +
           machine->fetchWeights(weightBytes);
  // Many workers share both the pixels and the filters, so several pass over each weight.
  double sharingWeights = std::min<double>(workers, std::sqrt(2.0 * workers));
  return cost::step(workers) + machine->fetch(weightTraffic, 0) / sharingWeights +
         (arithmetic + machine->fetch(bytes, bytes / workers) +
          machine->fetchWeights(weightBytes)) /
             workers;
}

int Cost::fastestWorkers(int threads) const {
  return std::ranges::min(workerCounts(threads), {},
                          [&](int workers) { return microsecondsOn(workers); });
}

int64_t trafficOfRereading(const Call &call, size_t input) {
  if (input == 1 && findKernel(call.kernel).takesPackedWeight)
    return 0;
  constexpr int64_t passesToRearrange = 12;
  int64_t passes = inferResults(call).rearrangesInputs ? passesToRearrange : 1;
  return call.inputs[input].distinctBytes() * passes;
}

// What a core gets done in a microsecond.
static constexpr double floatProducts = 95e3, bfloatProducts = 175e3, amxProducts = 450e3,
                        byteProducts = 370e3, depthwiseProducts = 55e3, finishedResults = 40e3,
                        otherElements = 12e3, copiedElements = 60e3;

static void adaptToWinograd(Cost &cost, const Layout &input, const Layout &result) {
  constexpr int64_t patch = 4, points = 36;
  constexpr double transformedValues = 10e3, passesOverPoints = 4;
  double patches =
             result.shape[0] * ceilDiv(result.shape[2], patch) * ceilDiv(result.shape[3], patch),
         channels = input.shape[1], filters = result.shape[1];
  cost.arithmetic = patches * points *
                    (channels * filters / floatProducts + (channels + filters) / transformedValues);
  cost.weightTraffic = cost.weightBytes / 9.0 * points * passesOverPoints;
  cost.granule = patch;
}

static double cpuProducts(const Target &target) {
  if (target.precision != Precision::Bf16)
    return floatProducts;
  return target.isa == Isa::Amx ? amxProducts : bfloatProducts;
}

/// What a GPU multiplies in a microsecond: on its cores in float32, and otherwise on tensor cores.
static double gpuProducts(Work work, Precision precision) {
  constexpr double onCores = 22e6, inTf32 = 120e6, inBfloat = 250e6, inBytes = 250e6;
  if (work == Work::ByteProducts)
    return inBytes;
  if (work == Work::DepthwiseProducts || precision == Precision::F32)
    return onCores;
  return precision == Precision::Tf32 ? inTf32 : inBfloat;
}

/// Elementwise arithmetic hides behind the traffic, so only launches, bytes and products count.
static void adaptToGpu(Cost &cost, const Call &call, const Target &target) {
  const std::unique_ptr<Implementation> implementation = selectImplementation(target, call);
  const cuda::Report &report = *implementation->report();
  const Contract contract = inferResults(call);
  const double rate = gpuProducts(contract.work, target.precision);
  const double stagedBytes = std::max(report.bytes - cost.bytes - cost.weightBytes, 0.0);
  cost.machine = &cost::gpu;
  cost.arithmetic = contract.products / rate + cost::gpu.fetch(stagedBytes, stagedBytes);
  cost.overhead = report.launches * cost::gpu.launch;
  if (contract.products == 0 || contract.work == Work::DepthwiseProducts)
    return;
  // The last wave of tiles is half empty on average. Longer sums are shared out.
  constexpr double resultsInWave = 132 * 128 * 128, longestSum = 2048;
  const double depth = std::min(contract.products / call.outputs[0].elements(), longestSum);
  cost.overhead += resultsInWave / 2 * depth / rate;
}

Cost::Cost(const Call &call, const Target &target) {
  double elements = 0;
  for (const auto *operands : {&call.inputs, &call.outputs})
    for (const Layout &operand : *operands) {
      bytes += operand.distinctBytes();
      elements += static_cast<double>(operand.distinctBytes()) / sizeOf(operand.type);
    }
  if (findKernel(call.kernel).takesPackedWeight) {
    weightBytes = call.inputs[1].distinctBytes();
    weightTraffic = weightBytes;
    bytes -= weightBytes;
  }

  if (target.backend == Backend::Cuda) {
    adaptToGpu(*this, call, target);
    return;
  }

  const Contract contract = inferResults(call);
  const double finishing = call.outputs[0].elements() / finishedResults;
  switch (contract.work) {
  case Work::Elements:
    arithmetic = elements / otherElements;
    break;
  case Work::Copy:
    arithmetic = elements / copiedElements;
    break;
  case Work::FloatProducts:
    arithmetic = contract.products / cpuProducts(target) + finishing;
    break;
  case Work::ByteProducts:
    arithmetic = contract.products / byteProducts + finishing;
    break;
  case Work::DepthwiseProducts:
    arithmetic = contract.products / depthwiseProducts + finishing;
    break;
  case Work::WinogradProducts:
    adaptToWinograd(*this, call.inputs[0], call.outputs[0]);
    break;
  }
}

double predictOnReference(const Call &call) {
  constexpr double elementsEachMicrosecond = 60, productsEachMicrosecond = 700;
  int64_t elements = call.outputs[0].elements();
  if (elements == 0)
    return 0;
  if (!call.inputs.empty())
    elements = std::max(elements, call.inputs[0].elements());
  return elements / elementsEachMicrosecond + inferResults(call).products / productsEachMicrosecond;
}

} // namespace nncc
