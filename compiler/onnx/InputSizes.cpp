#include "compiler/onnx/InputSizes.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

namespace nncc::onnx {

static const auto &axesOf(const InputSizes::Input &input) {
  return input.type().tensor_type().shape().dim();
}

static bool isStated(const InputSizes::Input &input, int axis) {
  return axesOf(input)[axis].has_dim_value() && axesOf(input)[axis].dim_value() >= 0;
}

std::string symbolAt(const InputSizes::Input &input, int axis) {
  // Exporters write "?" or "None" for sizes that have nothing to do with each other.
  const std::string name = axis < axesOf(input).size() ? axesOf(input)[axis].dim_param() : "";
  return llvm::is_contained({"", "?", "None", "-1"}, name) ? nameOfAxis(input.name(), axis) : name;
}

InputSizes::InputSizes(ArrayRef<const Input *> inputs, const InputShapes &given,
                       const Dimensions &dimensions, SizeReader &reader)
    : inputs(inputs), dimensions(dimensions), reader(reader) {
  std::vector<std::string> names;
  for (const Input *input : inputs)
    for (int axis = 0; axis < axesOf(*input).size(); ++axis)
      if (!isStated(*input, axis) && !llvm::is_contained(names, symbolAt(*input, axis)))
        names.push_back(symbolAt(*input, axis));
  for (const auto &[name, dimension] : dimensions) {
    // A symbol may occur only within the formula of another.
    auto mentions = [&](StringRef formula) {
      SmallVector<StringRef> words = {formula};
      llvm::SplitString(formula, words, " +-*/(),");
      return llvm::is_contained(words, name);
    };
    const std::string hint = suggestName(name, names);
    require(llvm::any_of(names, mentions), "--dim: no input has a size '{}'{}", name,
            !hint.empty()   ? hint
            : names.empty() ? "; the model's are fixed, and --shape overrides them"
                            : text("; they have '{}'", llvm::join(names, "', '")));
  }
  for (const Input *input : inputs)
    if (given.contains(input->name()))
      takeShape(*input, given.at(input->name()));
}

void InputSizes::takeShape(const Input &input, ArrayRef<SizeRange> ranges) {
  require(!input.type().tensor_type().has_shape() ||
              std::cmp_equal(axesOf(input).size(), ranges.size()),
          "--shape: the input '{}' has {} axes, but its shape is given {}", input.name(),
          axesOf(input).size(), ranges.size());
  Sizes &shape = shapes[input.name()];
  for (auto [axis, range] : llvm::enumerate(ranges)) {
    const std::string name = symbolAt(input, axis);
    Size size = Size::of({name, range.least, range.most});
    const std::optional<Size> earlier =
        dimensions.contains(name) || symbols.contains(name) ? find(name) : std::nullopt;
    // A symbol that is given another range, or twice in one shape, stands for several sizes.
    const bool isApart = earlier && (*earlier != size || llvm::is_contained(shape, size));
    shape.push_back(
        reader.declare({isApart ? nameOfAxis(input.name(), axis) : name, range.least, range.most}));
    symbols.emplace(name, shape.back());
  }
}

std::optional<Size> InputSizes::find(const std::string &symbol) {
  if (symbols.contains(symbol))
    return symbols.at(symbol);
  const Dimension *given = dimensions.contains(symbol) ? &dimensions.at(symbol) : nullptr;
  if (const auto *range = std::get_if<SizeRange>(given))
    return symbols[symbol] = reader.declare({symbol, range->least, range->most});
  if (!pending.insert(symbol).second)
    return std::nullopt;
  const auto done = llvm::make_scope_exit([&] { pending.erase(symbol); });
  // The model's own name may be a formula too.
  try {
    return symbols[symbol] = parseSize(given ? std::get<std::string>(*given) : symbol,
                                       [&](const std::string &name) {
                                         const std::optional<Size> size = find(name);
                                         require(size.has_value(), "'{}' has no value", name);
                                         return *size;
                                       });
  } catch (const Error &error) {
    require(!given, "--dim '{}': {}", symbol, error.what());
    return std::nullopt;
  }
}

void InputSizes::settle(const Input &input, int axis, const Size &size) {
  if (isStated(input, axis))
    return;
  const std::string name = symbolAt(input, axis);
  const bool isGiven = dimensions.contains(name) || shapes.contains(input.name());
  require(!isGiven || find(name) == size,
          "--context sets the size '{}'; leave out its --dim or --shape", name);
  symbols[name] = size;
}

std::optional<Size> InputSizes::sizeAt(const Input &input, int axis) {
  return isStated(input, axis) ? axesOf(input)[axis].dim_value() : find(symbolAt(input, axis));
}

void InputSizes::askFor(const Input &input) {
  std::vector<std::string> spelled, options;
  for (int axis = 0; axis < axesOf(input).size(); ++axis) {
    const std::optional<Size> size = sizeAt(input, axis);
    const std::string &own = axesOf(input)[axis].dim_param();
    spelled.push_back(size && size->isFixed() ? size->str()
                                              : text("<{}>", own.empty() ? "size" : own));
  }
  for (const Input *each : inputs)
    for (int axis = 0; axis < axesOf(*each).size() && !shapes.contains(each->name()); ++axis) {
      const std::string name = symbolAt(*each, axis);
      const bool isPlain =
          llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; });
      const std::string option = text(" --dim {0}{1}=MIN..MAX{0}", isPlain ? "" : "'", name);
      if (!sizeAt(*each, axis) && !StringRef(name).contains('+') &&
          !llvm::is_contained(options, option))
        options.push_back(option);
    }
  throw NodeError(text("the input '{0}' has no fixed shape; pass one with --shape {0}={1}{2}{3}",
                       input.name(), spelled.empty() ? "1x3x224x224" : llvm::join(spelled, "x"),
                       options.empty() ? "" : ", or give each open size a number or a range with",
                       llvm::join(options, "")));
}

Sizes InputSizes::sizesOf(const Input &input) {
  if (shapes.contains(input.name()))
    return shapes.at(input.name());
  if (!input.type().tensor_type().has_shape())
    askFor(input);
  Sizes shape;
  for (int axis = 0; axis < axesOf(input).size(); ++axis) {
    const std::optional<Size> size = sizeAt(input, axis);
    if (!size)
      askFor(input);
    shape.push_back(*size);
  }
  return shape;
}

} // namespace nncc::onnx
