#include "compiler/io/MxnetParams.h"

namespace nncc::io::mxnet {

static void writeRecord(OutputFile &file, const Array &array) {
  constexpr int32_t denseStorage = 0, cpuDevice = 1, deviceNumber = 0;
  Shape shape = array.shape.empty() ? Shape{1} : array.shape;
  int32_t flag = std::ranges::find(typesByFlag, StoredType::of(array.type)) - typesByFlag;
  file.writeIntegers(magicV2, denseStorage, static_cast<int32_t>(shape.size()));
  file.write(std::as_bytes(std::span(shape)));
  file.writeIntegers(cpuDevice, deviceNumber, flag);
  file.write(array.bytes());
}

void writeParams(OutputFile &file, std::span<const NamedArray> arrays) {
  constexpr uint64_t reserved = 0;
  uint64_t count = arrays.size();
  file.write(listMagic);
  file.writeIntegers(reserved, count);
  for (const NamedArray &named : arrays)
    writeRecord(file, named.array);
  file.writeIntegers(count);
  for (const NamedArray &named : arrays) {
    file.writeIntegers(uint64_t{named.name.size()});
    file.write(named.name);
  }
}

} // namespace nncc::io::mxnet
