#include "tools/nncc/Values.h"

#include "tools/common/Tool.h"

#include "llvm/ADT/StringExtras.h"

namespace nncc {

using llvm::StringRef;

std::pair<std::string, std::string> parseAssignment(const std::string &argument, const char *form) {
  auto parts = splitAssignment(argument);
  if (parts.first.empty())
    throw UsageError(text("expected {}, got '{}'", form, argument));
  return parts;
}

/// "512" or "1..512".
static std::optional<SizeRange> parseRange(StringRef spelling) {
  auto [low, high] = spelling.split("..");
  SizeRange range{};
  if (low.trim().getAsInteger(10, range.least) ||
      (spelling.contains("..") ? high : low).trim().getAsInteger(10, range.most) ||
      range.least < 0 || range.least > range.most || range.most > maxElements)
    return std::nullopt;
  return range;
}

static std::vector<SizeRange> parseShape(const std::string &spelling) {
  llvm::SmallVector<StringRef> sizes;
  std::string plain = StringRef(spelling).trim("()[], ").lower();
  std::ranges::replace(plain, ',', 'x');
  if (plain != "scalar")
    StringRef(plain).split(sizes, 'x');
  std::vector<SizeRange> shape;
  for (StringRef size : sizes) {
    const std::optional<SizeRange> range = parseRange(size);
    if (!range)
      throw UsageError(text("--shape: expected sizes such as 1x3x224x224, or ranges as in "
                            "1x3x32..960x32..960, got '{}'",
                            spelling));
    shape.push_back(*range);
  }
  return shape;
}

Dimensions parseDimensions(const std::vector<std::string> &arguments) {
  Dimensions dimensions;
  for (const std::string &argument : arguments) {
    auto [name, value] = parseAssignment(argument, "--dim NAME=512 or NAME=1..512");
    const std::optional<SizeRange> range = parseRange(value);
    if (!range && llvm::none_of(value, llvm::isAlpha))
      throw UsageError(text("--dim: expected a size such as 512, a range such as 1..512, or a "
                            "formula such as past+new, got '{}'",
                            value));
    if (!dimensions.try_emplace(name, range ? Dimension(*range) : Dimension(value)).second)
      throw UsageError(text("--dim: '{}' is given twice", name));
  }
  return dimensions;
}

std::map<std::string, int64_t> parseBounds(const std::vector<std::string> &arguments) {
  std::map<std::string, int64_t> bounds;
  for (const std::string &argument : arguments) {
    const size_t sign = argument.rfind('=');
    const std::string name = sign == std::string::npos ? "" : argument.substr(0, sign);
    int64_t bound = 0;
    if (StringRef(argument).substr(sign + 1).getAsInteger(10, bound) || bound < 1 ||
        bound > maxElements)
      throw UsageError(text("--bound: expected a positive N or NAME=N, got '{}'", argument));
    if (!bounds.emplace(name, bound).second)
      throw UsageError(text("--bound is given twice{}", name.empty() ? "" : " for '" + name + "'"));
  }
  return bounds;
}

std::optional<Array> parseLiteral(const std::string &spelling) {
  const std::string plain = StringRef(spelling).trim("[] ").lower();
  if (plain == "true" || plain == "false")
    return Array::of<int64_t>(ElementType::Bool, {}, {plain == "true"});
  std::vector<int64_t> integers;
  std::vector<double> reals;
  for (StringRef item : llvm::split(plain, ',')) {
    if (item.trim().getAsDouble(reals.emplace_back()))
      return std::nullopt;
    if (int64_t integer = 0; !item.trim().getAsInteger(10, integer))
      integers.push_back(integer);
  }
  const Shape shape =
      reals.size() > 1 || spelling.starts_with('[') ? Shape{std::ssize(reals)} : Shape();
  return integers.size() == reals.size() ? Array::of(ElementType::I64, shape, integers)
                                         : Array::of(ElementType::F32, shape, reals);
}

int64_t parseBytes(const std::string &spelling) {
  static const std::map<std::string, double> units = {
      {"", 1},     {"b", 1},        {"kb", 1e3},     {"mb", 1e6},
      {"gb", 1e9}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  StringRef digits = StringRef(spelling).take_until(llvm::isAlpha);
  auto unit = units.find(StringRef(spelling).drop_front(digits.size()).lower());
  double count = 0;
  if (unit == units.end() || digits.trim().getAsDouble(count) || count < 0 ||
      count * unit->second > 0x1p62)
    throw UsageError(
        text("--memory-budget: expected a size such as 512MB or 1.5GiB, got '{}'", spelling));
  return std::llround(count * unit->second);
}

std::vector<InputShapes> parseShapes(const std::vector<std::string> &arguments) {
  std::map<std::string, std::vector<std::vector<SizeRange>>> byInput;
  size_t count = 1;
  for (const std::string &argument : arguments) {
    auto [name, shape] = parseAssignment(argument, "--shape NAME=1x3x224x224");
    byInput[name].push_back(parseShape(shape));
    count = std::max(count, byInput[name].size());
  }
  std::vector<InputShapes> entries(count);
  for (const auto &[name, shapes] : byInput) {
    if (shapes.size() != 1 && shapes.size() != count)
      throw UsageError(
          text("--shape: give '{}' either one shape or {}, one for each entry point", name, count));
    for (size_t entry = 0; entry < count; ++entry)
      entries[entry][name] = shapes[entry % shapes.size()];
  }
  return entries;
}

} // namespace nncc
