// Kernels that work along some axes of a dense tensor. Where those axes are innermost, each row is
// one vector loop. Elsewhere a strip of columns advances down the axes together.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"

#include <array>

namespace nncc::cpu {
namespace {

constexpr int64_t stripWidth = 256;
/// One value for each column of a strip.
using Columns = std::array<float, stripWidth>;

/// `length` rows of `width` floats, `stride` apart.
struct Strip {
  const float *in;
  float *out;
  int64_t length, width, stride;

  void apply(Function function, float *result, const float *a, const float *b = nullptr) const {
    simd::apply(function, result, a, b, nullptr, width);
  }
  void scale(float *values, float factor) const {
    simd::blendRows(values, {&values, 1}, &factor, /*accumulate=*/false, width);
  }
  /// out = function(source, columns), row by row.
  void applyToRows(Function function, const float *source, const float *columns) const {
    for (int64_t row = 0; row < length; ++row)
      apply(function, out + row * stride, source + row * stride, columns);
  }
  /// Combines `count` rows by halves, which keeps a long sum's rounding error small. `prepare(row,
  /// room)` gives what to combine for a row, and may build that in `room`.
  template <typename Prepare>
  void combine(Function combiner, float *result, const float *rows, int64_t count,
               const Prepare &prepare) const {
    Columns room;
    if (constexpr int64_t longest = 256; count > longest) {
      combine(combiner, result, rows, count / 2, prepare);
      combine(combiner, room.data(), rows + count / 2 * stride, count - count / 2, prepare);
      return apply(combiner, result, result, room.data());
    }
    apply(Function::Identity, result, prepare(rows, room.data()));
    for (int64_t row = 1; row < count; ++row)
      apply(combiner, result, result, prepare(rows + row * stride, room.data()));
  }
  void combine(Function combiner, float *result, const float *rows) const {
    combine(combiner, result, rows, length, [](const float *row, float *) { return row; });
  }
};

/// Nothing unless the input and the output are dense in one order, with the axes adjacent.
std::optional<AxisSplit> splitOperands(const Call &call) {
  const Layout &input = call.inputs[0], &output = call.outputs[0];
  std::optional<AxisSplit> split = splitAround(input, call.axes());
  if (!output.isDense(input.order()))
    return std::nullopt;
  return split;
}

/// A row of up to this many would leave most of a vector idle.
constexpr int64_t shortRow = 6;

/// Turns `count` short rows into the columns of a strip, and back again.
template <typename OnStrip>
void applyAsColumns(float *out, const float *in, int64_t count, int64_t length, int64_t outLength,
                    const OnStrip &onStrip) {
  std::array<float, shortRow * stripWidth> before{}, after;
  for (int64_t place = 0; place < length; ++place)
    for (int64_t row = 0; row < count; ++row)
      before[place * stripWidth + row] = in[row * length + place];
  onStrip(Strip{before.data(), after.data(), length, count, stripWidth});
  for (int64_t place = 0; place < outLength; ++place)
    for (int64_t row = 0; row < count; ++row)
      out[row * outLength + place] = after[place * stripWidth + row];
}

/// `onRow(out, in)` or `onStrip(strip)` turns the input's `split.length` values into `outLength`.
template <typename OnRow, typename OnStrip>
Selection alongAxes(const char *name, AxisSplit split, int64_t outLength, OnRow onRow,
                    OnStrip onStrip) {
  if (split.inner == 1 && split.length <= shortRow)
    return implement(name, [=](const Buffers &buffers) {
      parallelFor(split.outer, split.length, [&](int64_t row, int64_t end) {
        for (; row < end; row += stripWidth)
          applyAsColumns(buffers.output() + row * outLength, buffers.input() + row * split.length,
                         std::min(stripWidth, end - row), split.length, outLength, onStrip);
      });
    });
  // Narrower strips give the workers something to share when there is one image.
  constexpr int64_t cacheLine = 16;
  int64_t half = ceilDiv(split.inner, 2 * cacheLine) * cacheLine;
  int64_t width = std::min(split.outer == 1 ? half : split.inner, stripWidth);
  return implement(name, [=](const Buffers &buffers) {
    auto [outer, length, inner] = split;
    int64_t strips = ceilDiv(inner, width);
    parallelFor(outer * strips, length * width, [&](int64_t item, int64_t end) {
      for (; item < end; ++item) {
        int64_t slab = item / strips, column = item % strips * width;
        const float *in = buffers.input() + slab * length * inner + column;
        float *out = buffers.output() + slab * outLength * inner + column;
        if (inner == 1)
          onRow(out, in);
        else
          onStrip(Strip{in, out, length, std::min(width, inner - column), inner});
      }
    });
  });
}

} // namespace

Selection selectReduce(const Call &call) {
  std::optional<AxisSplit> split = splitOperands(call);
  Function combiner = functionAt(call.integer("combiner"));
  if (!split)
    return nullptr;
  if (call.inputs[0].type != ElementType::F32 || combiner == Function::Mul)
    return selectPlainReduce(call, *split);
  int64_t length = split->length;
  float factor = call.has("average") ? 1.0f / length : 1;
  return alongAxes(
      "simd:reduce", *split, 1,
      [=](float *out, const float *in) { *out = simd::reduce(combiner, in, length) * factor; },
      [=](const Strip &strip) {
        strip.combine(combiner, strip.out, strip.in);
        strip.scale(strip.out, factor);
      });
}

Selection selectSoftmax(const Call &call) {
  using enum Function;
  std::optional<AxisSplit> split = splitOperands(call);
  if (!split)
    return nullptr;
  int64_t length = split->length;
  bool takeLog = call.has("log");
  return alongAxes(
      "simd:softmax", *split, length,
      [=](float *out, const float *in) { simd::softmax(out, in, takeLog, length); },
      [=](const Strip &strip) {
        Columns columns;
        strip.combine(Max, columns.data(), strip.in);
        strip.applyToRows(Sub, strip.in, columns.data());
        if (takeLog) {
          strip.combine(Add, columns.data(), strip.out, length, [&](const float *row, float *room) {
            strip.apply(Exp, room, row);
            return room;
          });
          strip.apply(Log, columns.data(), columns.data());
        } else {
          strip.applyToRows(Exp, strip.out, nullptr);
          strip.combine(Add, columns.data(), strip.out);
        }
        strip.applyToRows(takeLog ? Sub : Div, strip.out, columns.data());
      });
}

Selection selectNormalize(const Call &call) {
  using enum Function;
  std::optional<AxisSplit> split = splitOperands(call);
  if (!split)
    return nullptr;
  int64_t length = split->length;
  float epsilon = call.real("epsilon");
  const bool centres = !call.has("uncentred");
  return alongAxes(
      "simd:normalize", *split, length,
      [=](float *out, const float *in) { simd::normalize(out, in, centres, epsilon, length); },
      [=](const Strip &strip) {
        Columns columns{};
        if (centres)
          strip.combine(Add, columns.data(), strip.in);
        strip.scale(columns.data(), 1.0f / length);
        strip.applyToRows(Sub, strip.in, columns.data());
        strip.combine(Add, columns.data(), strip.out, length, [&](const float *row, float *room) {
          strip.apply(Mul, room, row, row);
          return room;
        });
        for (float &column : std::span(columns).first(strip.width))
          column = 1 / std::sqrt(column / length + epsilon);
        strip.applyToRows(Mul, strip.out, columns.data());
      });
}

} // namespace nncc::cpu
