#pragma once

#include "compiler/io/OutputFile.h"
#include "compiler/io/Zip.h"
#include "compiler/io/ZipWriter.h"
#include "runtime/core/Array.h"

/// NumPy's .npy and .npz files. Failures throw `Error`, naming the file.
namespace nncc::io {

bool isNpy(std::span<const std::byte> contents);
bool isNpz(std::span<const std::byte> contents);

/// What precedes the elements in a .npy file.
struct NpyHeader {
  StoredType type;
  Shape shape;
  bool isBigEndian, isColumnMajor;
  /// Its own size.
  size_t bytes;

  /// Reads the start of a file. The error does not name it.
  static NpyHeader parse(std::span<const std::byte> contents);
  /// Turns the elements that follow the header into an array.
  Array decode(std::span<const std::byte> elements, std::shared_ptr<const void> owner) const;
};

Array readNpy(const std::string &path);

/// Reads a .npz file's arrays one at a time.
class NpzReader {
public:
  /// An array whose elements are next in `stream`.
  struct Member {
    NpyHeader header;
    ZipReader::Stream stream;

    /// The next elements, as an array of `shape`.
    Array read(Shape shape);
  };

  explicit NpzReader(const std::string &path) : path(path), archive(path) {}

  std::vector<std::string> names() const;
  /// The result must not outlive the reader.
  Member open(const std::string &name) const;
  Array read(const std::string &name) const;

private:
  std::string path;
  ZipReader archive;
};

/// Adds one array to a .npz file.
void addArray(ZipWriter &archive, const std::string &name, const Array &array);
/// Writes the arrays from where they are, without copies.
void writeNpz(OutputFile &file, std::span<const NamedArray> arrays);

} // namespace nncc::io
