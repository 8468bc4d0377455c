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

static Shape parseShape(const std::string &spelling) {
  llvm::SmallVector<StringRef> sizes;
  std::string plain = StringRef(spelling).trim("()[], ").lower();
  std::ranges::replace(plain, ',', 'x');
  if (plain != "scalar")
    StringRef(plain).split(sizes, 'x');
  Shape shape;
  for (StringRef size : sizes)
    if (size.trim().getAsInteger(10, shape.emplace_back()) || shape.back() <= 0)
      throw UsageError(
          text("--shape: expected positive sizes such as 1x3x224x224, got '{}'", spelling));
  return shape;
}

int64_t parseSize(const std::string &spelling) {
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

std::vector<std::map<std::string, Shape>> parseShapes(const std::vector<std::string> &arguments) {
  std::map<std::string, std::vector<Shape>> byInput;
  size_t count = 1;
  for (const std::string &argument : arguments) {
    auto [name, shape] = parseAssignment(argument, "--shape NAME=1x3x224x224");
    byInput[name].push_back(parseShape(shape));
    count = std::max(count, byInput[name].size());
  }
  std::vector<std::map<std::string, Shape>> entries(count);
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
