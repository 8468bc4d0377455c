#pragma once

#include "runtime/core/Call.h"

namespace nncc {

/// Non-maximum suppression on batch x rows x columns. The rows that survive come first, by falling
/// score, and the rest are filled with -1. The steps that backends have in common are here.
class BoxNms {
public:
  struct Candidate {
    float score;
    int32_t row;
  };
  struct Box {
    float left, top, right, bottom, area;
    /// Boxes suppress only those of their own kind.
    float kind;
  };

  explicit BoxNms(const Call &call);

  int64_t scratchBytes() const { return input.shape[1] * sizeof(Candidate) + limit * sizeof(Box); }

  /// `admit(box, kept, room)` says whether `box` survives the `kept` boxes before it, and if so
  /// remembers it in `room`, which has space for `limit` boxes.
  template <typename Admit>
  void run(const Buffers &buffers, Admit &&admit) const {
    auto *candidates = static_cast<Candidate *>(buffers.scratch);
    for (int64_t item = 0; item < input.shape[0]; ++item) {
      const float *rows = buffers.input() + item * input.strides[0];
      float *results = buffers.output() + item * output.strides[0];
      int64_t kept = 0;
      for (Candidate candidate : rank(rows, candidates)) {
        const float *row = rows + candidate.row * input.strides[1];
        if (admit(boxOf(row), kept, static_cast<void *>(candidates + input.shape[1])))
          copyRow(row, results + kept++ * output.strides[1]);
      }
      for (; kept < input.shape[1]; ++kept)
        copyRow(nullptr, results + kept * output.strides[1]);
    }
  }

  const Layout input, output;
  const float overlapThreshold;
  /// How many of the best rows are considered.
  const int64_t limit;

private:
  std::span<Candidate> rank(const float *rows, Candidate *room) const;
  Box boxOf(const float *row) const;
  /// A null row stands for -1s.
  void copyRow(const float *row, float *result) const;

  float scoreThreshold;
  int64_t boxColumn, scoreColumn, classColumn, backgroundClass;
  bool isCentred, suppressesAcrossClasses;
};

} // namespace nncc
