#include "compiler/mxnet/Importer.h"

#include "compiler/mxnet/Operators.h"
#include "compiler/mxnet/Variables.h"

#include "llvm/ADT/StringExtras.h"

namespace nncc::mxnet {
namespace {

const Operator *operatorOf(const SymbolNode &node) { return OperatorTable::get().find(node.op); }

/// The node and output that the user means by a node's name or by one from `list_outputs`.
Edge findResult(const char *option, const Symbol &symbol, StringRef name) {
  auto outputOf = [&](const SymbolNode &node) -> std::optional<size_t> {
    StringRef suffix = name;
    size_t output = 0;
    if (!suffix.consume_front(node.name) || suffix.empty())
      return name == node.name ? std::optional(output) : std::nullopt;
    if (node.isVariable() || !suffix.consume_front("_"))
      return std::nullopt;
    if (const Operator *op = operatorOf(node); op && llvm::is_contained(op->outputNames, suffix))
      return llvm::find(op->outputNames, suffix) - op->outputNames.begin();
    if (suffix.consume_front("output") && (suffix.empty() || !suffix.getAsInteger(10, output)))
      return output;
    return std::nullopt;
  };
  std::vector<Edge> operators, variables;
  std::vector<std::string> names;
  for (auto [index, node] : llvm::enumerate(symbol.nodes)) {
    names.push_back(node.name);
    if (std::optional<size_t> output = outputOf(node))
      (node.isVariable() ? variables : operators).push_back({index, *output});
  }
  const std::vector<Edge> &matches = operators.empty() ? variables : operators;
  if (matches.empty())
    fail("{}: the model has no node '{}'{}", option, name.str(), suggestName(name, names));
  require(matches.size() == 1, "{}: {} nodes are named '{}'; rename one in the symbol file", option,
          matches.size(), name.str());
  return matches[0];
}

/// Puts a new variable, the first node, in the place of a result.
void cutAtInput(Symbol &symbol, std::vector<Edge> &heads, const std::string &name) {
  const Edge cut = findResult("--input", symbol, name);
  if (symbol.nodes[cut.node].isVariable())
    return;
  auto redirect = [&](Edge &edge) {
    const bool isCut = edge.node == cut.node && edge.output == cut.output;
    edge = isCut ? Edge{0, 0} : Edge{edge.node + 1, edge.output};
  };
  llvm::for_each(heads, redirect);
  for (SymbolNode &node : symbol.nodes)
    llvm::for_each(node.inputs, redirect);
  symbol.nodes.insert(symbol.nodes.begin(), {"null", name, {}, {}, {}});
}

/// Whether computing `heads` needs each node. Throws if any of those is not supported.
std::vector<bool> findNeeded(const Symbol &symbol, const std::vector<Edge> &heads,
                             bool readsLabels) {
  std::vector<bool> needed(symbol.nodes.size());
  for (Edge head : heads)
    needed[head.node] = true;
  for (size_t index = needed.size(); index-- > 0;) {
    const SymbolNode &node = symbol.nodes[index];
    const Operator *op = operatorOf(node);
    for (Edge input :
         ArrayRef(node.inputs).take_front(op && !readsLabels ? op->usedInputs : node.inputs.size()))
      needed[input.node] = needed[input.node] || needed[index];
  }
  UnsupportedOperators unsupported;
  for (auto [node, isNeeded] : llvm::zip(symbol.nodes, needed))
    if (isNeeded && !node.isVariable() && !operatorOf(node))
      unsupported.add(node.op, node.name);
  unsupported.report();
  return needed;
}

/// One import of a symbol, at one set of input shapes.
class Conversion {
public:
  Conversion(const Symbol &symbol, Network &network, Variables variables)
      : symbol(symbol), network(network), variables(std::move(variables)),
        results(symbol.nodes.size()) {}

  void convert(size_t index, bool poolingRoundsUp) {
    const SymbolNode &source = symbol.nodes[index];
    network.atNode(source.name, source.op, [&] {
      BoundNode node(*this, source);
      node.poolingRoundsUp = poolingRoundsUp;
      results[index] = operatorOf(source)->convert(node, network.builder);
      node.requireAllRead();
    });
  }

  void addOutput(Edge head) {
    const SymbolNode &node = symbol.nodes[head.node];
    Value value = valueOf(head);
    if (node.isVariable())
      return network.addOutput(node.name, value);
    const Operator &op = *operatorOf(node);
    bool isNumbered = op.numbersOutputs || results[head.node].size() > 1;
    std::string suffix = head.output < op.outputNames.size() ? op.outputNames[head.output]
                         : isNumbered                        ? text("output{}", head.output)
                                                             : "output";
    network.addOutput(node.name + "_" + suffix, value);
  }

private:
  struct BoundNode final : Node {
    BoundNode(Conversion &owner, const SymbolNode &source)
        : Node(owner.symbol, source, owner.network), owner(owner) {}

