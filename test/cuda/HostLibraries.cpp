// cuDNN's and cuBLASLt's calls, from what their real descriptors say, on the reference kernels.

#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"
#include "test/cuda/HostMemory.h"
#include "test/cuda/HostStream.h"

#include <cstring>

namespace nncc::cuda::driver {

using namespace stand_in;
using enum ElementType;

/// Tests set `NNCC_STAND_IN` to make the libraries less willing.
static bool isTold(std::string_view behaviour) {
  const char *setting = getenv("NNCC_STAND_IN");
  return setting && setting == behaviour;
}

static void runReference(const Call &call, std::vector<const void *> inputs, void *output) {
  verify(call);
  findKernel(call.kernel).reference(call, {inputs, {&output, 1}});
}

/// Checks that a call's result and workspace overlap nothing, and spoils the workspace.
static void checkApart(Extent result, std::initializer_list<Extent> inputs, void *workspace,
                       size_t bytes) {
  Extent scratch(workspace, bytes, LibraryCall::workspaceAlignment);
  expect(!result.overlaps(scratch), "the workspace is apart from the result");
  for (const Extent &input : inputs)
    expect(!input.overlaps(result) && !input.overlaps(scratch), "an input is not written");
  std::memset(workspace, 0xFF, bytes);
}

static Extent extentOf(const void *address, const Layout &layout) {
  expect(layout.elements() < int64_t{1} << 31, "a tensor has fewer than 2^31 elements");
  return {address, layout.byteRange().second, LibraryCall::alignment};
}

static Layout read(cudnnTensorDescriptor_t tensor) {
  cudnnDataType_t type{};
  int rank = 0, sizes[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX];
  check(cudnnGetTensorNdDescriptor(tensor, CUDNN_DIM_MAX, &type, &rank, sizes, strides));
  expect(type == CUDNN_DATA_FLOAT && rank >= 4, "a tensor has floats on four or five axes");
  return {F32, {sizes, sizes + rank}, {strides, strides + rank}, 0, {}};
}

static Layout read(cudnnFilterDescriptor_t filter) {
  cudnnDataType_t type{};
  cudnnTensorFormat_t format{};
  int rank = 0, sizes[CUDNN_DIM_MAX];
  check(cudnnGetFilterNdDescriptor(filter, CUDNN_DIM_MAX, &type, &format, &rank, sizes));
  expect(type == CUDNN_DATA_FLOAT && format == CUDNN_TENSOR_NHWC,
         "a weight has floats, channels last");
  return Layout::dense(F32, Shape(sizes, sizes + rank), channelsLastOrder(rank));
}

static decltype(Call::attributes) read(cudnnConvolutionDescriptor_t window) {
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t type{};
  cudnnMathType_t math{};
  int rank = 0, groups = 0, pads[3], strides[3], dilations[3];
  check(cudnnGetConvolutionNdDescriptor(window, 3, &rank, pads, strides, dilations, &mode, &type));
  check(cudnnGetConvolutionGroupCount(window, &groups));
  check(cudnnGetConvolutionMathType(window, &math));
  expect(mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT, "it correlates in float");
  expect((math != CUDNN_FMA_MATH) == isTold("tf32"), "TF32 is allowed only on request");
  Shape both(pads, pads + rank);
  both.insert(both.end(), pads, pads + rank);
  return {{"pads", {both, {}}},
          {"strides", {{strides, strides + rank}, {}}},
          {"dilations", {{dilations, dilations + rank}, {}}},
          {"groups", {{groups}, {}}}};
}

std::vector<Algorithm> rank(const Context &, const ConvolutionDescriptors &descriptors) {
  std::vector<Algorithm> algorithms = {{2, size_t{1} << 40}};
  if (!isTold("greedy"))
    algorithms.push_back(
        {1, static_cast<size_t>(read(descriptors.input.get()).byteRange().second)});
  if (!isTold("greedy"))
    algorithms.push_back({0, 0});
  return algorithms;
}

/// The gradient of `forward`'s input, as a transposed convolution of each group.
static void convolveBackwards(Call forward, const float *weight, const float *gradient,
                              float *sums) {
  int64_t groups = forward.integer("groups");
  Layout x = forward.inputs[0], w = forward.inputs[1], y = forward.outputs[0];
  x.shape[1] /= groups;
  w.shape[0] = y.shape[1] /= groups;
  Shape swapped = rowMajorOrder(w.rank()), extra;
  std::swap(swapped[0], swapped[1]);
  for (size_t axis = 0; axis + 2 < x.rank(); ++axis)
    extra.push_back((x.shape[axis + 2] + 2 * forward.integers("pads")[axis] -
                     (w.shape[axis + 2] - 1) * forward.integers("dilations")[axis] - 1) %
                    forward.integers("strides")[axis]);
  Call call{
      "conv_transpose", {y, w.transposed(swapped), forward.inputs[2]}, {x}, forward.attributes};
  call.attributes["groups"] = {{1}, {}};
  call.attributes["output_padding"] = {extra, {}};
  const float zero = 0;
  for (int64_t group = 0; group < groups; ++group) {
    std::array<const void *, 3> inputs = {gradient + group * y.shape[1],
                                          weight + group * w.elements(), &zero};
    void *output = sums + group * x.shape[1];
    call.inputs[2].shape = {x.shape[1]};
    kernels::convTranspose.reference(call, {inputs, {&output, 1}});
  }
}

static void convolveNow(const ConvolutionDescriptors &descriptors, Algorithm algorithm,
                        const Arguments &arguments) {
  using enum ConvolutionProblem::Result;
  const auto &[left, right, out, workspace, addend, bias] = arguments;
  Layout x = read(descriptors.input.get()), w = read(descriptors.weight.get()),
         y = read(descriptors.output.get());
  expect(x.isChannelsLast() && y.isChannelsLast(), "images are dense, channels last");
  Layout noBias = Layout::rowMajor(F32, {}).broadcastTo(Shape{w.shape[0]});
  Call call{"conv", {x, w, noBias}, {y}, read(descriptors.window.get())};
  verify(call);
  auto [first, second, result] = descriptors.result == Output  ? std::tie(x, w, y)
                                 : descriptors.result == Input ? std::tie(w, y, x)
                                                               : std::tie(x, y, w);
  expect(algorithm.number != 2, "the algorithm fits its workspace");
  expect(!addend || addend == out || bias, "only the fused form adds another tensor");
  checkApart(extentOf(out, result), {extentOf(left, first), extentOf(right, second)}, workspace,
             algorithm.workspaceBytes);
  if (addend)
    extentOf(addend, result);

  std::vector<float> sums(result.elements());
  const float zero = 0;
  if (descriptors.result == Output) {
    if (bias) {
      Layout shifts = read(descriptors.bias.get());
      expect(shifts.elements() == w.shape[0] && shifts.shape[1] == w.shape[0],
             "each filter has a bias");
      extentOf(bias, shifts);
      call.inputs[2].strides = {shifts.strides[1]};
    }
    runReference(call, {left, right, bias ? bias : &zero}, sums.data());
  } else if (descriptors.result == Input) {
    convolveBackwards(call, static_cast<const float *>(left), static_cast<const float *>(right),
                      sums.data());
  } else {
    call.attributes["kernel"] = {{w.shape.begin() + 2, w.shape.end()}, {}};
    runReference({"conv_weight_gradient", {x, y}, {w}, call.attributes}, {left, right},
                 sums.data());
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    float value = sums[i] + (addend ? static_cast<const float *>(addend)[i] : 0);
    static_cast<float *>(out)[i] = bias && value < 0 ? 0 : value;
  }
}

cudnnStatus_t convolve(const Context &context, const ConvolutionDescriptors &descriptors,
                       Algorithm algorithm, const Arguments &arguments) {
  if (isTold("refusing") || (arguments.bias && isTold("unfused")))
    return CUDNN_STATUS_NOT_SUPPORTED;
  Stream::of(context).queue.emplace_back(
      [=, &descriptors] { convolveNow(descriptors, algorithm, arguments); });
  return CUDNN_STATUS_SUCCESS;
}

template <typename T>
static T attributeOf(auto get, auto descriptor, auto name) {
  T value{};
  size_t written = 0;
  check(get(descriptor, name, static_cast<void *>(&value), sizeof value, &written));
  return value;
}

/// Batch x rows x columns, after the operation `transposes` it.
static Layout read(cublasLtMatrixLayout_t matrix, bool transposes) {
  auto get = [&]<typename T>(T, auto name) -> int64_t {
    return attributeOf<T>(cublasLtMatrixLayoutGetAttribute, matrix, name);
  };
  int64_t type = get(uint32_t{}, CUBLASLT_MATRIX_LAYOUT_TYPE);
  Layout layout{type == CUDA_R_32F  ? F32
                : type == CUDA_R_8I ? I8
                                    : I32,
                {get(int32_t{}, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
                 get(uint64_t{}, CUBLASLT_MATRIX_LAYOUT_ROWS),
                 get(uint64_t{}, CUBLASLT_MATRIX_LAYOUT_COLS)},
                {get(int64_t{}, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1,
                 get(int64_t{}, CUBLASLT_MATRIX_LAYOUT_LD)},
                0,
                {}};
  expect(get(int32_t{}, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL,
         "a matrix is column-major");
  expect(layout.strides[2] >= layout.shape[1], "a leading dimension covers its column");
  expect(layout.type == F32 || (layout.strides[2] % 4 == 0 && layout.shape[1] % 4 == 0),
         "int8 products have columns in multiples of 4");
  return transposes ? layout.transposed(Shape{0, 2, 1}) : layout;
}

static void multiplyNow(const MatmulDescriptors &descriptors, cublasLtMatmulDescOpaque_t operation,
                        size_t workspaceBytes, const Arguments &arguments) {
  auto get = [&](auto name) {
    return attributeOf<int32_t>(cublasLtMatmulDescGetAttribute, &operation, name);
  };
  bool transposesA = get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T,
       transposesB = get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T;
  Layout a = read(&descriptors.a, transposesA), b = read(&descriptors.b, transposesB),
         d = read(&descriptors.result, false);
  int32_t epilogue = get(CUBLASLT_MATMUL_DESC_EPILOGUE),
          compute = get(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  const auto *bias = attributeOf<const float *>(cublasLtMatmulDescGetAttribute, &operation,
                                                CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  expect(a.shape == Shape{d.shape[0], d.shape[1], b.shape[1]} &&
             b.shape == Shape{d.shape[0], a.shape[2], d.shape[2]},
         "the shapes make a product");
  expect(a.type == F32
             ? compute == (isTold("tf32") ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F) &&
                   d.type == F32
             : compute == CUBLAS_COMPUTE_32I && d.type == I32 && transposesA && !transposesB &&
                   !bias,
         "the types are a supported combination");
  expect((bias != nullptr) == (epilogue != CUBLASLT_EPILOGUE_DEFAULT), "an epilogue has its bias");
  checkApart(extentOf(arguments.result, d),
             {extentOf(arguments.right, a), extentOf(arguments.left, b)}, arguments.workspace,
             workspaceBytes);
  if (bias)
    extentOf(bias, Layout::rowMajor(F32, Shape{d.shape[1]}));
  if (arguments.addend)
    extentOf(arguments.addend, d);

  forEachIndex(d.shape, [&](Dims at) {
    double sum = bias ? bias[at[1]] : 0;
    for (int64_t k = 0; k < a.shape[2]; ++k)
      sum += load<double>(a.type, arguments.right, a.offsetOf(std::array{at[0], at[1], k})) *
             load<double>(b.type, arguments.left, b.offsetOf(std::array{at[0], k, at[2]}));
    sum += arguments.addend ? load<double>(d.type, arguments.addend, d.offsetOf(at)) : 0;
    store(d.type, arguments.result, d.offsetOf(at),
          epilogue == CUBLASLT_EPILOGUE_RELU_BIAS && sum < 0 ? 0 : sum);
  });
}

std::optional<cublasLtMatmulHeuristicResult_t> choose(const Context &, const MatmulDescriptors &,
                                                      cublasLtMatmulPreference_t limits) {
  cublasLtMatmulHeuristicResult_t chosen{};
  chosen.workspaceSize = attributeOf<uint64_t>(cublasLtMatmulPreferenceGetAttribute, limits,
                                               CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  return isTold("greedy") ? std::nullopt : std::optional(chosen);
}

cublasStatus_t multiply(const Context &context, const MatmulDescriptors &descriptors,
                        cublasLtMatmulDesc_t operation,
                        const cublasLtMatmulHeuristicResult_t &chosen, const Arguments &arguments) {
  if (isTold("refusing"))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  Stream::of(context).queue.emplace_back([=, &descriptors, copy = *operation] {
    multiplyNow(descriptors, copy, chosen.workspaceSize, arguments);
  });
  return CUBLAS_STATUS_SUCCESS;
}

} // namespace nncc::cuda::driver
