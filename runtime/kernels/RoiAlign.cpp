#include "runtime/kernels/RoiAlign.h"

#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

RoiAlign::RoiAlign(const Call &call, Layout imageLayout)
    : images(std::move(imageLayout)), boxes(call.inputs[1]), imageNumbers(call.inputs[2]),
      bins(call.sizes("bins", 2, 1)), scale(call.real("scale")),
      samples(call.sizes("samples", 1, 0)[0]), isAligned(call.has("aligned")) {
  require(images.rank() == 4 && images.elements() > 0 && imageNumbers.rank() == 1,
          "expected a batch of 2-D images, and one image number for each box");
  require(samples <= maxSamples, "a bin has at most {} samples along each axis", maxSamples);
  requireType(images, ElementType::F32, "tensor");
  requireType(boxes, ElementType::F32, "box");
  requireType(imageNumbers, ElementType::I64, "image number");
  requireShape(boxes, Shape{imageNumbers.shape[0], 4}, "list of boxes");
}

void RoiAlign::checkImageNumbers(const Buffers &buffers) const {
  for (int64_t box = 0; box < boxes.shape[0]; ++box) {
    int64_t number = buffers.input<int64_t>(2)[box * imageNumbers.strides[0]];
    require(number < images.shape[0], "a box names image {} of {}", number, images.shape[0]);
  }
}

RoiAlign::Region RoiAlign::region(const Buffers &buffers, int64_t box) const {
  auto span = [&](int64_t coordinate, int64_t binCount) {
    auto corner = [&](int64_t index) {
      return buffers.input(1)[box * boxes.strides[0] + index * boxes.strides[1]] * scale -
             (isAligned ? 0.5f : 0);
    };
    float size = corner(coordinate + 2) - corner(coordinate);
    float binSize = (isAligned ? size : std::max(size, 1.0f)) / binCount;
    int64_t adaptive = std::clamp<int64_t>(convert<int64_t>(std::ceil(binSize)), 0, maxSamples);
    return Span{corner(coordinate), binSize, samples > 0 ? samples : adaptive};
  };
  int64_t number = buffers.input<int64_t>(2)[box * imageNumbers.strides[0]];
  return {span(1, bins[0]), span(0, bins[1]),
          number < 0 ? std::nullopt : std::optional(number * images.strides[0])};
}

std::optional<RoiAlign::Sample> RoiAlign::sampleAt(float y, float x) const {
  Sample sample{{}, {1, 1, 1, 1}};
  for (auto [axis, position] : {std::pair(2, y), std::pair(3, x)}) {
    int64_t size = images.shape[axis];
    if (std::isnan(position) || position < -1 || position > size)
      return std::nullopt;
    int64_t low = std::clamp<int64_t>(position, 0, size - 1);
    float beyond = low == size - 1 ? 0 : std::max(position - low, 0.0f);
    for (int corner = 0; corner < 4; ++corner) {
      bool isHigh = corner & (axis == 2 ? 2 : 1);
      sample.offsets[corner] += std::min(low + isHigh, size - 1) * images.strides[axis];
      sample.weights[corner] *= isHigh ? beyond : 1 - beyond;
    }
  }
  return sample;
}

static Contract checkRoiAlign(const Call &call) {
  return {{{ElementType::F32, RoiAlign(call).binsShape()}}};
}

static void runRoiAlign(const Call &call, const Buffers &buffers) {
  RoiAlign align(call);
  align.checkImageNumbers(buffers);
  bool takesLargest = call.has("largest");
  forEachIndex(call.outputs[0].shape, [&](const Index &index) {
    RoiAlign::Region region = align.region(buffers, index[0]);
    int64_t count = region.rows.samples * region.columns.samples, seen = 0;
    double sum = 0, largest = -INFINITY;
    align.forEachSample(region, index[2], index[3], [&](const RoiAlign::Sample &sample) {
      ++seen;
      for (int corner = 0; corner < 4; ++corner) {
        double term = sample.weights[corner] *
                      buffers.input()[*region.image + index[1] * align.images.strides[1] +
                                      sample.offsets[corner]];
        sum += term;
        // ONNX defines the maximum over the terms, not over the interpolated values.
        largest = std::max(largest, term);
      }
    });
    if (seen < std::max<int64_t>(count, 1))
      largest = std::max(largest, 0.0);
    buffers.output()[call.outputs[0].offsetOf(index)] =
        takesLargest ? largest : sum / std::max<int64_t>(count, 1);
  });
}

static Contract checkRoiAlignGradient(const Call &call) {
  const RoiAlign align(call, Layout::rowMajor(ElementType::F32, call.sizes("sizes", 4, 1)));
  requireType(call.inputs[0], ElementType::F32, "gradient");
  requireShape(call.inputs[0], align.binsShape(), "gradient");
  return {{{ElementType::F32, align.images.shape}}};
}

static void runRoiAlignGradient(const Call &call, const Buffers &buffers) {
  const Layout &given = call.inputs[0], &images = call.outputs[0];
  const RoiAlign align(call, images);
  align.checkImageNumbers(buffers);
  std::fill_n(buffers.output(), images.elements(), 0);
  forEachIndex(Shape{given.shape[0], 1, given.shape[2], given.shape[3]}, [&](const Index &bin) {
    const RoiAlign::Region region = align.region(buffers, bin[0]);
    const float *from = buffers.input() + given.offsetOf(bin);
    align.forEachSample(region, bin[2], bin[3], [&](const RoiAlign::Sample &sample) {
      for (int corner = 0; corner < 4; ++corner) {
        const float share = sample.weights[corner] / (region.rows.samples * region.columns.samples);
        float *to = buffers.output() + *region.image + sample.offsets[corner];
        for (int64_t channel = 0; channel < given.shape[1]; ++channel)
          to[channel * images.strides[1]] += share * from[channel * given.strides[1]];
      }
    });
  });
}

constexpr Kernel kernels::roiAlign = {
    .name = "roi_align",
    .minInputs = 3,
    .maxInputs = 3,
    .attributes = {"bins", "scale", "samples", "aligned", "largest"},
    .check = checkRoiAlign,
    .reference = runRoiAlign,
};
constexpr Kernel kernels::roiAlignGradient = {
    .name = "roi_align_gradient",
    .minInputs = 3,
    .maxInputs = 3,
    .attributes = {"bins", "scale", "samples", "aligned", "sizes"},
    .check = checkRoiAlignGradient,
    .reference = runRoiAlignGradient,
    .since = 2,
};

} // namespace nncc