    Edge edge(size_t index) const {
      require(index < inputCount(), "expected at least {} inputs, got {}", index + 1, inputCount());
      return source.inputs[index];
    }
    Value input(size_t index) override { return owner.valueOf(edge(index)); }
    Value anyWeight(size_t index, const Shape &shape, WeightRole role) override {
      size_t node = edge(index).node;
      return symbol.nodes[node].isVariable() ? owner.variables.getWeight(node, shape, role)
                                             : input(index);
    }

    Conversion &owner;
  };

  Value valueOf(Edge edge) {
    const SymbolNode &node = symbol.nodes[edge.node];
    if (node.isVariable())
      return variables.get(edge.node);
    require(edge.output < results[edge.node].size(), "node '{}' has no output {} at inference",
            node.name, edge.output);
    return results[edge.node][edge.output];
  }

  const Symbol &symbol;
  Network &network;
  Variables variables;
  std::vector<Results> results;
};

class SymbolImporter final : public Importer {
public:
  SymbolImporter(StringRef json, const ImportOptions &options) : options(options) {
    try {
      symbol = Symbol::parse(json);
    } catch (const Error &error) {
      fail("cannot read '{}': {}", options.model, error.what());
    }
    for (const std::string &name : options.outputs)
      heads.push_back(findResult("--output", symbol, name));
    if (heads.empty())
      heads = symbol.heads;
    // Each becomes the first node, and inputs are in the order of the nodes.
    for (const std::string &name : llvm::reverse(options.inputs))
      cutAtInput(symbol, heads, name);
    // Unsupported operators matter more than any fault in the weights.
    const std::vector<bool> needed = findNeeded(symbol, heads, options.mode.usesHeads);
    for (auto [node, isNeeded] : llvm::zip(symbol.nodes, needed))
      require(isNeeded || !node.isVariable() || !llvm::is_contained(options.inputs, node.name),
              "--input: no output depends on '{}'", node.name);
    candidates =
        options.params.empty() ? findParamsBeside(options.model) : std::vector{options.params};
    if (!candidates.empty()) {
      paramsPath = candidates.back();
      options.beforeReading(paramsPath);
      params = Params::read(paramsPath);
    }
  }

  Imported import(mlir::MLIRContext &context, const InputShapes &shapes, Mode mode) override {
    Location nowhere = mlir::UnknownLoc::get(&context);
    if (candidates.size() > 1)
      mlir::emitRemark(nowhere,
                       text("using '{}', the latest of {} weight files; --params chooses another",
                            paramsPath, candidates.size()));
    if (params.convertedType)
      computedType(&context, *params.convertedType);
    try {
      return convert(context, shapes, mode, /*poolingRoundsUp=*/false);
    } catch (const Error &firstError) {
      // Before October 2016 a file did not say which way pooling rounds. Its weights may.
      if (symbol.version >= 900 || paramsPath.empty())
        throw;
      try {
        Imported imported = convert(context, shapes, mode, /*poolingRoundsUp=*/true);
        mlir::emitWarning(nowhere, "the model fits together only if pooling rounds sizes up, as "
                                   "MXNet's did until July 2016, so it does so here");
        return imported;
      } catch (const Error &) {
        throw firstError;
      }
    }
  }

private:
  Imported convert(mlir::MLIRContext &context, const InputShapes &shapes, Mode mode,
                   bool poolingRoundsUp) const {
    std::vector<bool> needed = findNeeded(symbol, heads, mode.usesHeads);
    Network network(context, options, mode);
    Conversion conversion(symbol, network, {symbol, params, paramsPath, options, shapes, network});
    for (size_t index = 0; index < symbol.nodes.size(); ++index)
      if (needed[index] && !symbol.nodes[index].isVariable())
        conversion.convert(index, poolingRoundsUp);
    for (Edge head : heads)
      conversion.addOutput(head);
    return network.finish();
  }

  const ImportOptions &options;
  Symbol symbol;
  std::vector<Edge> heads;
  std::vector<std::string> candidates;
  std::string paramsPath;
  Params params;
};

} // namespace

bool looksLikeSymbol(StringRef contents) {
  contents.consume_front("\xEF\xBB\xBF");
  return contents.ltrim().starts_with("{") || contents.starts_with("\xFF\xFE") ||
         contents.starts_with("\xFE\xFF");
}

std::unique_ptr<Importer> open(StringRef json, const ImportOptions &options) {
  return std::make_unique<SymbolImporter>(json, options);
}

std::string describeOperators() {
  std::vector<std::string> rows;
  for (const auto &names : OperatorTable::get().spellings)
    rows.push_back(
        text("| `{}` | {} |\n", names.front(),
             names.size() > 1 ? text("`{}`", llvm::join(llvm::drop_begin(names), "`, `")) : ""));
  std::ranges::sort(rows, {}, [](StringRef row) { return std::pair(row.lower(), row); });
  return "| Operator | Other spellings |\n|---|---|\n" + llvm::join(rows, "");
}

} // namespace nncc::mxnet
