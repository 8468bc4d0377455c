#include "runtime/backends/cpu/TypedRows.h"

#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/core/Scalar.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/TypedRows.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

template <typename To, typename From>
HWY_FLATTEN void convertAs(To *out, const From *in, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] = nncc::convert<To>(in[i]);
}

void convertRow(ElementType to, void *out, ElementType from, const void *in, int64_t count) {
  visitType(to, [&]<typename To>(To) {
    visitType(from, [&]<typename From>(From) {
      if constexpr (isLaneType<To> || isLaneType<From>)
        convertAs(static_cast<To *>(out), static_cast<const From *>(in), count);
    });
  });
}

template <typename Bits>
void fillAs(void *out, const void *element, int64_t count) {
  Bits bits;
  std::memcpy(&bits, element, sizeof bits);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    static_cast<Bits *>(out)[i] = bits;
}

void fillRow(void *out, const void *element, int64_t size, int64_t count) {
  switch (size) {
  case 1:
    return fillAs<uint8_t>(out, element, count);
  case 2:
    return fillAs<uint16_t>(out, element, count);
  case 4:
    return fillAs<uint32_t>(out, element, count);
  default:
    return fillAs<uint64_t>(out, element, count);
  }
}

template <Function function, typename Lane>
HWY_FLATTEN void applyAs(Lane *out, const Lane *a, const Lane *b, const Lane *c, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    out[i] = scalar::apply(function, int64_t{a[i]}, int64_t{b[i]}, int64_t{c[i]});
}

template <typename Lane>
void applyToLanes(Function function, Lane *out, const Lane *a, const Lane *b, const Lane *c,
                  int64_t count) {
  switch (function) {
#define FUNCTION(Name, mnemonic, arity, value)                                                     \
  case Function::Name:                                                                             \
    if constexpr (scalar::isDefinedOnIntegers(Function::Name))                                     \
      applyAs<Function::Name>(out, a, b, c, count);                                                \
    return;
#include "runtime/core/Functions.def"
  }
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::simd {

void convertRow(ElementType to, void *out, ElementType from, const void *in, int64_t count) {
  DISPATCH(convertRow, to, out, from, in, count);
}
void fillRow(void *out, const void *element, int64_t size, int64_t count) {
  DISPATCH(fillRow, out, element, size, count);
}

template <typename Lane>
void applyToIntegers(Function function, Lane *out, const Lane *a, const Lane *b, const Lane *c,
                     int64_t count) {
  DISPATCH(applyToLanes<Lane>, function, out, a, b, c, count);
}
template void applyToIntegers(Function, uint8_t *, const uint8_t *, const uint8_t *,
                              const uint8_t *, int64_t);
template void applyToIntegers(Function, int32_t *, const int32_t *, const int32_t *,
                              const int32_t *, int64_t);
template void applyToIntegers(Function, int64_t *, const int64_t *, const int64_t *,
                              const int64_t *, int64_t);

} // namespace nncc::cpu::simd
#endif
