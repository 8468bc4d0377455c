// What a file that Highway compiles for several instruction sets includes before Highway itself.

#pragma once

// Baseline x86-64, AVX2 and AVX-512 are the only steps that loops on floats gain from.
#ifdef NNCC_WANTS_VNNI
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL))
#else
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3))
#endif

/// The body of a function that calls the best version of `name`.
#define DISPATCH(name, ...)                                                                        \
  HWY_EXPORT_T(table, name);                                                                       \
  return HWY_DYNAMIC_DISPATCH_T(table)(__VA_ARGS__)
