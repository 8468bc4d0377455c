#include "runtime/backends/cpu/Isa.h"

#include "runtime/core/Error.h"

#include <dnnl.hpp>
#include <hwy/targets.h>

#include <mutex>

namespace nncc::cpu {

static constexpr std::pair<const char *, dnnl::cpu_isa> isas[] = {
    {"sse41", dnnl::cpu_isa::sse41},         {"avx", dnnl::cpu_isa::avx},
    {"avx2", dnnl::cpu_isa::avx2},           {"avx2_vnni", dnnl::cpu_isa::avx2_vnni},
    {"avx512", dnnl::cpu_isa::avx512_core},  {"avx512_vnni", dnnl::cpu_isa::avx512_core_vnni},
    {"amx", dnnl::cpu_isa::avx512_core_amx},
};

std::vector<std::string> isaNames() {
  std::vector<std::string> names;
  for (auto [name, isa] : isas)
    names.emplace_back(name);
  return names;
}

static bool mayUse(dnnl::cpu_isa isa) {
  // oneDNN's values are sets of feature bits.
  return (static_cast<unsigned>(isa) & ~static_cast<unsigned>(dnnl::get_effective_cpu_isa())) == 0;
}

std::string currentIsa() {
  std::string best = "baseline";
  for (auto [name, isa] : isas)
    if (mayUse(isa))
      best = name;
  return best;
}

bool hasAvx2() { return mayUse(dnnl::cpu_isa::avx2); }

void limitIsa(const std::string &name) {
  for (auto [candidate, isa] : isas)
    if (name == candidate)
      dnnl::set_max_cpu_isa(isa);
  require(currentIsa() == name,
          "cannot compile for {} on a machine that has only {}; a plan for that runs on both", name,
          currentIsa());
}

void limitOwnKernels() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Highway's better targets have the lower bits.
    int64_t best = mayUse(dnnl::cpu_isa::avx512_core_vnni) ? HWY_AVX3_DL
                   : mayUse(dnnl::cpu_isa::avx512_core)    ? HWY_AVX3
                   : mayUse(dnnl::cpu_isa::avx2)           ? HWY_AVX2
                                                           : HWY_SSE4;
    hwy::DisableTargets(best - 1);
  });
}

} // namespace nncc::cpu
