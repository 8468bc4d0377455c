#include "runtime/backends/Target.h"

#include <algorithm>

namespace nncc {

static constexpr const char *namesOfIsas[] = {"neon",      "baseline", "sse41",       "avx", "avx2",
                                              "avx2_vnni", "avx512",   "avx512_vnni", "amx"};

const char *nameOf(Backend backend) {
  constexpr const char *names[] = {"reference", "cpu", "cuda"};
  return names[static_cast<int>(backend)];
}

const char *nameOf(Precision precision) {
  constexpr const char *names[] = {"f32", "tf32", "bf16"};
  return names[static_cast<int>(precision)];
}

const char *nameOf(Isa isa) { return namesOfIsas[static_cast<int>(isa)]; }

std::optional<Isa> findIsa(std::string_view name) {
  const auto *found = std::ranges::find(namesOfIsas, name);
  if (found == std::end(namesOfIsas))
    return std::nullopt;
  return static_cast<Isa>(found - namesOfIsas);
}

std::vector<std::string> isaNames() { return {std::begin(namesOfIsas), std::end(namesOfIsas)}; }

} // namespace nncc
