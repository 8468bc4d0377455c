#include "compiler/mxnet/Params.h"
#include "test/fuzz/Fuzzer.h"

void nncc::fuzz(Bytes input) {
  for (const auto &[name, read] : mxnet::Params::read(asFile(input)).arrays)
    mayRefuse([&] { read().as(ElementType::I64); });
}
