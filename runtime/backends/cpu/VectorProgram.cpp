#include "runtime/backends/cpu/VectorProgram.h"

#include "runtime/backends/cpu/Dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/VectorProgram.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

/// A case that passes the function's vector form, which takes three arguments, to `visitor`.
#define FORMULA(Name, formula)                                                                     \
  case Function::Name:                                                                             \
    visitor([](Floats x, Floats y, Floats z) HWY_ATTR { return formula; });                        \
    return true

/// The common functions that take only an instruction or two. Returns whether this is one.
HWY_INLINE bool visitShortFormula(Function function, auto visitor) {
  switch (function) {
    FORMULA(Identity, x);
    FORMULA(Neg, hn::Neg(x));
    FORMULA(RoundEven, hn::Round(x));
    FORMULA(Relu, atLeast(x, splat(0)));
    FORMULA(Add, x + y);
    FORMULA(Sub, x - y);
    FORMULA(Mul, x * y);
    FORMULA(Div, x / y);
    FORMULA(LeakyRelu, hn::IfThenElse(x < splat(0), x * y, x));
    FORMULA(Equal, hn::IfThenElseZero(x == y, splat(1)));
    FORMULA(Less, hn::IfThenElseZero(x < y, splat(1)));
    FORMULA(LessEqual, hn::IfThenElseZero(x <= y, splat(1)));
    FORMULA(Clip, atMost(atLeast(x, y), z));
    FORMULA(Select, hn::IfThenElse(x == splat(0), z, y));
  default:
    return false;
  }
}

/// The other functions that have a vector form.
HWY_INLINE bool visitLongFormula(Function function, auto visitor) {
  switch (function) {
    FORMULA(Abs, hn::Abs(x));
    FORMULA(Sign, hn::IfThenElse(hn::Abs(x) > splat(0), hn::CopySign(splat(1), x), x));
    FORMULA(Floor, hn::Floor(x));
    FORMULA(Ceil, hn::Ceil(x));
    FORMULA(RoundToHalf, roundToHalf(x));
    FORMULA(RoundToBfloat, shortened<8>(x));
    FORMULA(Trunc, hn::Trunc(x));
    FORMULA(Sqrt, hn::Sqrt(x));
    FORMULA(Exp, exponential(x));
    FORMULA(Log, logarithm(x));
    FORMULA(Erf, errorFunction(x));
    FORMULA(Sin, sine(x));
    FORMULA(Cos, cosine(x));
    FORMULA(Atan, arcTangent(x));
    FORMULA(Tanh, hyperbolicTangent(x));
    FORMULA(Sigmoid, sigmoid(x));
    FORMULA(Softplus, atLeast(x, splat(0)) + hn::Log1p(d, exponential(hn::Neg(hn::Abs(x)))));
    FORMULA(Silu, x / (splat(1) + exponential(hn::Neg(x))));
    FORMULA(HardSwish, x * unitClip(hn::MulAdd(x, splat(1.0f / 6), splat(0.5f))));
    FORMULA(Gelu, x * hn::MulAdd(coarseErf(x * splat(0.70710678f)), splat(0.5f), splat(0.5f)));
    FORMULA(GeluTanh, x * sigmoid(x * polynomial(x * x, 1.59576912f * 0.044715f, 1.59576912f)));
    FORMULA(Pow, power(x, y));
    FORMULA(Min, minimum(x, y));
    FORMULA(Max, maximum(x, y));
    FORMULA(Elu, hn::IfThenElse(x < splat(0), hn::Expm1(d, hn::Max(x, splat(-30))) * y, x));
    FORMULA(NotEqual, hn::IfThenZeroElse(x == y, splat(1)));
    FORMULA(HardSigmoid, unitClip(hn::MulAdd(x, y, z)));
  default:
    return false;
  }
}

#undef FORMULA

HWY_NOINLINE HWY_FLATTEN void apply(Function function, float *out, const float *a, const float *b,
                                    const float *c, int64_t count) {
  // A load that the formula ignores is optimized away.
  auto visitor = [=](auto formula) HWY_ATTR {
    forEachVector(count, [=](auto at) HWY_ATTR {
      at.store(formula(at.load(a), at.load(b ? b : a), at.load(c ? c : a)), out);
    });
  };
  if (!visitShortFormula(function, visitor) && !visitLongFormula(function, visitor))
    for (int64_t i = 0; i < count; ++i)
      out[i] = nncc::apply(function, a[i], b ? b[i] : 0, c ? c[i] : 0);
}

constexpr int64_t blockVectors = 8, block = blockVectors * lanes;
static_assert(block <= blockElements);

