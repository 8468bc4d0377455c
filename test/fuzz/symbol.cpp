// A symbol JSON, with each attribute read in every way.

#include "compiler/mxnet/Symbol.h"
#include "test/fuzz/Fuzzer.h"

void nncc::fuzz(Bytes input) {
  auto symbol = mxnet::Symbol::parse({reinterpret_cast<const char *>(input.data()), input.size()});
  for (const mxnet::SymbolNode &node : symbol.nodes) {
    mxnet::Attributes attributes(node.attributes);
    for (const auto &[name, value] : node.attributes) {
      mayRefuse([&] { attributes.boolean(name); });
      mayRefuse([&] { mxnet::storedTypeOf(attributes.integer(name)); });
      mayRefuse([&] { attributes.real(name); });
      mayRefuse([&] { attributes.reals(name); });
      mayRefuse([&] { attributes.optionalIntegers(name); });
      mayRefuse([&] { attributes.perAxis(name, 2, 1); });
      mayRefuse([&] { attributes.type(name); });
    }
  }
}
