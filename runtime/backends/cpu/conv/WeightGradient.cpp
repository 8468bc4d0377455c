// The gradient of a convolution's weight, as a matrix with a row for each tap and channel and a
// column for each filter.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/backends/cpu/conv/Depthwise.h"
#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace {

using namespace conv;
using enum WeightGradient::Input;
using enum Sweep::AxisName;

void addTo(float *total, const float *part, int64_t count) {
  simd::apply(Function::Add, total, total, part, nullptr, count);
}

/// Teams share either the result or the pixels. If the pixels, all but the first sum theirs at the
/// start of their scratch, and those sums are added in a fixed order.
class GradientSum : public Implementation {
public:
  void run(const Buffers &buffers) const final {
    runTeams(teams, [&](int team) {
      float *scratch = teamScratch.of(team, buffers.scratch);
      runTeam(team, buffers.input(Image), buffers.input(Gradient),
              sharesPixels && team > 0 ? scratch : buffers.output(), scratch + workAt);
    });
    for (int team = 1; team < teams && sharesPixels; ++team)
      addTo(buffers.output(), teamScratch.of(team, buffers.scratch), weights);
  }

protected:
  GradientSum(const Call &call, const WeightGradient &layer)
      : sweep(Sweep::of(layer.window, call.inputs[Image], call.inputs[Gradient])),
        groups(layer.groups), weights(call.outputs[0].elements()),
        teams(teamsFor(inferResults(call).products, weights)) {}

  /// Gives each team `floats` of scratch to work in.
  void reserve(int64_t floats) {
    workAt = sharesPixels && teams > 1 ? TeamScratch(weights).bytes / sizeof(float) : 0;
    teamScratch = TeamScratch(workAt + floats);
    scratchBytes = teams * teamScratch.bytes;
  }

  virtual void runTeam(int team, const float *image, const float *gradient, float *sums,
                       float *scratch) const = 0;

  Sweep sweep;
  int64_t groups, weights;
  int teams;
  bool sharesPixels = true;

private:
  int64_t workAt = 0;
  TeamScratch teamScratch;
};

/// For each block of pixels, it packs their gradients and multiplies them by one strip after
/// another of what their windows read. Summing by blocks also keeps the rounding error small.
class DirectGradient final : public GradientSum {
public:
  DirectGradient(const Call &call, const WeightGradient &layer)
      : GradientSum(call, layer), filters(layer.weightShape[0] / groups),
        channels(layer.weightShape[1]), channelStep(call.inputs[Image].strides[1]),
        blockWidth(blockWidthFor(filters)), blockPixels(std::min(mostPixels, sweep.pixels())),
        panelFilters(std::min(ceilDiv(filters, blockWidth), mostFilters / blockWidth) *
                     blockWidth) {
    name = "simd:conv_weight_gradient";
    constexpr int64_t smallWeight = 1 << 17;
    sharesPixels = weights <= smallWeight && sweep.pixels() > sweep.taps() * channels;
    reserve(blockPixels * (stripRows + panelFilters));
  }

private:
  /// A strip stays in the first-level cache, and holds whole tiles and whole vectors.
  static constexpr int64_t mostPixels = 128, stripRows = 48, mostFilters = 512;

  /// Memory that the next block will read, which the tiles fetch in turn.
  class Lookahead {
  public:
    void add(const float *first, int64_t count) { stretches[left++] = std::span(first, count); }
    std::span<const std::byte> take(size_t count) {
      if (left == 0)
        return {};
      std::span<const float> &rest = stretches[left - 1];
      const std::span taken = rest.first(std::min(count, rest.size()));
      rest = rest.subspan(taken.size());
      if (rest.empty())
        --left;
      return std::as_bytes(taken);
    }

  private:
    std::array<std::span<const float>, 2> stretches;
    size_t left = 0;
  };

  void runTeam(int team, const float *image, const float *gradient, float *sums,
               float *scratch) const override {
    int64_t rows = sweep.taps() * channels;
    Range pixels{0, sweep.pixels()}, allRows{0, groups * rows};
    Range &shared = sharesPixels ? pixels : allRows;
    shared = shared.share(team, teams);
    if (pixels.size() == 0)
      return simd::fill(sums, 0, weights);
    float *strip = scratch, *panel = scratch + blockPixels * stripRows;

    forEachPart(pixels, blockPixels, [&](Range block) {
      Lookahead lookahead = lookPast(block, image, gradient);
      const Finish finish = Finish::ofSums(sums, block.begin == pixels.begin ? nullptr : sums);
      for (int64_t group = allRows.begin / rows; group * rows < allRows.end; ++group) {
        Range ownRows{std::max<int64_t>(allRows.begin - group * rows, 0),
                      std::min(allRows.end - group * rows, rows)};
        forEachPart({group * filters, (group + 1) * filters}, panelFilters, [&](Range some) {
          packGradients(gradient, block, some, panel);
          forEachPart(ownRows, stripRows, [&](Range someRows) {
            packWindows(image + group * channels * channelStep, block, someRows, strip);
            multiplyStrip(strip, someRows, panel, some, block.size(), finish, lookahead);
          });
        });
      }
    });
  }

