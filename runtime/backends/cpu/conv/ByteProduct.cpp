#define NNCC_WANTS_VNNI
#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/backends/cpu/conv/Product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/ByteProduct.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

void multiplyBytes(const Product &product) { Multiplier<int32_t>::run(product); }
bool addsBytesExactly() { return hasVnni; }

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void multiplyBytes(const Product &product) { DISPATCH(multiplyBytes, product); }
bool addsBytesExactly() { DISPATCH(addsBytesExactly); }

} // namespace nncc::cpu::conv
#endif
