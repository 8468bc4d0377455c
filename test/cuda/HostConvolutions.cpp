// cuDNN itself ranks the engines. Its graphs are then read back, and run on the host.

#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Linear.h"
#include "test/cuda/HostArithmetic.h"
#include "test/cuda/HostStream.h"

#include <map>

namespace nncc::cuda::driver {
namespace {

using namespace stand_in;
using enum ElementType;

#define ATTRIBUTE(name) CUDNN_ATTR_OPERATION_##name

/// The gradient of `forward`'s input, as a transposed convolution.
void convolveBackwards(const Call &forward, const Floats &weight, const Floats &gradient,
                       Floats &sums) {
  const int64_t groups = forward.integer("groups");
  Shape shape = weight.layout.shape, extra;
  for (size_t axis = 0; axis + 2 < shape.size(); ++axis)
    extra.push_back((sums.layout.shape[axis + 2] + 2 * forward.integers("pads")[axis] -
                     (shape[axis + 2] - 1) * forward.integers("dilations")[axis] - 1) %
                    forward.integers("strides")[axis]);

  const Shape grouped = {groups, shape[0] / groups, shape[1], elementCount(Dims(shape).subspan(2))};
  const Layout swapped = weight.layout.reshaped(grouped)->transposed(Shape{0, 2, 1, 3});
  std::vector<float> values;
  forEachIndex(swapped.shape,
               [&](Dims at) { values.push_back(weight.values[swapped.offsetOf(at)]); });
  shape[0] = sums.layout.shape[1];
  shape[1] = grouped[1];

  const std::vector<float> noBias(shape[0]);
  Call call{"conv_transpose",
            {gradient.layout, Layout::rowMajor(F32, shape), Layout::rowMajor(F32, Shape{shape[0]})},
            {sums.layout},
            forward.attributes};
  call.attributes["output_padding"] = {extra, {}};
  runOnHost(call, {gradient.values.data(), values.data(), noBias.data()}, sums.values.data());
}

class Interpreter {
public:
  Interpreter(const ConvolutionGraph::Plan &plan, const Descriptor &pack)
      : plan(plan),
        workspace(pack.getOne<void *>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR)) {
    const auto ids = pack.get(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto given = pack.get<void *>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR);
    for (size_t i = 0; i < ids.size(); ++i)
      addresses[ids[i]] = given[i];
  }

