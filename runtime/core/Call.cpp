#include "runtime/core/Call.h"

namespace nncc {

bool Call::hasNarrowFloats() const {
  auto isNarrow = [](const Layout &operand) { return isNarrowFloat(operand.type); };
  return std::ranges::any_of(inputs, isNarrow) || std::ranges::any_of(outputs, isNarrow);
}

Call Call::widened() const {
  Call wide = *this;
  for (std::vector<Layout> *operands : {&wide.inputs, &wide.outputs})
    for (Layout &operand : *operands)
      if (isNarrowFloat(operand.type))
        operand.type = ElementType::F32;
  return wide;
}

const Attribute &Call::attribute(std::string_view name) const {
  auto found = attributes.find(name);
  require(found != attributes.end(), "the attribute '{}' is missing", name);
  return found->second;
}

int64_t Call::integer(std::string_view name) const {
  require(integers(name).size() == 1, "'{}' must be one integer", name);
  return integers(name).front();
}

float Call::real(std::string_view name) const {
  require(attribute(name).floats.size() == 1, "'{}' must be one float", name);
  return attribute(name).floats.front();
}

const Shape &Call::sizes(std::string_view name, size_t count, int64_t minimum) const {
  constexpr int64_t maximum = 1 << 30;
  const Shape &values = integers(name);
  require(values.size() == count, "expected {} values in '{}', got {}", count, name, values.size());
  for (int64_t value : values)
    require(value >= minimum && value <= maximum, "'{}' must be from {} to {}, got {}", name,
            minimum, maximum, value);
  return values;
}

size_t Call::axis(std::string_view name) const {
  auto value = static_cast<size_t>(integer(name));
  require(value < inputs[0].rank(), "a tensor of rank {} has no axis {}", inputs[0].rank(),
          integer(name));
  return value;
}

const Shape &Call::axes(size_t rank) const {
  int64_t previous = -1;
  for (int64_t axis : integers("axes")) {
    require(axis > previous && static_cast<size_t>(axis) < rank,
            "axes must ascend and be below the rank, {}", rank);
    previous = axis;
  }
  return integers("axes");
}

} // namespace nncc