  Lookahead lookPast(Range block, const float *image, const float *gradient) const {
    Lookahead lookahead;
    if (block.end + blockPixels >= sweep.pixels())
      return lookahead;
    // What a window's last tap reads is what no earlier window has.
    auto frontOf = [&](int64_t pixel) {
      Sweep::Position position = sweep.positionOf(pixel);
      int64_t offset = 0;
      for (size_t i = 0; i < position.size(); ++i) {
        const Axis &axis = sweep.axes[i];
        offset += std::clamp<int64_t>(axis.source(position[i], axis.taps - 1), 0, axis.inputs - 1) *
                  axis.inputStep;
      }
      return offset;
    };
    if (int64_t front = frontOf(block.end), end = frontOf(block.end + blockPixels); front < end)
      lookahead.add(image + front, end - front);
    lookahead.add(gradient + block.end * groups * filters, blockPixels * groups * filters);
    return lookahead;
  }

  /// Writes blocks of filters x pixels x the filters of a block.
  void packGradients(const float *gradient, Range block, Range someFilters, float *panel) const {
    constexpr int64_t onlyTap[] = {0};
    int64_t pixelStep = groups * filters;
    forEachPart(someFilters, blockWidth, [&](Range some) {
      packFilters({gradient + block.begin * pixelStep + some.begin, some.size(), 1, block.size(),
                   pixelStep, onlyTap},
                  panel + (some.begin - someFilters.begin) * block.size(), blockWidth);
    });
  }

  /// Writes pixels x `stripRows`: what each pixel's window holds for some of the result's rows.
  void packWindows(const float *image, Range block, Range someRows, float *strip) const {
    const auto &[batch, depth, height, width] = sweep.axes;
    const Sweep::Position start = sweep.positionOf(block.begin);
    for (int64_t row = someRows.begin, count = 0; row < someRows.end; row += count) {
      int64_t tap = row / channels, channel = row % channels;
      int64_t x = tap % width.taps, y = tap / width.taps % height.taps,
              z = tap / width.taps / height.taps;
      count = std::min(channels - channel, someRows.end - row);
      Range inside = width.outputsReading(x);
      float *to = strip + row - someRows.begin;
      auto write = [&](const float *from, int64_t pixels) {
        if (pixels > 0)
          copyRows({from, width.stride * width.inputStep}, channelStep, {to, stripRows}, pixels,
                   count);
        to += pixels * stripRows;
      };
      Sweep::Position at = start;
      for (int64_t left = block.size(); left > 0; at[Width] = 0, sweep.advance(at, Height)) {
        Range run{at[Width], std::min(at[Width] + left, width.outputs)};
        left -= run.size();
        int64_t plane = depth.source(at[Depth], z), line = height.source(at[Height], y);
        Range read{std::max(run.begin, inside.begin), std::min(run.end, inside.end)};
        if (!depth.holds(plane) || !height.holds(line) || read.size() <= 0) {
          write(nullptr, run.size());
          continue;
        }
        write(nullptr, read.begin - run.begin);
        write(image + at[Batch] * batch.inputStep + plane * depth.inputStep +
                  line * height.inputStep + width.source(read.begin, x) * width.inputStep +
                  channel * channelStep,
              read.size());
        write(nullptr, run.end - read.end);
      }
    }
  }

  void multiplyStrip(const float *strip, Range someRows, const float *panel, Range someFilters,
                     int64_t pixels, const Finish &finish, Lookahead &lookahead) const {
    std::array<Product::Row, stripRows> rows;
    for (int64_t r = 0; r < someRows.size(); ++r)
      rows[r] = {r * Product::wordBytes, (someRows.begin + r) * groups * filters};
    forEachPart(someFilters, blockWidth, [&](Range some) {
      const float *block = panel + (some.begin - someFilters.begin) * pixels;
      multiplyFloats({.input = reinterpret_cast<const std::byte *>(strip),
                      .rows = std::span(rows).first(someRows.size()),
                      .depth = pixels,
                      .depthStep = stripRows * Product::wordBytes,
                      .weights = reinterpret_cast<const std::byte *>(block),
                      .blockWidth = blockWidth,
                      .filters = some,
                      .upcoming = lookahead.take(pixels * someRows.size()),
                      .finish = finish});
    });
  }

  /// Those of one group.
  int64_t filters, channels;
  int64_t channelStep;
  int64_t blockWidth, blockPixels, panelFilters;
};

class DepthwiseGradient final : public GradientSum {
public:
  DepthwiseGradient(const Call &call, const WeightGradient &layer) : GradientSum(call, layer) {
    name = "simd:depthwise_weight_gradient";
    reserve(weights);
  }

private:
  void runTeam(int team, const float *image, const float *gradient, float *sums,
               float *scratch) const override {
    // Summing by blocks keeps the rounding error small.
    constexpr int64_t blockPixels = 2048;
    simd::fill(sums, 0, weights);
    forEachPart(Range{0, sweep.rows()}.share(team, teams),
                ceilDiv(blockPixels, sweep.axes[Width].outputs), [&](Range rows) {
                  simd::fill(scratch, 0, weights);
                  addDepthwiseGradient(sweep, rows, groups, image, gradient, {scratch, groups});
                  addTo(sums, scratch, weights);
                });
  }
};

} // namespace

Selection selectWeightGradient(const Call &call) {
  WeightGradient layer(call);
  const Layout &image = call.inputs[Image], &gradient = call.inputs[Gradient];
  if (!gradient.isChannelsLast() || !call.outputs[0].isDense(weightGradientOrder(image.rank())))
    return nullptr;
  if (isDepthwise(layer.groups, image, gradient))
    return std::make_unique<DepthwiseGradient>(call, layer);
  return std::make_unique<DirectGradient>(call, layer);
}

} // namespace nncc::cpu
