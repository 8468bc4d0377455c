#pragma once

#include "runtime/core/Layout.h"

#include <map>

/// The values of the compiler's options. Each of these throws `UsageError` on a malformed one.
namespace nncc {

/// NAME=VALUE. `form` shows the user what was expected.
std::pair<std::string, std::string> parseAssignment(const std::string &argument, const char *form);
/// In bytes, from "512MB" or "1.5GiB".
int64_t parseSize(const std::string &spelling);
/// The nth shape given for an input belongs to the nth entry point. One given once belongs to all.
std::vector<std::map<std::string, Shape>> parseShapes(const std::vector<std::string> &arguments);

} // namespace nncc
