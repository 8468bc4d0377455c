// A .npy or a .npz file, read whole and in parts.

#include "compiler/io/ArrayFile.h"
#include "test/fuzz/Fuzzer.h"

using namespace nncc;

static void readInParts(const std::string &path, const std::string &name) {
  io::ArrayFile file(path, name);
  int64_t count = elementCount(file.shape());
  file.read(0, count / 2).as(ElementType::F32);
  file.allowAnyOrder();
  file.read(count / 3, count - count / 3).as(ElementType::I64);
}

void nncc::fuzz(Bytes input) {
  std::string path = asFile(input);
  if (!io::isNpz(std::as_bytes(input))) {
    mayRefuse([&] { io::readNpy(path).as(ElementType::I32); });
    return readInParts(path, "");
  }
  io::NpzReader archive(path);
  for (const std::string &name : archive.names()) {
    mayRefuse([&] { archive.read(name).as(ElementType::U8); });
    mayRefuse([&] { readInParts(path, name); });
  }
}
