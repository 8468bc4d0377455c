#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include <fmt/base.h>

namespace nncc {

/// A fault in a model, a plan or a data file, worded for the user. It never crosses the C API or
/// a frame of MLIR's.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A command line that parses but makes no sense.
class UsageError : public Error {
public:
  using Error::Error;
};

template <typename... Args>
using Pattern = fmt::format_string<const Args &...>;

/// Out of line, so that only one file compiles the formatter.
std::string formatArguments(fmt::string_view pattern, fmt::format_args arguments);

template <typename... Args>
std::string text(Pattern<Args...> pattern, const Args &...arguments) {
  return formatArguments(pattern.get(), fmt::make_format_args(arguments...));
}

template <typename... Args>
[[noreturn]] void fail(Pattern<Args...> pattern, const Args &...arguments) {
  throw Error(text<Args...>(pattern, arguments...));
}

template <typename... Args>
void require(bool condition, Pattern<Args...> pattern, const Args &...arguments) {
  if (!condition) [[unlikely]]
    fail<Args...>(pattern, arguments...);
}

inline int64_t checkedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size does not fit in 64 bits");
  return sum;
}

inline int64_t checkedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size does not fit in 64 bits");
  return product;
}

} // namespace nncc
