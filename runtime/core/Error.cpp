// Without locales, the runtime needs less of the C++ library.
#define FMT_HEADER_ONLY
#define FMT_USE_LOCALE 0
#include "runtime/core/Error.h"

#include <fmt/format.h>

namespace nncc {

std::string formatArguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

} // namespace nncc
