// What the machine that runs this can do.

#include "runtime/backends/Target.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <sys/auxv.h>

namespace nncc {

#ifdef __aarch64__

bool hasBfloatProducts(Isa isa) { return false; }

bool hasDotProducts() {
  static const bool has = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  return has;
}

Isa hostIsa() { return Isa::Neon; }

#else

static bool isPresent(Isa isa) {
  switch (isa) {
  case Isa::Neon:
    return false;
  case Isa::Baseline:
    return true;
  case Isa::Sse41:
    return __builtin_cpu_supports("sse4.1");
  case Isa::Avx:
    return __builtin_cpu_supports("avx");
  case Isa::Avx2:
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
  case Isa::Avx2Vnni:
    return isPresent(Isa::Avx2) && __builtin_cpu_supports("avxvnni");
  case Isa::Avx512:
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
  case Isa::Avx512Vnni:
    return isPresent(Isa::Avx512) && __builtin_cpu_supports("avx512vnni");
  case Isa::Amx:
    return isPresent(Isa::Avx512Vnni) && __builtin_cpu_supports("amx-int8");
  }
  return false;
}

/// As oneDNN reads it: in any case, under either name, and a value that it lacks limits nothing.
static Isa limitInEnvironment() {
  constexpr std::pair<std::string_view, Isa> spellings[] = {
      {"SSE41", Isa::Sse41},
      {"AVX", Isa::Avx},
      {"AVX2", Isa::Avx2},
      {"AVX2_VNNI", Isa::Avx2Vnni},
      {"AVX2_VNNI_2", Isa::Avx2Vnni},
      {"AVX512_CORE", Isa::Avx512},
      {"AVX512_CORE_VNNI", Isa::Avx512Vnni},
      {"AVX512_CORE_BF16", Isa::Avx512Vnni},
      {"AVX512_CORE_FP16", Isa::Avx512Vnni},
      {"AVX10_1_512", Isa::Avx512Vnni},
  };
  const char *setting = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (!setting)
    setting = std::getenv("DNNL_MAX_CPU_ISA");
  const std::string_view given = setting ? setting : "";
  auto toUpper = [](unsigned char letter) { return std::toupper(letter); };
  for (auto [spelling, isa] : spellings)
    if (std::ranges::equal(given, spelling, {}, toUpper))
      return isa;
  return Isa::Amx;
}

static Isa findHostIsa() {
  __builtin_cpu_init();
  const Isa limit = limitInEnvironment();
  Isa best = Isa::Baseline;
  for (int number = 0; number <= static_cast<int>(limit); ++number) {
    auto isa = static_cast<Isa>(number);
    if (isPresent(isa) && (hasVnni(limit) || !hasVnni(isa)))
      best = isa;
  }
  return best;
}

bool hasBfloatProducts(Isa isa) {
  return isa >= Isa::Avx512Vnni && __builtin_cpu_supports("avx512bf16");
}

bool hasDotProducts() { return false; }

Isa hostIsa() {
  static const Isa isa = findHostIsa();
  return isa;
}

#endif

} // namespace nncc
