#pragma once

#include <string>
#include <vector>

namespace nncc::cpu {

/// The instruction sets that a plan can target, from the oldest.
std::vector<std::string> isaNames();
/// The best of them that oneDNN may use in this process.
std::string currentIsa();
/// Keeps oneDNN to `name` from now on. It must come before any other use of the backend, and
/// throws if this machine lacks that instruction set.
void limitIsa(const std::string &name);

} // namespace nncc::cpu
