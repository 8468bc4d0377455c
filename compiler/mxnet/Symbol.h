#pragma once

#include "compiler/mxnet/Attributes.h"

namespace nncc::mxnet {

struct Edge {
  size_t node, output;
};

struct Symbol;

struct SymbolNode {
  std::string op, name;
  std::vector<Edge> inputs;
  Attributes::Table attributes;
  std::vector<Symbol> subgraphs;

  bool isVariable() const { return op == "null"; }
};

/// A symbol JSON of any era, brought up to date. Every edge leads to an earlier node.
struct Symbol {
  std::vector<SymbolNode> nodes;
  std::vector<Edge> heads;
  /// major * 10000 + minor * 100 + patch.
  int64_t version;
  /// Whether 0 is a size, and -1 marks an unknown one.
  bool hasNumpyShapes;

  /// Throws, without naming the file.
  static Symbol parse(std::string_view json);
};

} // namespace nncc::mxnet
