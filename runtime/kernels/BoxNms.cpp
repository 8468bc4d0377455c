#include "runtime/kernels/BoxNms.h"

#include "runtime/kernels/Kernel.h"

namespace nncc {

BoxNms::BoxNms(const Call &call)
    : input(call.inputs[0]), output(call.outputs[0]),
      overlapThreshold(call.real("overlap_threshold")), limit(call.sizes("limit", 1, 0)[0]),
      scoreThreshold(call.real("score_threshold")), boxColumn(call.sizes("box_column", 1, 0)[0]),
      scoreColumn(call.sizes("score_column", 1, 0)[0]),
      classColumn(call.sizes("class_column", 1, -1)[0]),
      backgroundClass(call.integer("background_class")), isCentred(call.has("centred")),
      suppressesAcrossClasses(call.has("across_classes")) {
  requireType(input, ElementType::F32, "tensor");
  require(input.rank() == 3 && limit <= input.shape[1] &&
              input.shape[1] <= std::numeric_limits<int32_t>::max(),
          "expected batches of at least {} rows", limit);
  require(std::max({boxColumn + 3, scoreColumn, classColumn}) < input.shape[2],
          "the box, the score and the class must lie within the {} columns", input.shape[2]);
}

std::span<BoxNms::Candidate> BoxNms::rank(const float *rows, Candidate *room) const {
  Candidate *end = room;
  for (int32_t row = 0; row < input.shape[1]; ++row) {
    auto at = [&](int64_t column) {
      return rows[row * input.strides[1] + column * input.strides[2]];
    };
    if (at(scoreColumn) > scoreThreshold && (classColumn < 0 || at(classColumn) != backgroundClass))
      *end++ = {at(scoreColumn), row};
  }
  std::span best(room, std::min(limit, end - room));
  std::partial_sort(room, room + best.size(), end, [](Candidate a, Candidate b) {
    return a.score != b.score ? a.score > b.score : a.row < b.row;
  });
  return best;
}

BoxNms::Box BoxNms::boxOf(const float *row) const {
  auto at = [&](int64_t column) { return row[column * input.strides[2]]; };
  float a = at(boxColumn), b = at(boxColumn + 1), c = at(boxColumn + 2), d = at(boxColumn + 3);
  float width = isCentred ? c : c - a, height = isCentred ? d : d - b;
  float area = width < 0 || height < 0 ? 0 : width * height;
  float kind = suppressesAcrossClasses || classColumn < 0 ? 0 : std::trunc(at(classColumn));
  return isCentred ? Box{a - c / 2, b - d / 2, a + c / 2, b + d / 2, area, kind}
                   : Box{a, b, c, d, area, kind};
}

void BoxNms::copyRow(const float *row, float *result) const {
  for (int64_t column = 0; column < input.shape[2]; ++column)
    result[column * output.strides[2]] = row ? row[column * input.strides[2]] : -1;
}

static Contract checkBoxNms(const Call &call) {
  return {{{ElementType::F32, call.inputs[0].shape}}, {}, BoxNms(call).scratchBytes()};
}

static float intersectionOverUnion(const BoxNms::Box &a, const BoxNms::Box &b) {
  float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  float shared = std::max(0.0f, width) * std::max(0.0f, height);
  return shared / (a.area + b.area - shared);
}

static void runBoxNms(const Call &call, const Buffers &buffers) {
  BoxNms nms(call);
  nms.run(buffers, [&](const BoxNms::Box &box, int64_t count, void *room) {
    auto *kept = static_cast<BoxNms::Box *>(room);
    kept[count] = box;
    return std::none_of(kept, kept + count, [&](const BoxNms::Box &other) {
      return other.kind == box.kind && intersectionOverUnion(other, box) > nms.overlapThreshold;
    });
  });
}

static Reaches reachBoxNms(const Call &call, size_t axis) {
  return axis == 0 ? reachByBroadcasting(call, axis) : std::nullopt;
}

constexpr Kernel kernels::boxNms = {
    .name = "box_nms",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"overlap_threshold", "score_threshold", "limit", "box_column", "score_column",
                   "class_column", "background_class", "centred", "across_classes"},
    .check = checkBoxNms,
    .reference = runBoxNms,
    .reach = reachBoxNms,
};

} // namespace nncc
