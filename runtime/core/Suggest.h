#pragma once

#include <span>
#include <string>

namespace nncc {

/// "; did you mean 'x'?" for the nearest of `candidates`, or nothing if none is near.
std::string suggestName(std::string_view name, std::span<const std::string> candidates);

} // namespace nncc
