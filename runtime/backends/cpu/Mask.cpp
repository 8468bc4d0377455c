// Masks whose bits run along a contiguous axis.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Rows.h"

#include <cstring>

#include "runtime/backends/cpu/Dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/Mask.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

/// The elements whose bits are moved together: a vector's, but at least a byte's.
constexpr int64_t word = std::max<int64_t>(lanes, 8);

/// Calls `body(first, count)` for each word of a row, with a constant count for the whole ones.
template <typename Body>
HWY_INLINE void forEachWord(int64_t length, Body body) {
  int64_t first = 0;
  for (; first + word <= length; first += word)
    body(first, word);
  if (first < length)
    body(first, length - first);
}

HWY_FLATTEN void packMask(const Buffers &buffers, Rows<2>::Run run, int64_t length, float low,
                          float high) {
  const float *x = buffers.input() + run.offsets[0];
  uint8_t *mask = buffers.output<uint8_t>() + run.offsets[1];
  for (; run.rows > 0; --run.rows, x += run.strides[0], mask += run.strides[1])
    forEachWord(length, [=](int64_t first, int64_t count) HWY_ATTR {
      uint32_t bits = 0;
      forEachVector(count, [&](auto at) HWY_ATTR {
        Floats value = at.load(x + first, NAN);
        bits |= hn::BitsFromMask(d, hn::And(value > splat(low), value < splat(high))) << at.at;
      });
      std::memcpy(mask + (first >> 3), &bits, count > 8 ? 2 : 1);
    });
}

HWY_FLATTEN void applyMask(const Buffers &buffers, Rows<3>::Run run, int64_t length, float slope) {
  constexpr hn::RebindToUnsigned<decltype(d)> words;
  auto laneBits = hn::Shl(hn::Set(words, 1), hn::Iota(words, 0));
  auto leaks = splat(slope) != splat(0);
  float *out = buffers.output() + run.offsets[0];
  const float *gradient = buffers.input() + run.offsets[1];
  const uint8_t *mask = buffers.input<uint8_t>(1) + run.offsets[2];
  for (; run.rows > 0;
       --run.rows, out += run.strides[0], gradient += run.strides[1], mask += run.strides[2])
    forEachWord(length, [=](int64_t first, int64_t count) HWY_ATTR {
      uint16_t bits = 0;
      std::memcpy(&bits, mask + (first >> 3), count > 8 ? 2 : 1);
      forEachVector(count, [=](auto at) HWY_ATTR {
        auto isSet = hn::RebindMask(d, hn::TestBit(hn::Set(words, bits >> at.at), laneBits));
        Floats value = at.load(gradient + first);
        at.store(hn::IfThenElse(isSet, value, hn::IfThenElseZero(leaks, value * splat(slope))),
                 out + first);
      });
    });
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu {
namespace simd {

static void packMask(const Buffers &buffers, Rows<2>::Run run, int64_t length, float low,
                     float high) {
  DISPATCH(packMask, buffers, run, length, low, high);
}
static void applyMask(const Buffers &buffers, Rows<3>::Run run, int64_t length, float slope) {
  DISPATCH(applyMask, buffers, run, length, slope);
}

} // namespace simd

static bool runsAlongAxis(const Call &call) {
  auto isContiguous = [axis = call.axis()](const Layout &operand) {
    return operand.isContiguousAlong(axis);
  };
  return std::ranges::all_of(call.inputs, isContiguous) && isContiguous(call.outputs[0]);
}

Selection selectPackMask(const Call &call) {
  if (!runsAlongAxis(call))
    return nullptr;
  Rows<2> rows({call.inputs[0], call.outputs[0]}, call.axis());
  float low = call.real("low"), high = call.real("high");
  return implement("simd:pack_mask", [=](const Buffers &buffers) {
    rows.forEachRun([&](auto run) { simd::packMask(buffers, run, rows.length, low, high); });
  });
}

Selection selectApplyMask(const Call &call) {
  if (!runsAlongAxis(call))
    return nullptr;
  Rows<3> rows({call.outputs[0], call.inputs[0], call.inputs[1]}, call.axis());
  return implement("simd:apply_mask", [rows, slope = call.real("slope")](const Buffers &buffers) {
    rows.forEachRun([&](auto run) { simd::applyMask(buffers, run, rows.length, slope); });
  });
}

} // namespace nncc::cpu
#endif
