#pragma once

#include "runtime/core/Error.h"

#include "llvm/ADT/StringExtras.h"

namespace nncc {

/// Returns an attribute's value if it is one of `allowed`, and else throws.
inline std::string requireChoice(const std::string &attribute, std::string value,
                                 std::initializer_list<std::string_view> allowed) {
  if (!llvm::is_contained(allowed, value))
    fail("the attribute '{}' is '{}', but must be one of: {}", attribute, value,
         llvm::join(llvm::SmallVector<llvm::StringRef>(allowed.begin(), allowed.end()), ", "));
  return value;
}

} // namespace nncc
