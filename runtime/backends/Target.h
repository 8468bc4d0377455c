#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nncc {

/// Plans hold these numbers: only append.
enum class Backend : uint8_t { Reference, Cpu, Cuda };

const char *nameOf(Backend backend);

/// That of 64-bit Arm, and then those of x86-64 from the oldest. Plans hold their names. The first
/// two have vectors of one width, so either machine makes the other's choices of kernels.
enum class Isa : uint8_t { Neon, Baseline, Sse41, Avx, Avx2, Avx2Vnni, Avx512, Avx512Vnni, Amx };

const char *nameOf(Isa isa);
std::optional<Isa> findIsa(std::string_view name);
std::vector<std::string> isaNames();
/// Whether it adds int8 products straight into 32 bits.
inline bool hasVnni(Isa isa) { return isa == Isa::Avx2Vnni || isa >= Isa::Avx512Vnni; }
/// Whether its quickest int8 products add up in 16 bits, and so want narrow weights.
inline bool favoursNarrowWeights(Isa isa) { return isa != Isa::Neon && !hasVnni(isa); }

// No kernel's choice depends on these two.
/// Whether this machine multiplies bfloat16 when it runs that one.
bool hasBfloatProducts(Isa isa);
/// Whether this machine has Arm's dot products of bytes.
bool hasDotProducts();
/// The best that this machine has and that `ONEDNN_MAX_CPU_ISA` allows.
Isa hostIsa();

/// When a call may go to oneDNN. It describes only what its host supports, so any but `Never` is
/// for a target with the host's instruction set. Only the loader asks for it, for plans of 1.0.0,
/// which left bytes on AMX to oneDNN, and for those that were laid out for another machine.
enum class OneDnnUse : uint8_t { Never, ForBytesOnAmx, WhereverItCan };

/// What float products may round their factors to. Sums are always float32.
enum class Precision : uint8_t { F32, Tf32, Bf16 };

const char *nameOf(Precision precision);

/// All that the choice of a kernel depends on, besides the call. It need not be this machine.
struct Target {
  Backend backend = Backend::Cpu;
  Isa isa = Isa::Baseline;
  /// What work is cut for, however many threads then run it.
  int workers = 1;
  OneDnnUse oneDnn = OneDnnUse::Never;
  Precision precision = Precision::F32;

  Target withWorkers(int count) const { return {backend, isa, count, oneDnn, precision}; }
};

} // namespace nncc
