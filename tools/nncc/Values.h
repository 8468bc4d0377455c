#pragma once

#include "compiler/import/InputShapes.h"
#include "runtime/core/Array.h"

#include <map>

/// The values of the compiler's options. Each of these throws `UsageError` on a malformed one.
namespace nncc {

/// NAME=VALUE. `form` shows the user what was expected.
std::pair<std::string, std::string> parseAssignment(const std::string &argument, const char *form);
/// In bytes, from "512MB" or "1.5GiB".
int64_t parseBytes(const std::string &spelling);
/// The nth shape given for an input belongs to the nth entry point. One given once belongs to all.
std::vector<InputShapes> parseShapes(const std::vector<std::string> &arguments);
Dimensions parseDimensions(const std::vector<std::string> &arguments);
/// By name, which is empty for the one that serves all.
std::map<std::string, int64_t> parseBounds(const std::vector<std::string> &arguments);
/// Such as 16000, 0.5, true or 1,2,3. Nothing if it is none.
std::optional<Array> parseLiteral(const std::string &spelling);

} // namespace nncc
