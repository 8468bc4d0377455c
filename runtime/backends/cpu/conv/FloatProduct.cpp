#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/backends/cpu/conv/Product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/FloatProduct.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

struct FloatTerms : PlainTerms {
  using Word = float;
  static HWY_INLINE Floats multiplyAdd(Floats inputs, Floats weights, Floats sums) {
    return hn::MulAdd(inputs, weights, sums);
  }
};

void multiplyFloats(const Product &product) { Multiplier<FloatTerms>::run(product); }

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void multiplyFloats(const Product &product) { DISPATCH(multiplyFloats, product); }

} // namespace nncc::cpu::conv
#endif
