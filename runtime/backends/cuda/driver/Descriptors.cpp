#include "runtime/backends/cuda/driver/Descriptors.h"

#include <numeric>
#include <utility>

namespace nncc::cuda {

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_ALLOC_FAILED)
    throw std::bad_alloc();
  if (status != CUDNN_STATUS_SUCCESS)
    throw DeviceError(std::string("cuDNN failed: ") + cudnnGetErrorString(status));
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw std::bad_alloc();
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DeviceError(std::string("cuBLASLt failed: ") + cublasLtGetStatusString(status));
}

template <typename Owner, typename Handle>
static Handle create(Owner &owner, cudnnStatus_t (*make)(Handle *)) {
  Handle handle = nullptr;
  check(make(&handle));
  owner.reset(handle);
  return handle;
}

/// `outer`, and then the last `rank` of `spatial`.
static std::vector<int> sizesOf(std::vector<int64_t> outer, const Geometry::Triple &spatial,
                                int rank) {
  outer.insert(outer.end(), spatial.end() - rank, spatial.end());
  if (!std::ranges::all_of(outer, [](int64_t size) { return std::in_range<int>(size); }))
    throw DeviceError("a size is beyond cuDNN's 32 bits");
  return {outer.begin(), outer.end()};
}

ConvolutionDescriptors::ConvolutionDescriptors(const ConvolutionProblem &problem, bool allowsTf32)
    : result(problem.result) {
  const Geometry &geometry = problem.window;
  // cuDNN has no form for one dimension, and more algorithms for two than for three.
  bool isFlat = geometry.inputs[0] == 1 && geometry.kernel[0] == 1 && geometry.pads[0] == 0;
  const int rank = isFlat ? 2 : 3;
  auto describe = [&](auto &tensor, const std::vector<int> &sizes) {
    check(cudnnSetTensorNdDescriptorEx(create(tensor, cudnnCreateTensorDescriptor),
                                       CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, rank + 2,
                                       sizes.data()));
  };
  std::vector<int> wanted = sizesOf({problem.batch, problem.filters}, geometry.outputs, rank),
                   computed(wanted.size());
  describe(input, sizesOf({problem.batch, problem.channels}, geometry.inputs, rank));
  describe(output, wanted);
  describe(bias, sizesOf({1, problem.filters}, {1, 1, 1}, rank));
  check(cudnnSetFilterNdDescriptor(
      create(weight, cudnnCreateFilterDescriptor), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, rank + 2,
      sizesOf({problem.filters, problem.channels / problem.groups}, geometry.kernel, rank).data()));

  check(cudnnSetConvolutionNdDescriptor(
      create(window, cudnnCreateConvolutionDescriptor), rank,
      sizesOf({}, geometry.pads, rank).data(), sizesOf({}, geometry.strides, rank).data(),
      sizesOf({}, geometry.dilations, rank).data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  check(cudnnSetConvolutionGroupCount(window.get(), problem.groups));
  // The default allows TF32.
  check(
      cudnnSetConvolutionMathType(window.get(), allowsTf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH));
  check(cudnnSetActivationDescriptor(create(rectifier, cudnnCreateActivationDescriptor),
                                     CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0));

  check(cudnnGetConvolutionNdForwardOutputDim(window.get(), input.get(), weight.get(), rank + 2,
                                              computed.data()));
  if (computed != wanted)
    throw DeviceError("cuDNN gives the convolution another shape");
}

static void describe(cublasLtMatrixLayoutOpaque_t &layout, cudaDataType type, int64_t rows,
                     int64_t columns, MatmulProblem::Matrix matrix, int32_t batch) {
  if (!matrix.isTransposed)
    std::swap(rows, columns);
  check(cublasLtMatrixLayoutInit(&layout, type, rows, columns, matrix.leadingStep));
  check(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                         sizeof batch));
  check(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                         &matrix.batchStep, sizeof matrix.batchStep));
}

MatmulDescriptors::MatmulDescriptors(const MatmulProblem &problem, bool allowsTf32)
    : isInteger(problem.isInteger) {
  for (int64_t size : {problem.batch, problem.rows, problem.columns, problem.depth})
    if (!std::in_range<int32_t>(size))
      throw DeviceError("a size is beyond cuBLASLt's 32 bits");
  cudaDataType operands = isInteger ? CUDA_R_8I : CUDA_R_32F,
               sums = isInteger ? CUDA_R_32I : CUDA_R_32F;
  check(cublasLtMatmulDescInit(&operation,
                               isInteger    ? CUBLAS_COMPUTE_32I
                               : allowsTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                            : CUBLAS_COMPUTE_32F,
                               sums));
  auto set = [&](cublasLtMatmulDescAttributes_t name, int32_t value) {
    check(cublasLtMatmulDescSetAttribute(&operation, name, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, problem.right.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, problem.left.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (problem.addsBias)
    set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        problem.rectifies ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
  describe(a, operands, problem.depth, problem.columns, problem.right, problem.batch);
  describe(b, operands, problem.rows, problem.depth, problem.left, problem.batch);
  describe(result, sums, problem.rows, problem.columns, problem.result, problem.batch);
}

cublasLtMatmulPreferenceOpaque_t MatmulDescriptors::limitsFor(const MatmulProblem &problem,
                                                              int64_t workspaceBytes) {
  cublasLtMatmulPreferenceOpaque_t limits;
  check(cublasLtMatmulPreferenceInit(&limits));
  auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(&limits, name, &value, sizeof value));
  };
  // Every row of every matrix in a batch has this alignment. The default assumes 256 bytes.
  auto alignmentOf = [](MatmulProblem::Matrix matrix, int64_t elementBytes) -> uint32_t {
    return std::gcd(LibraryCall::alignment,
                    std::gcd(matrix.leadingStep, matrix.batchStep) * elementBytes);
  };
  int64_t operandBytes = problem.isInteger ? 1 : sizeof(float);
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<uint64_t>(workspaceBytes));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(problem.right, operandBytes));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(problem.left, operandBytes));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(problem.result, sizeof(float)));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(problem.result, sizeof(float)));
  return limits;
}

} // namespace nncc::cuda
