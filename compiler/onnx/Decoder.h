#pragma once

#include "compiler/onnx/InputSizes.h"

namespace nncc::onnx {

/// Reads a decoder's inputs and outputs by the names that Hugging Face's exporters give them.
class Decoder {
public:
  /// Throws if the graph is not such a one.
  Decoder(const ::onnx::GraphProto &graph, const ImportOptions &options);

  /// Adds the cache's outputs, and drops what only a first run of a merged decoder would give.
  void adjustOutputs(std::vector<std::string> &outputs) const;
  /// Makes the batch one sequence, and gives the tokens and the cache their sizes.
  void settleSizes(InputSizes &sizes, SizeReader &reader) const;
  /// An input that follows from the state's length. Null for any other.
  Value derive(nn::Builder &b, const std::string &input, ElementType type) const;

  Decoding decoding;

private:
  const InputSizes::Input *findInput(StringRef name) const;
  std::optional<int64_t> headWidthOf(const std::string &cache) const;

  const ::onnx::GraphProto &graph;
};

} // namespace nncc::onnx
