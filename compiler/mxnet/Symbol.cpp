#include "compiler/mxnet/Symbol.h"

#include "dialects/Limits.h"

#include <nlohmann/json.hpp>

namespace nncc::mxnet {

using Json = nlohmann::json;

static std::string_view detail(const Json::exception &error) {
  std::string_view message = error.what();
  return message.substr(message.find("] ") + 2);
}

/// The library parses without recursion, but copies and prints values with it.
static void limitDepth(const Json &value, int depth = 0) {
  require(depth < limits::nesting, "it is nested more than {} deep, unlike any MXNet symbol",
          limits::nesting);
  if (value.is_structured())
    for (const Json &part : value)
      limitDepth(part, depth + 1);
}

/// The library's own conversion truncates, and is undefined for a float that is too large.
static int64_t wholeNumber(const Json &value) {
  double number = value;
  require(number == std::floor(number) && number >= 0 && number < 0x1p53,
          "it has {} where a count belongs; export it again", value.dump());
  return number;
}

/// A graph attribute, which is stored as ["type", value].
static int64_t graphAttribute(const Json &graph, const char *name, int64_t fallback) {
  return wholeNumber(graph.value(Json::json_pointer(text("/attrs/{}/1", name)), Json(fallback)));
}

static Attributes::Table readAttributes(const Json &node) {
  Attributes::Table table;
  // Beside `param`, `attr` holds the user's own notes, which later versions mark with underscores.
  bool hasNotes = node.contains("param");
  for (std::string_view key : {"param", "attr", "attrs"})
    for (Json attributes = node.value(key, Json::object());
         const auto &[name, value] : attributes.items())
      table[hasNotes && key == "attr" && !name.starts_with("__") ? text("__{}__", name) : name] =
          value.is_string() ? value.get<std::string>()
          : value.is_null() ? "None"
                            : value.dump();
  return table;
}

static void upgrade(Symbol &symbol, SymbolNode &node) {
  if (node.op == "BatchNorm" && node.inputs.size() == 3)
    for (const char *state : {"_moving_mean", "_moving_var"}) {
      node.inputs.push_back({symbol.nodes.size(), 0});
      symbol.nodes.push_back({"null", node.name + state, {}, {}, {}});
    }
  auto axis = node.attributes.find("axis");
  if (symbol.version < 905 && (node.op == "argmax" || node.op == "argmin") &&
      axis != node.attributes.end() && axis->second == "-1")
    node.attributes.erase(axis);
}

static Symbol readGraph(const Json &graph, int64_t defaultVersion) {
  require(graph.contains("nodes") && graph.contains("heads"),
          "it has no 'nodes' and 'heads'; give the -symbol.json file that MXNet exported");
  require(std::ssize(graph["nodes"]) <= limits::nodes,
          "it has more than {} nodes, which is the limit", limits::nodes);
  Symbol symbol{{},
                {},
                graphAttribute(graph, "mxnet_version", defaultVersion),
                graphAttribute(graph, "is_np_shape", 0) != 0};
  // Upgrading adds nodes, so the file's numbers are not ours.
  std::vector<size_t> numbers;
  auto readEdges = [&](const Json &list, const std::string &reader) {
    std::vector<Edge> edges;
    for (const Json &edge : list) {
      size_t node = wholeNumber(edge.at(0));
      require(node < numbers.size(), "'{}' reads node {}, which does not come before it", reader,
              node);
      edges.push_back({numbers[node], static_cast<size_t>(wholeNumber(edge.at(1)))});
    }
    return edges;
  };
  for (const Json &stored : graph.at("nodes")) {
    std::string name = stored.value("name", text("number {}", numbers.size()));
    SymbolNode node{{}, name, {}, {}, {}};
    try {
      node = {
          stored.at("op"), name, readEdges(stored.at("inputs"), name), readAttributes(stored), {}};
    } catch (const Json::exception &error) {
      fail("node '{}' is malformed; export the model again ({})", name, detail(error));
    }
    for (const Json &subgraph : stored.value("subgraphs", Json::array()))
      node.subgraphs.push_back(readGraph(subgraph, symbol.version));
    upgrade(symbol, node);
    numbers.push_back(symbol.nodes.size());
    symbol.nodes.push_back(std::move(node));
  }
  symbol.heads = readEdges(graph.at("heads"), "heads");
  return symbol;
}

/// Windows' shells and editors write UTF-16, which `Json` reads if given 16-bit characters.
static Json parseAnyEncoding(std::string_view bytes) {
  bool isLittleEndian = bytes.starts_with("\xFF\xFE");
  if (!isLittleEndian && !bytes.starts_with("\xFE\xFF"))
    return Json::parse(bytes);
  std::u16string wide;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2)
    wide += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + isLittleEndian]) << 8 |
                                  static_cast<uint8_t>(bytes[at + !isLittleEndian]));
  return Json::parse(wide);
}

Symbol Symbol::parse(std::string_view json) {
  try {
    require(std::ssize(json) <= limits::symbolBytes, "a symbol may have at most {} MB",
            limits::symbolBytes / 1'000'000);
    Json graph = parseAnyEncoding(json);
    limitDepth(graph);
    return readGraph(graph, /*defaultVersion=*/800);
  } catch (const Json::parse_error &error) {
    fail("it is {}; copy or export it again ({})",
         error.byte > json.size() ? "truncated" : "not valid JSON", detail(error));
  } catch (const Json::exception &error) {
    fail("it is not a valid MXNet symbol; export it again ({})", detail(error));
  }
}

} // namespace nncc::mxnet
