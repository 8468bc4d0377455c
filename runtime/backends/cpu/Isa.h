#pragma once

#include <string>
#include <vector>

namespace nncc::cpu {

/// The instruction sets that a plan can target, from the oldest.
std::vector<std::string> isaNames();
/// The best of them that oneDNN may use in this process.
std::string currentIsa();
/// Whether that is AVX2 or later.
bool hasAvx2();
/// Whether it adds int8 products straight into 32 bits.
inline bool hasVnni(const std::string &name) { return name.ends_with("vnni") || name == "amx"; }
/// Keeps oneDNN to `name` from now on. It must come before any other use of the backend, and
/// throws if this machine lacks that instruction set.
void limitIsa(const std::string &name);
/// Keeps the kernels that are not oneDNN's to `currentIsa` too. Only the first call does anything.
void limitOwnKernels();

} // namespace nncc::cpu
