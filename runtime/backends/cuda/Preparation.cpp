#include "runtime/backends/cuda/Preparation.h"

namespace nncc::cuda {

Preparation::Offers &Preparation::offersFor(const Request &request) {
  for (auto &[known, offers] : answers)
    if (known == request)
      return offers;
  constexpr size_t timedEngines = 10;
  Offers offers;
  for (std::unique_ptr<LibraryCall> &call : device.offer(request, timesEngines ? timedEngines : 1))
    offers.push_back(std::move(call));
  return answers.emplace_back(request, std::move(offers)).second;
}

bool Preparation::fitsFirstChoice(const Request &request) {
  const Offers &offers = offersFor(request);
  return !offers.empty() &&
         offers.front()->engine.firstChoiceWorkspaceBytes <= request.workspaceBytes;
}

std::shared_ptr<const LibraryCall> Preparation::findEngine(const Request &request,
                                                           const LibraryOperands<int64_t> &bytes) {
  Offers &offers = offersFor(request);
  if (offers.size() > 1)
    offers = {fastestOf(offers, request.workspaceBytes, bytes)};
  return offers.empty() ? nullptr : offers.front();
}

std::shared_ptr<const LibraryCall> Preparation::fastestOf(const Offers &offers,
                                                          int64_t workspaceBytes,
                                                          const LibraryOperands<int64_t> &bytes) {
  // Whatever these hold will do, since no engine's path depends on its data.
  const Device::Memory left = device.allocate(bytes.left), right = device.allocate(bytes.right),
                       result = device.allocate(bytes.result), bias = device.allocate(bytes.bias),
                       workspace = device.allocate(workspaceBytes);
  const Arguments arguments = {
      {left.get(), right.get(), result.get(), result.get(), bytes.bias > 0 ? bias.get() : nullptr},
      workspace.get()};
  std::vector<double> times;
  for (const std::shared_ptr<const LibraryCall> &call : offers) {
    constexpr int timedRuns = 4;
    // The first run loads the engine's code.
    call->enqueue(device, arguments);
    device.startTimer();
    for (int run = 0; run < timedRuns; ++run)
      call->enqueue(device, arguments);
    times.push_back(device.stopTimer());
  }
  return offers[std::ranges::min_element(times) - times.begin()];
}

std::shared_ptr<const CompiledKernel> Preparation::requestKernel(const std::string &source) {
  std::shared_ptr<CompiledKernel> &kernel = kernels[source];
  if (!kernel)
    kernel = std::make_shared<CompiledKernel>();
  return kernel;
}

void Preparation::skipKernels(const std::string &reason) {
  for (const auto &[source, kernel] : kernels)
    kernel->failure = reason;
}

void Preparation::compileKernels() {
  std::vector<std::string> sources;
  sources.reserve(kernels.size());
  for (const auto &[source, kernel] : kernels)
    sources.push_back(source);
  std::vector<CompiledKernel> compiled = device.compile(sources);
  for (size_t i = 0; i < sources.size(); ++i)
    *kernels[sources[i]] = std::move(compiled[i]);
}

} // namespace nncc::cuda
