#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace nncc::io {

/// A file that appears whole or not at all: until `commit`, whatever was at `path` is untouched.
/// Failures throw `Error`.
class OutputFile {
public:
  /// "-" is standard output.
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view characters) { write(std::as_bytes(std::span(characters))); }
  void commit();

private:
  [[noreturn]] void failWithErrno() const;

  std::string path;
  /// Empty when writing straight to a device or a pipe, which must not be replaced.
  std::string temporaryPath;
  int descriptor = -1;
};

/// Throws `UsageError` if writing `output` would replace `source`.
void requireDistinct(const std::string &source, const std::string &output);

} // namespace nncc::io
