#pragma once

#include "runtime/core/Array.h"

#include <map>
#include <set>

namespace nncc::mxnet {

/// A node's attributes, which MXNet writes as Python's strings. Each getter throws if the value is
/// malformed, or is absent (or `None`) and has no fallback. Reads are noted, so that an attribute
/// that no converter understood is never passed over in silence.
class Attributes {
public:
  using Table = std::map<std::string, std::string>;
  template <typename T>
  using Fallback = std::optional<std::type_identity_t<T>>;

  explicit Attributes(const Table &table) : table(table) {}

  bool has(const std::string &name);
  /// Whether it is there but `None`, which for a few differs from the default.
  bool isNone(const std::string &name) { return !has(name) && table.contains(name); }
  std::string string(const std::string &name, Fallback<std::string> fallback = {});
  /// One of `allowed`, by default the first.
  std::string choice(const std::string &name, std::initializer_list<std::string_view> allowed);
  bool boolean(const std::string &name, bool fallback = false);
  int64_t integer(const std::string &name, Fallback<int64_t> fallback = {});
  double real(const std::string &name, Fallback<double> fallback = {});

  // Tuples are empty if absent.
  Shape integers(const std::string &name);
  std::vector<double> reals(const std::string &name);
  std::vector<std::optional<int64_t>> optionalIntegers(const std::string &name);
  /// A tuple with one entry for each of `count` axes.
  Shape perAxis(const std::string &name, size_t count, int64_t fallback);

  StoredType storedType(const std::string &name);
  /// A type's name, as the type that it is computed in.
  ElementType type(const std::string &name, Fallback<ElementType> fallback = {});

  /// For attributes that have no effect on inference.
  void ignore(std::initializer_list<const char *> names) {
    seen.insert(names.begin(), names.end());
  }
  /// Counts what was read through `other`, a view of the same attributes.
  void adoptReads(const Attributes &other) { seen.insert(other.seen.begin(), other.seen.end()); }
  /// Throws if an attribute that may affect results has not been read.
  void requireAllRead() const;

private:
  const std::string *find(const std::string &name, bool isRequired);

  const Table &table;
  std::set<std::string> seen;
};

/// The type that one of MXNet's numeric type flags stands for. Throws if there is none.
StoredType storedTypeOf(int64_t flag);

} // namespace nncc::mxnet
