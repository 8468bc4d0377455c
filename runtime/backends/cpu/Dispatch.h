// What a file that Highway compiles for several instruction sets includes before Highway itself.
// The target chooses among them, so Highway's own library is not needed.

#pragma once

#include "runtime/backends/Workers.h"

#define HWY_HEADER_ONLY

#ifdef __aarch64__

#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS HWY_ALL_SVE
#define DISPATCH(name, ...) return HWY_STATIC_DISPATCH(name)(__VA_ARGS__)

#else

#define HWY_COMPILE_ALL_ATTAINABLE

// Baseline x86-64, AVX2 and AVX-512 are the only steps that loops on floats gain from.
#ifdef NNCC_WANTS_VNNI
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_DL))
#else
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3))
#endif

namespace nncc::cpu {

/// One of a function's versions. That for VNNI may be null.
template <typename Version>
Version versionForTarget(Version baseline, Version avx2, Version avx512,
                         std::type_identity_t<Version> avx512Vnni) {
  const Isa isa = targetIsa();
  // Highway's target with VNNI also counts on what Ice Lake added to Cascade Lake.
  if (avx512Vnni && isa >= Isa::Avx512Vnni && __builtin_cpu_supports("avx512vbmi2"))
    return avx512Vnni;
  if (isa >= Isa::Avx512)
    return avx512;
  return isa >= Isa::Avx2 ? avx2 : baseline;
}

} // namespace nncc::cpu

/// The body of a function that calls the target's version of `name`.
#define DISPATCH(name, ...)                                                                        \
  return versionForTarget(HWY_CHOOSE_SSE2(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name),     \
                          HWY_CHOOSE_AVX3_DL(name))(__VA_ARGS__)

#endif