  void run(std::span<const Descriptor> operations) {
    convolve(operations[0]);
    for (const Descriptor &operation : operations.subspan(1))
      applyPointwise(operation);
    const Placed result = placed(*valueTensor);
    checkApart(result, {factors[0], factors[1]}, workspace,
               plan.descriptor.getOne(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
    value->storeTo(result);
  }

private:
  static Descriptor tensorOf(const Descriptor &operation, Descriptor::Name name) {
    return operation.getPart(name, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  }
  static int64_t idOf(const Descriptor &tensor) {
    return tensor.getOne(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  }

  Placed placed(const Descriptor &tensor) const {
    const auto type =
        tensor.getOne<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE);
    const Layout layout = {type == CUDNN_DATA_FLOAT ? F32 : BF16,
                           tensor.get(CUDNN_ATTR_TENSOR_DIMENSIONS),
                           tensor.get(CUDNN_ATTR_TENSOR_STRIDES),
                           0,
                           {}};
    expect(layout.elements() < int64_t{1} << 31, "a tensor has fewer than 2^31 elements");
    expect(addresses.contains(idOf(tensor)), "a tensor that is not virtual has an address");
    return {layout, addresses.at(idOf(tensor)), tensor.getOne(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)};
  }

  bool usesTensorCores() const {
    const auto notes =
        plan.descriptor
            .getPart(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
            .getPart(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
            .get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                              CUDNN_TYPE_NUMERICAL_NOTE);
    return std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
  }

  static Call windowOf(const Descriptor &window, int64_t groups) {
    expect(window.getOne<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                                                 CUDNN_TYPE_CONVOLUTION_MODE) ==
               CUDNN_CROSS_CORRELATION,
           "it correlates");
    Shape pads = window.get(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    std::ranges::copy(window.get(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS), std::back_inserter(pads));
    return {"conv",
            {},
            {},
            {{"pads", {pads, {}}},
             {"strides", {window.get(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), {}}},
             {"dilations", {window.get(CUDNN_ATTR_CONVOLUTION_DILATIONS), {}}},
             {"groups", {{groups}, {}}}}};
  }

  void convolve(const Descriptor &operation) {
    struct Names {
      Descriptor::Name x, w, y, window, beta;
    };
    enum Computed : uint8_t { X, W, Y } computed = Y;
    Names names = {ATTRIBUTE(CONVOLUTION_FORWARD_X), ATTRIBUTE(CONVOLUTION_FORWARD_W),
                   ATTRIBUTE(CONVOLUTION_FORWARD_Y), ATTRIBUTE(CONVOLUTION_FORWARD_CONV_DESC),
                   ATTRIBUTE(CONVOLUTION_FORWARD_BETA)};
    if (operation.kind() == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
      computed = X;
      names = {ATTRIBUTE(CONVOLUTION_BWD_DATA_DX), ATTRIBUTE(CONVOLUTION_BWD_DATA_W),
               ATTRIBUTE(CONVOLUTION_BWD_DATA_DY), ATTRIBUTE(CONVOLUTION_BWD_DATA_CONV_DESC),
               ATTRIBUTE(CONVOLUTION_BWD_DATA_BETA)};
    } else if (operation.kind() == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) {
      computed = W;
      names = {ATTRIBUTE(CONVOLUTION_BWD_FILTER_X), ATTRIBUTE(CONVOLUTION_BWD_FILTER_DW),
               ATTRIBUTE(CONVOLUTION_BWD_FILTER_DY), ATTRIBUTE(CONVOLUTION_BWD_FILTER_CONV_DESC),
               ATTRIBUTE(CONVOLUTION_BWD_FILTER_BETA)};
    }

    const std::array described = {tensorOf(operation, names.x), tensorOf(operation, names.w),
                                  tensorOf(operation, names.y)};
    std::vector<Floats> tensors;
    for (int i : {X, W, Y}) {
      const Shape shape = described[i].get(CUDNN_ATTR_TENSOR_DIMENSIONS);
      const Shape order =
          i == W ? weightOrder(shape.size(), computed == W) : channelsLastOrder(shape.size());
      if (i == computed) {
        tensors.emplace_back(shape, order);
        continue;
      }
      tensors.emplace_back(factors.emplace_back(placed(described[i])), order);
      if (usesTensorCores())
        tensors.back().roundToTf32();
    }

    Floats &x = tensors[X], &w = tensors[W], &y = tensors[Y];
    Call call = windowOf(operation.getPart(names.window, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
                         x.layout.shape[1] / w.layout.shape[1]);
    const std::vector<float> noBias(w.layout.shape[0]);
    call.inputs = {x.layout, w.layout, Layout::rowMajor(F32, Shape{w.layout.shape[0]})};
    call.outputs = {y.layout};
    verify(call);
    if (computed == Y) {
      runOnHost(call, {x.values.data(), w.values.data(), noBias.data()}, y.values.data());
    } else if (computed == X) {
      convolveBackwards(call, w, y, x);
    } else {
      call.attributes["kernel"] = {{w.layout.shape.begin() + 2, w.layout.shape.end()}, {}};
      runOnHost({"conv_weight_gradient", {x.layout, y.layout}, {w.layout}, call.attributes},
                {x.values.data(), y.values.data()}, w.values.data());
    }
    value = std::move(tensors[computed]);
    valueTensor = described[computed];
    if (operation.getOne<float>(names.beta, CUDNN_TYPE_FLOAT) != 0)
      add(placed(*valueTensor));
  }

  static Shape weightOrder(size_t rank, bool isGradient) {
    return isGradient ? weightGradientOrder(rank) : rowMajorOrder(rank);
  }

  void add(Placed addend) {
    addend.layout = addend.layout.broadcastTo(value->layout.shape);
    std::ranges::transform(value->values, Floats(addend, value->layout.order()).values,
                           value->values.begin(), std::plus());
  }

  void applyPointwise(const Descriptor &operation) {
    expect(idOf(tensorOf(operation, ATTRIBUTE(POINTWISE_XDESC))) == idOf(*valueTensor),
           "each operation goes on from the one before");
    const auto mode =
        operation.getPart(ATTRIBUTE(POINTWISE_PW_DESCRIPTOR), CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
            .getOne<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE);
    expect(mode == CUDNN_POINTWISE_ADD || mode == CUDNN_POINTWISE_RELU_FWD, "it adds or rectifies");
    if (mode == CUDNN_POINTWISE_ADD)
      add(placed(tensorOf(operation, ATTRIBUTE(POINTWISE_BDESC))));
    else
      for (float &each : value->values)
        each = each < 0 ? 0 : each;
    valueTensor = tensorOf(operation, ATTRIBUTE(POINTWISE_YDESC));
  }

  const ConvolutionGraph::Plan &plan;
  void *workspace;
  std::map<int64_t, void *> addresses;
  std::vector<Placed> factors;
  /// What the last operation gave.
  std::optional<Floats> value;
  std::optional<Descriptor> valueTensor;
};

#undef ATTRIBUTE

} // namespace

std::vector<ConvolutionGraph::Plan> rank(const ConvolutionGraph &graph, size_t most) {
  if (isTold("greedy") || (isTold("unfused") && graph.operations.size() > 1))
    return {};
  return graph.plans(most);
}

void convolve(const Context &context, const ConvolutionGraph &graph,
              const ConvolutionGraph::Plan &plan, const Descriptor &addresses) {
  Stream &stream = Stream::of(context);
  stream.pretendedMilliseconds += plan.engine.rank == 0 ? 1000 : 0;
  stream.enqueue(
      [&graph, &plan, addresses] { Interpreter(plan, addresses).run(graph.operations); });
}

} // namespace nncc::cuda::driver
