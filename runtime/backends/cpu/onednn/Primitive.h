#pragma once

#include "runtime/backends/Backend.h"

#include <dnnl.hpp>

namespace nncc::cpu::onednn {

/// While it lives, oneDNN starts no threads for this one, and sizes its scratch accordingly. Its
/// OpenMP teams would hang after a fork, and go wrong if the host made them smaller.
class OneThreadScope {
public:
  OneThreadScope();
  OneThreadScope(const OneThreadScope &) = delete;
  OneThreadScope &operator=(const OneThreadScope &) = delete;
  ~OneThreadScope();

private:
  int savedThreads;
};

const dnnl::engine &engine();
dnnl::memory::data_type toOneDnn(ElementType type);

/// Nothing if the descriptor holds more than an arrangement of the elements.
std::optional<Packing> toPacking(const dnnl::memory::desc &descriptor);
/// oneDNN's names for the arrangement. It does not always see that they mean the same.
std::vector<dnnl::memory::desc> toOneDnn(ElementType type, const Packing &packing);

/// Attributes that put a primitive's scratch in our hands.
dnnl::primitive_attr callerScratchAttributes();

/// Moves to the first of the remaining implementations that is generated code. That rules out `ref`
/// ones, which are slow, and `gemm` ones, which allocate.
bool advanceToJit(dnnl::primitive_desc &descriptor);

/// Whether an int8 implementation is for a machine without VNNI, where the sum of two products
/// saturates at 16 bits unless the weights are within +-64.
bool addsPairsIn16Bits(const dnnl::primitive_desc &descriptor);

/// An implementation that runs one oneDNN primitive, which was described for one thread.
class Primitive : public Implementation {
public:
  explicit Primitive(dnnl::primitive_desc descriptor);
  void prepare() override;

protected:
  /// Pairs of a DNNL_ARG_ number and an address. Null ones are skipped.
  void submit(std::initializer_list<std::pair<int, const void *>> arguments) const;

  dnnl::primitive_desc descriptor;
  /// Of its scales or zero points, which oneDNN does not describe itself.
  dnnl::memory::desc attributeLayout;

private:
  dnnl::primitive primitive;
};

} // namespace nncc::cpu::onednn
