#include "runtime/backends/cuda/driver/Products.h"

#include <numeric>
#include <utility>

namespace nncc::cuda {

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw std::bad_alloc();
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DeviceError(std::string("cuBLASLt failed: ") + cublasLtGetStatusString(status));
}

static cudaDataType dataTypeOf(ElementType type) {
  switch (type) {
  case ElementType::I8:
    return CUDA_R_8I;
  case ElementType::I32:
    return CUDA_R_32I;
  case ElementType::BF16:
    return CUDA_R_16BF;
  default:
    return CUDA_R_32F;
  }
}

static cublasComputeType_t arithmeticFor(ElementType factors, bool allowsTf32) {
  if (factors == ElementType::I8)
    return CUBLAS_COMPUTE_32I;
  return factors == ElementType::F32 && allowsTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                   : CUBLAS_COMPUTE_32F;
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

static void describeLimits(cublasLtMatmulPreferenceOpaque_t &limits, const Request &request) {
  const auto &problem = std::get<MatmulProblem>(request.problem);
  check(cublasLtMatmulPreferenceInit(&limits));
  auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(&limits, name, &value, sizeof value));
  };
  // Every row of every matrix in a batch has this alignment. The default assumes 256 bytes.
  auto alignmentOf = [&](MatmulProblem::Matrix matrix, ElementType type) -> uint32_t {
    return std::gcd(request.alignment,
                    std::gcd(matrix.leadingStep, matrix.batchStep) * sizeOf(type));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<uint64_t>(request.workspaceBytes));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(problem.right, problem.factorType));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(problem.left, problem.factorType));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(problem.result, problem.resultType));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(problem.result, problem.resultType));
  // The other ways to share out a long sum would add its parts in bfloat16.
  if (problem.resultType == ElementType::BF16)
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
}

MatmulDescriptors::MatmulDescriptors(const Request &request) {
  const auto &problem = std::get<MatmulProblem>(request.problem);
  isInteger = problem.factorType == ElementType::I8;
  addsResidual = problem.fusion.addsResidual;
  for (int64_t size : {problem.batch, problem.rows, problem.columns, problem.depth})
    if (!std::in_range<int32_t>(size))
      throw DeviceError("a size is beyond cuBLASLt's 32 bits");
  check(cublasLtMatmulDescInit(&operation, arithmeticFor(problem.factorType, request.allowsTf32),
                               isInteger ? CUDA_R_32I : CUDA_R_32F));
  auto set = [&](cublasLtMatmulDescAttributes_t name, int32_t value) {
    check(cublasLtMatmulDescSetAttribute(&operation, name, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, problem.right.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, problem.left.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (problem.fusion.addsBias)
    set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        problem.fusion.rectifies ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
  const cudaDataType factors = dataTypeOf(problem.factorType);
  describe(a, factors, problem.depth, problem.columns, problem.right, problem.batch);
  describe(b, factors, problem.rows, problem.depth, problem.left, problem.batch);
  describe(result, dataTypeOf(problem.resultType), problem.rows, problem.columns, problem.result,
           problem.batch);
  describeLimits(limits, request);
}

} // namespace nncc::cuda
