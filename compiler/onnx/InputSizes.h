#pragma once

#include "compiler/import/Importer.h"

#include <onnx/onnx_pb.h>

namespace nncc::onnx {

/// Works out the inputs' shapes from the model's symbols and the user's options. What one given
/// shape says of a symbol holds for all inputs.
class InputSizes {
public:
  using Input = ::onnx::ValueInfoProto;
  InputSizes(ArrayRef<const Input *> inputs, const InputShapes &given, const Dimensions &dimensions,
             SizeReader &reader);

  /// Gives an axis's symbol a size, unless the model states one. Throws if the user has given
  /// another.
  void settle(const Input &input, int axis, const Size &size);
  /// Throws, with the options to add, if a size is left open.
  Sizes sizesOf(const Input &input);

private:
  void takeShape(const Input &input, ArrayRef<SizeRange> ranges);
  std::optional<Size> find(const std::string &symbol);
  std::optional<Size> sizeAt(const Input &input, int axis);
  [[noreturn]] void askFor(const Input &input);

  ArrayRef<const Input *> inputs;
  const Dimensions &dimensions;
  SizeReader &reader;
  std::map<std::string, Sizes> shapes;
  std::map<std::string, Size> symbols;
  /// Those whose formulas are being read.
  std::set<std::string> pending;
};

/// The name by which `--dim` knows an axis.
std::string symbolAt(const InputSizes::Input &input, int axis);

} // namespace nncc::onnx
