#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace nncc::io {

/// A file that appears whole or not at all: until `commit`, whatever was at `path` is untouched.
/// It keeps the permissions of the file that it replaces.
/// Failures throw `Error`.
class OutputFile {
public:
  /// "-" is standard output. Once that holds a file, what the program prints goes to standard
  /// error.
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view characters) { write(std::as_bytes(std::span(characters))); }
  /// Writes integers as they are in memory: little-endian, each at its own width.
  template <std::integral... Integers>
  void writeIntegers(Integers... values) {
    std::string bytes;
    (bytes.append(reinterpret_cast<const char *>(&values), sizeof values), ...);
    write(bytes);
  }
  /// How many bytes have been written.
  uint64_t size() const { return written; }
  void commit();

private:
  void openTemporary(unsigned mode);
  [[noreturn]] void failWithErrno() const;

  std::string path;
  /// Empty when writing straight to a device or a pipe, which must not be replaced.
  std::string temporaryPath;
  bool isNameless = false;
  int descriptor = -1;
  uint64_t written = 0;
};

/// Throws now, before a long computation, if an `OutputFile` could not be created at `path` later.
void requireWritable(const std::string &path);

/// Throws `UsageError` if writing `output` would replace `source`.
void requireDistinct(const std::string &source, const std::string &output);

} // namespace nncc::io
