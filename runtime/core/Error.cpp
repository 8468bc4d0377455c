#include "runtime/core/Error.h"

namespace nncc {

#if __has_include(<format>)
std::string formatArguments(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}
#else
std::string formatArguments(std::string_view pattern,
                            std::initializer_list<std::string> arguments) {
  std::string result;
  for (size_t next = 0, open; (open = pattern.find('{')) != pattern.npos;) {
    result += pattern.substr(0, open);
    result += arguments.begin()[pattern[open + 1] == '}' ? next++ : pattern[open + 1] - '0'];
    pattern.remove_prefix(pattern.find('}', open) + 1);
  }
  return result += pattern;
}
#endif

} // namespace nncc
