#include "runtime/kernels/Attention.h"

#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

#include <cmath>

namespace nncc {

Attention::Attention(const Call &call) {
  const Shape &q = call.inputs[Queries].shape, &k = call.inputs[Keys].shape,
              &v = call.inputs[Values].shape;
  for (Input input : {Queries, Keys, Values})
    if (!isNarrowFloat(call.inputs[input].type))
      requireType(call.inputs[input], ElementType::F32, "tensor");
  if (q.size() < 2 || k.size() != q.size() || v.size() != q.size() || k.back() != q.back() ||
      !std::equal(q.begin(), q.end() - 2, k.begin()) ||
      !std::equal(k.begin(), k.end() - 1, v.begin()))
    fail("{} queries, {} keys and {} values do not suit each other", formatShape(q), formatShape(k),
         formatShape(v));
  batch.assign(q.begin(), q.end() - 2);
  queries = q[batch.size()];
  keys = k[batch.size()];
  depth = q.back();
  width = v.back();

  Shape scores = q;
  scores.back() = keys;
  elementCount(scores);
  for (const Layout &term : std::span(call.inputs).subspan(FirstTerm)) {
    if (broadcastShapes(scores, term.shape) != scores)
      fail("a {} term does not suit {} scores", formatShape(term.shape), formatShape(scores));
    terms.push_back(term.broadcastTo(scores));
  }
  program = Program::decode(call.attribute("program"), terms.size() + 1);
  for (const Program::Instruction &instruction : program.instructions)
    require(isDefinedOnFloats(instruction.function), "'{}' is not defined on floats",
            nameOf(instruction.function));
  const int64_t number = call.integer("guard");
  require(number >= None && number <= AnyNan, "there is no guard {}", number);
  guard = static_cast<Guard>(number);
}

float Attention::score(float product, const Buffers &buffers, Dims place) const {
  std::array<float, Program::maxValues> inputs{product};
  for (size_t i = 0; i < terms.size(); ++i)
    inputs[i + 1] =
        load<float>(terms[i].type, buffers.inputs[FirstTerm + i], terms[i].offsetOf(place));
  return program.evaluate<float>(inputs);
}

std::optional<float> Attention::factorFor(float total) const {
  const bool isGuarded = total == 0 ? guard != None : std::isnan(total) && guard == AnyNan;
  return isGuarded || keys == 0 ? std::nullopt : std::optional(1 / total);
}

static Contract checkAttention(const Call &call) {
  const Attention attention(call);
  Shape shape = call.inputs[Attention::Queries].shape;
  shape.back() = attention.width;
  const double scores =
      static_cast<double>(elementCount(attention.batch)) * attention.queries * attention.keys;
  return {.results = {{ElementType::F32, shape}},
          .work = Work::FloatProducts,
          .products = scores * (attention.depth + attention.width),
          .rearrangesInputs = true};
}

static void runAttention(const Call &call, const Buffers &buffers) {
  using enum Attention::Input;
  const Attention attention(call);
  const Layout &result = call.outputs[0];
  const size_t row = attention.batch.size(), column = row + 1;
  if (result.elements() == 0)
    return;
  forEachIndex(Dims(result.shape).first(column), [&](Dims query) {
    auto element = [&](Attention::Input input, int64_t token, int64_t feature) -> double {
      const Layout &matrices = call.inputs[input];
      return buffers.input(
          input)[matrices.offsetOf(query.first(row)) + token * matrices.strides[row] +
                 feature * matrices.strides[column]];
    };
    auto scoreOf = [&](int64_t key) {
      double product = 0;
      for (int64_t i = 0; i < attention.depth; ++i)
        product += element(Queries, query[row], i) * element(Keys, key, i);
      Index place(column + 1);
      for (size_t axis = 0; axis <= column; ++axis)
        place[axis] = axis == column ? key : query[axis];
      return attention.score(product, buffers, place);
    };
    float *out = buffers.output() + result.offsetOf(query);
    auto sum = [&](int64_t feature) -> float & { return out[feature * result.strides[column]]; };

    // The scores are computed twice, so that they need no scratch.
    float largest = std::numeric_limits<float>::lowest();
    for (int64_t key = 0; key < attention.keys; ++key)
      largest = std::max(largest, scoreOf(key));
    for (int64_t i = 0; i < attention.width; ++i)
      sum(i) = 0;
    double total = 0;
    for (int64_t key = 0; key < attention.keys; ++key) {
      const double weight = std::exp(static_cast<double>(scoreOf(key)) - largest);
      total += weight;
      for (int64_t i = 0; i < attention.width; ++i)
        sum(i) += weight * element(Values, key, i);
    }
    const std::optional<float> factor = attention.factorFor(total);
    for (int64_t i = 0; i < attention.width; ++i)
      sum(i) = factor ? sum(i) * *factor : 0;
  });
}

static Reaches reachAttention(const Call &call, size_t axis) {
  const size_t row = call.outputs[0].rank() - 2;
  if (axis > row)
    return std::nullopt;
  Reaches reaches = reachByBroadcasting(call, axis);
  if (reaches && axis == row)
    (*reaches)[Attention::Keys] = (*reaches)[Attention::Values] = {};
  return reaches;
}

constexpr Kernel kernels::attention = {
    .name = "attention",
    .minInputs = Attention::FirstTerm,
    .maxInputs = anyInputCount,
    .attributes = {"program", "guard"},
    .check = checkAttention,
    .reference = runAttention,
    .reach = reachAttention,
    .since = 2,
};

} // namespace nncc
