#include "runtime/backends/cuda/driver/Graph.h"

#include <numeric>

namespace nncc::cuda {
namespace {

using Sizes = std::vector<int64_t>;
using enum ConvolutionProblem::Result;

/// What a graph calls its tensors. Those that never reach memory follow these.
enum TensorId : uint8_t { Left = 1, Right, Result, Residual, Bias, FirstVirtual };

/// The names of a convolution's attributes, which differ for each of its three forms.
struct Form {
  cudnnBackendDescriptorType_t kind;
  Descriptor::Name window, alpha, beta, left, right, result;
};

#define ATTRIBUTE(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
constexpr Form forms[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, ATTRIBUTE(FORWARD_CONV_DESC),
     ATTRIBUTE(FORWARD_ALPHA), ATTRIBUTE(FORWARD_BETA), ATTRIBUTE(FORWARD_X), ATTRIBUTE(FORWARD_W),
     ATTRIBUTE(FORWARD_Y)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, ATTRIBUTE(BWD_DATA_CONV_DESC),
     ATTRIBUTE(BWD_DATA_ALPHA), ATTRIBUTE(BWD_DATA_BETA), ATTRIBUTE(BWD_DATA_W),
     ATTRIBUTE(BWD_DATA_DY), ATTRIBUTE(BWD_DATA_DX)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     ATTRIBUTE(BWD_FILTER_CONV_DESC), ATTRIBUTE(BWD_FILTER_ALPHA), ATTRIBUTE(BWD_FILTER_BETA),
     ATTRIBUTE(BWD_FILTER_X), ATTRIBUTE(BWD_FILTER_DY), ATTRIBUTE(BWD_FILTER_DW)},
};
#undef ATTRIBUTE

class GraphBuilder {
public:
  GraphBuilder(const ConvolutionProblem &problem, int alignment)
      : problem(problem), alignment(alignment) {
    // cuDNN has no form for one dimension, and more engines for two than for three.
    const Geometry &window = problem.window;
    rank = window.inputs[0] == 1 && window.kernel[0] == 1 && window.pads[0] == 0 ? 2 : 3;
  }

  /// cuDNN has fast engines for just this order: the residual, the bias, and ReLU.
  std::vector<Descriptor> build() {
    const Sizes x = sizesOf({problem.batch, problem.channels}, problem.window.inputs),
                w = sizesOf({problem.filters, problem.channels / problem.groups},
                            problem.window.kernel),
                y = sizesOf({problem.batch, problem.filters}, problem.window.outputs);
    const std::array<Sizes, 3> orders[] = {{x, w, y}, {w, y, x}, {x, y, w}};
    const auto &[left, right, result] = orders[problem.result];
    const Fusion &fusion = problem.fusion;

    Descriptor value = fusion.addsBias ? virtualTensor(result) : tensor(Result, result);
    addConvolution(tensor(Left, left), tensor(Right, right), value,
                   /*keepsResult=*/fusion.addsResidual && !fusion.addsBias);
    if (!fusion.addsBias)
      return operations;
    if (fusion.addsResidual)
      value =
          addPointwise(CUDNN_POINTWISE_ADD, value, tensor(Residual, result), virtualTensor(result));
    value = addPointwise(CUDNN_POINTWISE_ADD, value,
                         tensor(Bias, sizesOf({1, problem.filters}, {1, 1, 1})),
                         fusion.rectifies ? virtualTensor(result) : tensor(Result, result));
    if (fusion.rectifies)
      addPointwise(CUDNN_POINTWISE_RELU_FWD, value, std::nullopt, tensor(Result, result));
    return operations;
  }

private:
  /// `outer`, and then the spatial sizes that the graph has.
  Sizes sizesOf(Sizes outer, const Geometry::Triple &spatial) const {
    outer.insert(outer.end(), spatial.end() - rank, spatial.end());
    return outer;
  }