template <typename Body>
HWY_INLINE void forEachInBlock(Floats (&values)[blockVectors], Body body) {
#pragma GCC unroll blockVectors
  for (int64_t i = 0; i < blockVectors; ++i)
    body(values[i], Whole{i * lanes});
}

// Taking so few elements through all the steps lets arithmetic overlap with the wait for memory.
HWY_INLINE void evaluateBlock(std::span<const Step> steps, const Slot *slots, int64_t position) {
  Floats values[blockVectors];
  clear(values);
  auto load = [&](const float *row) HWY_ATTR {
    forEachInBlock(values, [=](Floats &value, Whole at) HWY_ATTR { value = at.load(row); });
  };
  auto store = [&](float *row) HWY_ATTR {
    forEachInBlock(values, [=](Floats value, Whole at) HWY_ATTR { at.store(value, row); });
  };
  for (const Step &step : steps) {
    auto argument = [&](int i) { return slots[step.arguments[i]].at(position); };
    if (!step.isChained)
      load(argument(0));
    auto inRegisters = [&](auto formula) HWY_ATTR {
      const float *b = argument(1), *c = argument(2);
      forEachInBlock(values, [=](Floats &value, Whole at)
                                 HWY_ATTR { value = formula(value, at.load(b), at.load(c)); });
    };
    if (!visitShortFormula(step.function, inRegisters)) {
      HWY_ALIGN float spilled[block];
      store(spilled);
      apply(step.function, spilled, spilled, argument(1), argument(2), block);
      load(spilled);
    }
    if (step.isStored)
      store(slots[step.result].at(position));
    if (step.totals)
      forEachInBlock(values, [totals = step.totals + position](Floats value, Whole at)
                                 HWY_ATTR { at.store(at.load(totals) + value, totals); });
  }
}

HWY_INLINE void prefetch(std::span<const float *const> streams, int64_t position, int64_t count) {
  constexpr int64_t cacheLine = 16;
  for (const float *stream : streams)
#pragma GCC unroll blockVectors
    for (int64_t i = 0; i < count; i += cacheLine)
      prefetchAhead(stream + position + i);
}

HWY_FLATTEN void evaluate(std::span<const Step> steps, const Slot *slots,
                          std::span<const float *const> streams, int64_t count) {
  int64_t position = 0;
  for (; position + block <= count; position += block) {
    prefetch(streams, position, block);
    evaluateBlock(steps, slots, position);
  }
  if (position == count)
    return;
  prefetch(streams, position, count - position);
  for (const Step &step : steps) {
    auto argument = [&](int i) { return slots[step.arguments[i]].at(position); };
    float *result = slots[step.result].at(position);
    apply(step.function, result, argument(0), argument(1), argument(2), count - position);
    if (step.totals)
      apply(Function::Add, step.totals + position, step.totals + position, result, nullptr,
            count - position);
  }
}

HWY_INLINE void copyRows(float *out, int64_t outStride, const float *in, int64_t inStride,
                         int64_t rows, int64_t columns) {
  // The processor does not foresee many short rows, with gaps or from many buffers.
  int64_t ahead = std::max<int64_t>(rows, 8) * inStride;
  for (; rows > 0; --rows, out += outStride, in += inStride)
    forEachVector(columns, [=](auto at) HWY_ATTR {
      hwy::Prefetch(in + ahead + at.at);
      at.store(at.load(in), out);
    });
}

void joinPieces(float *out, std::span<const Piece> pieces, const void *const *buffers, int64_t row,
                int64_t rowStep, int64_t rows, int64_t column, int64_t columns) {
  for (const Piece &piece : pieces) {
    const auto *in = static_cast<const float *>(*buffers++);
    int64_t first = std::max(piece.first, column), end = std::min(piece.end, column + columns);
    if (first < end)
      copyRows(out + (first - column), columns, in + row * piece.rowStride + (first - piece.first),
               rowStep * piece.rowStride, rows, end - first);
  }
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::simd {

void apply(Function function, float *out, const float *a, const float *b, const float *c,
           int64_t count) {
  DISPATCH(apply, function, out, a, b, c, count);
}
void evaluate(std::span<const Step> steps, const Slot *slots, std::span<const float *const> streams,
              int64_t count) {
  DISPATCH(evaluate, steps, slots, streams, count);
}
void joinPieces(float *out, std::span<const Piece> pieces, const void *const *buffers, int64_t row,
                int64_t rowStep, int64_t rows, int64_t column, int64_t columns) {
  DISPATCH(joinPieces, out, pieces, buffers, row, rowStep, rows, column, columns);
}
void copyRows(float *out, int64_t outStride, const float *in, int64_t inStride, int64_t rows,
              int64_t columns) {
  DISPATCH(copyRows, out, outStride, in, inStride, rows, columns);
}

} // namespace nncc::cpu::simd
#endif
