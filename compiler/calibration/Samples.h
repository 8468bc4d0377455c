#pragma once

#include "runtime/io/Array.h"
#include "runtime/loader/Plan.h"

#include <functional>

namespace nncc {

/// One array for each input of an entry point.
using Batch = std::vector<io::Array>;

/// Calibration data in a .npz or .npy file, read a batch at a time. Failures throw `Error`.
class Samples {
public:
  /// Throws unless the file has some samples for each of `inputs`, in its shape, and as many of
  /// each.
  Samples(std::string path, std::vector<TensorInfo> inputs);

  /// Visits the batches until `visit` returns false. The last is filled up with repeats, so each
  /// comes with the share of it that is real.
  void forEachBatch(const std::function<bool(const Batch &, double share)> &visit) const;

  int64_t sampleCount = 0, batchCount = 0;

private:
  /// How one input's array is cut into batches.
  struct Source {
    std::string member;
    int64_t elements;
  };

  std::string path;
  std::vector<TensorInfo> inputs;
  std::vector<Source> sources;
};

} // namespace nncc
