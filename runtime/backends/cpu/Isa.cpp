#include "runtime/backends/cpu/Isa.h"

#include "runtime/core/Error.h"

#include <dnnl.hpp>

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

std::string currentIsa() {
  // oneDNN's values are sets of feature bits.
  auto features = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  std::string best = "baseline";
  for (auto [name, isa] : isas)
    if ((static_cast<unsigned>(isa) & ~features) == 0)
      best = name;
  return best;
}

void limitIsa(const std::string &name) {
  for (auto [candidate, isa] : isas)
    if (name == candidate)
      dnnl::set_max_cpu_isa(isa);
  require(currentIsa() == name,
          "cannot compile for {} on a machine that has only {}; a plan for that runs on both", name,
          currentIsa());
}

} // namespace nncc::cpu
