// Include this before Highway's foreach_target.h.

#pragma once

// Baseline x86-64, AVX2 and AVX-512 are the only steps that these loops gain from.
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3))

/// The body of a function that passes its arguments to this machine's version of `name`.
#define DISPATCH(name, ...)                                                                        \
  HWY_EXPORT_T(table, name);                                                                       \
  return HWY_DYNAMIC_DISPATCH_T(table)(__VA_ARGS__)
