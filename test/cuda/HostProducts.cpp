// cuBLASLt's calls, from what its real descriptors say. It cannot rank algorithms with no GPU.

#include "runtime/core/Index.h"
#include "test/cuda/HostArithmetic.h"
#include "test/cuda/HostStream.h"

namespace nncc::cuda::driver {

using namespace stand_in;
using enum ElementType;

template <typename T>
static T attributeOf(auto get, auto descriptor, auto name) {
  T value{};
  size_t written = 0;
  check(get(descriptor, name, static_cast<void *>(&value), sizeof value, &written));
  return value;
}

static ElementType typeFor(int64_t type) {
  switch (type) {
  case CUDA_R_8I:
    return I8;
  case CUDA_R_32I:
    return I32;
  case CUDA_R_16BF:
    return BF16;
  default:
    return F32;
  }
}

/// Batch x rows x columns, after the operation `transposes` it.
static Layout read(cublasLtMatrixLayout_t matrix, bool transposes) {
  auto get = [&]<typename T>(T, auto name) -> int64_t {
    return attributeOf<T>(cublasLtMatrixLayoutGetAttribute, matrix, name);
  };
  Layout layout{typeFor(get(uint32_t{}, CUBLASLT_MATRIX_LAYOUT_TYPE)),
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
  expect(holdsFloats(layout.type) || (layout.strides[2] % 4 == 0 && layout.shape[1] % 4 == 0),
         "int8 products have columns in multiples of 4");
  return transposes ? layout.transposed(Shape{0, 2, 1}) : layout;
}

static void multiplyBytes(const Placed &a, const Placed &b, const Placed &d) {
  forEachIndex(d.layout.shape, [&](Dims at) {
    const auto *x =
        static_cast<const int8_t *>(a.address) + a.layout.offsetOf(std::array{at[0], at[1]});
    const auto *y = static_cast<const int8_t *>(b.address) +
                    b.layout.offsetOf(std::array<int64_t, 3>{at[0], 0, at[2]});
    int32_t sum = 0;
    for (int64_t k = 0; k < a.layout.shape[2]; ++k)
      sum += x[k] * y[k];
    static_cast<int32_t *>(d.address)[d.layout.offsetOf(at)] = sum;
  });
}

/// It works on the transposes, whose rows are contiguous.
static Floats multiplyFloats(const Placed &a, const Placed &b, bool roundsFactors) {
  const Shape swapped = {0, 2, 1};
  Floats x(a, swapped), y(b, swapped),
      sums({a.layout.shape[0], a.layout.shape[1], b.layout.shape[2]}, swapped);
  if (roundsFactors) {
    x.roundToTf32();
    y.roundToTf32();
  }
  runOnHost({"matmul",
             {y.layout.transposed(swapped), x.layout.transposed(swapped)},
             {sums.layout.transposed(swapped)},
             {}},
            {y.values.data(), x.values.data()}, sums.values.data());
  return sums;
}

static void add(Floats &sums, Placed addend) {
  addend.layout = addend.layout.broadcastTo(sums.layout.shape);
  std::ranges::transform(sums.values, Floats(addend, Shape{0, 2, 1}).values, sums.values.begin(),
                         std::plus());
}

static void multiplyNow(const MatmulDescriptors &descriptors, cublasLtMatmulDescOpaque_t operation,
                        size_t workspaceBytes, const Arguments &arguments) {
  auto get = [&](auto name) {
    return attributeOf<int32_t>(cublasLtMatmulDescGetAttribute, &operation, name);
  };
  auto promised = [&](auto name) {
    return attributeOf<uint32_t>(cublasLtMatmulPreferenceGetAttribute, &descriptors.limits, name);
  };
  const bool transposesA = get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T,
             transposesB = get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T;
  const Placed a = {read(&descriptors.a, transposesA), arguments.right,
                    promised(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES)},
               b = {read(&descriptors.b, transposesB), arguments.left,
                    promised(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES)},
               d = {read(&descriptors.result, false), arguments.result,
                    promised(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)};
  const Shape &shape = d.layout.shape;
  const int32_t epilogue = get(CUBLASLT_MATMUL_DESC_EPILOGUE),
                compute = get(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  void *bias = attributeOf<void *>(cublasLtMatmulDescGetAttribute, &operation,
                                   CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  expect(a.layout.shape == Shape{shape[0], shape[1], b.layout.shape[1]} &&
             b.layout.shape == Shape{shape[0], a.layout.shape[2], shape[2]},
         "the shapes make a product");
  expect((bias != nullptr) == (epilogue != CUBLASLT_EPILOGUE_DEFAULT), "an epilogue has its bias");
  checkApart(d, {a, b}, arguments.workspace, workspaceBytes);

  if (a.layout.type == I8) {
    expect(compute == CUBLAS_COMPUTE_32I && d.layout.type == I32 && transposesA && !transposesB &&
               !bias,
           "an int8 product has the one form that cuBLASLt takes");
    return multiplyBytes(a, b, d);
  }
  expect(a.layout.type == b.layout.type && sizeOf(d.layout.type) >= sizeOf(a.layout.type),
         "the types are a supported combination");
  Floats sums = multiplyFloats(a, b, compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  if (descriptors.addsResidual)
    add(sums, {d.layout, arguments.residual, promised(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES)});
  if (bias)
    add(sums, {Layout::rowMajor(d.layout.type, Shape{shape[1], 1}), bias, d.alignment});
  if (epilogue == CUBLASLT_EPILOGUE_RELU_BIAS)
    for (float &sum : sums.values)
      sum = sum < 0 ? 0 : sum;
  sums.storeTo(d);
}

std::vector<Algorithm> rank(const Context &, const MatmulDescriptors &descriptors, size_t) {
  const bool isFused =
      attributeOf<int32_t>(cublasLtMatmulDescGetAttribute, &descriptors.operation,
                           CUBLASLT_MATMUL_DESC_EPILOGUE) != CUBLASLT_EPILOGUE_DEFAULT;
  if (isTold("greedy") || (isTold("unfused") && isFused))
    return {};
  Algorithm only{};
  only.workspaceSize =
      attributeOf<uint64_t>(cublasLtMatmulPreferenceGetAttribute, &descriptors.limits,
                            CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  return {only};
}

void multiply(const Context &context, const MatmulDescriptors &descriptors,
              cublasLtMatmulDesc_t operation, const Algorithm &algorithm,
              const Arguments &arguments) {
  Stream::of(context).enqueue([=, &descriptors, copy = *operation] {
    multiplyNow(descriptors, copy, algorithm.workspaceSize, arguments);
  });
}

} // namespace nncc::cuda::driver
