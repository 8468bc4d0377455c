#pragma once

#include "runtime/backends/cuda/Device.h"
#include "runtime/backends/cuda/driver/Descriptor.h"

#include <optional>

namespace nncc::cuda {

/// The GPU that cuDNN plans for. Given only a GPU's properties, it ranks engines with none at hand.
struct CudnnTarget {
  std::shared_ptr<cudnnContext> handle;
  std::optional<Descriptor> properties;
};

/// A convolution and its epilogue, in cuDNN's graph API.
class ConvolutionGraph {
public:
  /// Throws if cuDNN does not accept it.
  ConvolutionGraph(const Request &request, CudnnTarget target);

  struct Plan {
    Descriptor descriptor;
    Engine engine;
  };
  /// The first few that fit the request, from the one that cuDNN expects to be fastest.
  std::vector<Plan> plans(size_t most) const;

  /// The addresses of its tensors, as a plan takes them.
  Descriptor bind(const Arguments &arguments) const;

  /// In the order in which they run.
  std::vector<Descriptor> operations;

private:
  std::vector<Descriptor> configurations(cudnnBackendHeurMode_t mode) const;
  bool isPreciseEnough(const Descriptor &engine) const;

  Request request;
  ConvolutionProblem problem;
  CudnnTarget target;
  Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

} // namespace nncc::cuda
