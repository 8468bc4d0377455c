#include "passes/cost/Cost.h"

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
  // Many workers share both the pixels and the filters, so several pass over each weight.
  double sharingWeights = std::min<double>(workers, std::sqrt(2.0 * workers));
  return cost::step(workers) + cost::fetch(weightTraffic, 0) / sharingWeights +
         (arithmetic + cost::fetch(bytes, bytes / workers) + cost::fetchWeights(weightBytes)) /
             workers;
}

int Cost::fastestWorkers(int threads) const {
  return std::ranges::min(workerCounts(threads), {},
                          [&](int workers) { return microsecondsOn(workers); });
}

int64_t distinctBytes(const Layout &operand) {
  int64_t bytes = sizeOf(operand.type);
  for (size_t axis = 0; axis < operand.rank(); ++axis)
    bytes *= operand.strides[axis] == 0 && !operand.packing ? 1 : operand.shape[axis];
  return bytes;
}

int64_t trafficOfRereading(const Call &call, size_t input) {
  if (input == 1 && findKernel(call.kernel).takesPackedWeight)
    return 0;
  constexpr int64_t passesToRearrange = 12;
  int64_t passes = inferResults(call).rearrangesInputs ? passesToRearrange : 1;
  return distinctBytes(call.inputs[input]) * passes;
}

// What a core gets done in a microsecond.
static constexpr double floatProducts = 95e3, byteProducts = 370e3, depthwiseProducts = 55e3,
                        finishedResults = 40e3, otherElements = 12e3, copiedElements = 60e3;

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

Cost::Cost(const Call &call) {
  double elements = 0;
  for (const auto *operands : {&call.inputs, &call.outputs})
    for (const Layout &operand : *operands) {
      bytes += distinctBytes(operand);
      elements += static_cast<double>(distinctBytes(operand)) / sizeOf(operand.type);
    }
  if (findKernel(call.kernel).takesPackedWeight) {
    weightBytes = distinctBytes(call.inputs[1]);
    weightTraffic = weightBytes;
    bytes -= weightBytes;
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
    arithmetic = contract.products / floatProducts + finishing;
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
  elements = std::max(elements, call.inputs[0].elements());
  return elements / elementsEachMicrosecond + inferResults(call).products / productsEachMicrosecond;
}

} // namespace nncc