  Sizes stridesOf(const Sizes &sizes) const {
    std::vector<size_t> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    if (problem.isChannelsLast)
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    Sizes strides(sizes.size());
    int64_t stride = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); stride *= sizes[*axis++])
      strides[*axis] = stride;
    return strides;
  }

  Descriptor describeTensor(int64_t id, const Sizes &sizes, cudnnDataType_t type,
                            bool isVirtual) const {
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Sizes{id})
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, stridesOf(sizes))
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Sizes{alignment})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, isVirtual)
        .finalize();
  }
  Descriptor tensor(TensorId id, const Sizes &sizes) const {
    const bool isBfloat = problem.type == ElementType::BF16;
    return describeTensor(id, sizes, isBfloat ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT, false);
  }
  Descriptor virtualTensor(const Sizes &sizes) {
    return describeTensor(nextId++, sizes, CUDNN_DATA_FLOAT, true);
  }

  /// The weight's shape tells cuDNN the number of groups.
  Descriptor describeWindow() const {
    const Geometry &window = problem.window;
    return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Sizes{rank})
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, sizesOf({}, window.pads))
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, sizesOf({}, window.pads))
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, sizesOf({}, window.dilations))
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, sizesOf({}, window.strides))
        .finalize();
  }

  void addConvolution(const Descriptor &left, const Descriptor &right, const Descriptor &result,
                      bool keepsResult) {
    const Form &form = forms[problem.result];
    operations.push_back(Descriptor(form.kind)
                             .set(form.left, left)
                             .set(form.right, right)
                             .set(form.result, result)
                             .set(form.window, describeWindow())
                             .set(form.alpha, CUDNN_TYPE_FLOAT, 1.0f)
                             .set(form.beta, CUDNN_TYPE_FLOAT, keepsResult ? 1.0f : 0.0f)
                             .finalize());
  }

  Descriptor addPointwise(cudnnPointwiseMode_t mode, const Descriptor &first,
                          const std::optional<Descriptor> &second, const Descriptor &result) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
        operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finalize();
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, first)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
    if (second)
      operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *second);
    operations.push_back(operation.finalize());
    return result;
  }

  const ConvolutionProblem &problem;
  int64_t alignment, rank, nextId = FirstVirtual;
  std::vector<Descriptor> operations;
};

} // namespace

ConvolutionGraph::ConvolutionGraph(const Request &request, CudnnTarget target)
    : request(request), problem(std::get<ConvolutionProblem>(request.problem)),
      target(std::move(target)) {
  operations = GraphBuilder(problem, request.alignment).build();
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
  if (cudnnHandle_t handle = this->target.handle.get())
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  graph.finalize();
}

std::vector<Descriptor> ConvolutionGraph::configurations(cudnnBackendHeurMode_t mode) const {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (target.properties)
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.properties);
  if (!heuristic.tryToFinalize())
    return {};
  return heuristic.getParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
}

bool ConvolutionGraph::isPreciseEnough(const Descriptor &engine) const {
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                             CUDNN_TYPE_NUMERICAL_NOTE);
  auto has = [&](cudnnBackendNumericalNote_t note) { return std::ranges::count(notes, note) > 0; };
  if (has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS))
    return false;
  // Such an engine adds partial sums in its result's type.
  if (problem.type == ElementType::BF16)
    return !has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  return request.allowsTf32 || !has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
}

std::vector<ConvolutionGraph::Plan> ConvolutionGraph::plans(size_t most) const {
  std::vector<Plan> found;
  Engine next = {};
  for (cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK})
    for (const Descriptor &configuration : configurations(mode)) {
      const Descriptor engine =
          configuration.getPart(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      next.number = engine.getOne(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
      // Engine 0 takes any graph, and slowly. A plain convolution and a map would be faster.
      if (!isPreciseEnough(engine) || (next.number == 0 && problem.fusion != Fusion()))
        continue;

      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (cudnnHandle_t handle = target.handle.get())
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
      else
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.properties);
      if (!plan.tryToFinalize())
        continue;

      next.workspaceBytes = plan.getOne(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
      if (next.rank == 0)
        next.firstChoiceWorkspaceBytes = next.workspaceBytes;
      if (next.workspaceBytes <= request.workspaceBytes)
        found.push_back({plan, next});
      if (found.size() == most)
        return found;
      ++next.rank;
    }
  return found;
}

Descriptor ConvolutionGraph::bind(const Arguments &arguments) const {
  Sizes ids = {Left, Right, Result};
  std::vector addresses = {arguments.left, arguments.right, arguments.result};
  if (problem.fusion.addsBias) {
    ids.push_back(Bias);
    addresses.push_back(arguments.bias);
  }
  if (problem.fusion.addsBias && problem.fusion.addsResidual) {
    ids.push_back(Residual);
    addresses.push_back(arguments.residual);
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, arguments.workspace)
      .finalize();
}

} // namespace nncc::cuda
