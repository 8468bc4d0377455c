#include "compiler/mxnet/Attributes.h"

#include "compiler/import/Choice.h"

namespace nncc::mxnet {

using llvm::StringRef;
static constexpr StoredType typesByFlag[] = {
    {StoredType::Float, 4},    {StoredType::Float, 8},    {StoredType::Float, 2},
    {StoredType::Unsigned, 1}, {StoredType::Signed, 4},   {StoredType::Signed, 1},
    {StoredType::Signed, 8},   {StoredType::Bool, 1},     {StoredType::Signed, 2},
    {StoredType::Unsigned, 2}, {StoredType::Unsigned, 4}, {StoredType::Unsigned, 8},
    {StoredType::BFloat, 2}};

StoredType storedTypeOf(int64_t flag) {
  require(flag >= 0 && flag < std::ssize(typesByFlag), "unknown element type {}", flag);
  return typesByFlag[flag];
}

[[noreturn]] static void reject(const std::string &name, StringRef value, StringRef expected) {
  fail("the attribute '{}' is '{}', but must be {}", name, value.str(), expected.str());
}

static int64_t parseInteger(const std::string &name, StringRef value) {
  int64_t result = 0;
  if (value.trim().rtrim('L').ltrim('+').getAsInteger(10, result))
    reject(name, value, "an integer");
  return result;
}

static double parseReal(const std::string &name, StringRef value) {
  double result = 0;
  if (value.trim().empty() || !llvm::to_float(value.trim(), result))
    reject(name, value, "a number");
  return result;
}

static llvm::SmallVector<StringRef> splitTuple(const std::string *value) {
  llvm::SmallVector<StringRef> items;
  if (value)
    llvm::SplitString(*value, items, "()[], \t");
  return items;
}

const std::string *Attributes::find(const std::string &name, bool isRequired) {
  seen.insert(name);
  auto found = table.find(name);
  bool isSet = found != table.end() && found->second != "None";
  require(isSet || !isRequired, "the attribute '{}' is missing", name);
  return isSet ? &found->second : nullptr;
}

bool Attributes::has(const std::string &name) { return find(name, false); }

std::string Attributes::string(const std::string &name, Fallback<std::string> fallback) {
  const std::string *value = find(name, !fallback);
  return value ? *value : *fallback;
}

std::string Attributes::choice(const std::string &name,
                               std::initializer_list<std::string_view> allowed) {
  return requireChoice(name, string(name, std::string(*allowed.begin())), allowed);
}

bool Attributes::boolean(const std::string &name, bool fallback) {
  std::string value = StringRef(string(name, fallback ? "1" : "0")).trim().lower();
  if (!llvm::is_contained({"true", "1", "false", "0"}, value))
    reject(name, table.at(name), "True or False");
  return value == "true" || value == "1";
}

int64_t Attributes::integer(const std::string &name, Fallback<int64_t> fallback) {
  const std::string *value = find(name, !fallback);
  return value ? parseInteger(name, *value) : *fallback;
}

double Attributes::real(const std::string &name, Fallback<double> fallback) {
  const std::string *value = find(name, !fallback);
  return value ? parseReal(name, *value) : *fallback;
}

Shape Attributes::integers(const std::string &name) {
  Shape values;
  for (StringRef item : splitTuple(find(name, false)))
    values.push_back(parseInteger(name, item));
  return values;
}

std::vector<double> Attributes::reals(const std::string &name) {
  std::vector<double> values;
  for (StringRef item : splitTuple(find(name, false)))
    values.push_back(parseReal(name, item));
  return values;
}

std::vector<std::optional<int64_t>> Attributes::optionalIntegers(const std::string &name) {
  std::vector<std::optional<int64_t>> values;
  for (StringRef item : splitTuple(find(name, false)))
    values.push_back(item == "None" ? std::nullopt : std::optional(parseInteger(name, item)));
  return values;
}

Shape Attributes::perAxis(const std::string &name, size_t count, int64_t fallback) {
  Shape values = integers(name);
  if (values.empty())
    values.assign(count, fallback);
  if (values.size() != count)
    reject(name, table.at(name), text("a tuple of {}", count));
  return values;
}

StoredType Attributes::storedType(const std::string &name) {
  std::string value = string(name);
  for (StoredType type : typesByFlag)
    if (type.name() == value)
      return type;
  reject(name, value, "a type such as float32");
}

ElementType Attributes::type(const std::string &name, Fallback<ElementType> fallback) {
  return has(name) || !fallback ? storedType(name).computedAs() : *fallback;
}

/// Hints to MXNet's own executor and optimizer, which any operator may carry.
static bool isHint(StringRef name) {
  return (name.starts_with("__") && name.ends_with("__")) || name.ends_with("lr_mult") ||
         name.ends_with("wd_mult") || name.starts_with("cudnn_") ||
         llvm::is_contained({"workspace", "ctx", "ctx_group", "force_mirroring", "mirror_stage",
                             "mkldnn_off", "profiler_scope"},
                            name);
}

void Attributes::requireAllRead() const {
  for (const auto &[name, value] : table)
    require(seen.contains(name) || isHint(name),
            "the attribute '{}' (here '{}') is not supported; export the model without it", name,
            value);
}

} // namespace nncc::mxnet
