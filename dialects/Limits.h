#pragma once

#include <cstdint>

/// What a model may ask of the compiler. docs/models.md lists these, and those of a tensor.
namespace nncc::limits {

inline constexpr int64_t symbolBytes = 64'000'000;
/// Of JSON values, and of ONNX functions and subgraphs.
inline constexpr int nesting = 100;
/// With functions and loops written out.
inline constexpr int64_t nodes = 100'000;
/// What those become, with recurrent layers unrolled.
inline constexpr int64_t operations = 300'000;
/// In a tensor that the compiler itself fills.
inline constexpr int64_t computedElements = int64_t{1} << 31;
/// In one that it fills by repeating a smaller one.
inline constexpr int64_t repeatedElements = int64_t{1} << 27;

} // namespace nncc::limits
