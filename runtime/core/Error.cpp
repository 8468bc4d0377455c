#include "runtime/core/Error.h"

std::string nncc::formatArguments(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}
