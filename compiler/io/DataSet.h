#pragma once

#include "compiler/io/ArrayFile.h"
#include "compiler/io/Images.h"
#include "runtime/core/TensorInfo.h"

#include <functional>

namespace nncc::io {

/// One array for each input of an entry point.
using Batch = std::vector<Array>;

/// A .npy file or images with the samples of the input `name`, or with no name a .npz file with
/// arrays for several. An only array serves an only input unless it is given another name here.
struct DataFile {
  std::string name, path;
};
using DataFiles = std::vector<DataFile>;

bool hasArray(const DataFiles &files, const std::string &name);
/// Of the array for an input, or empty if there is none.
Shape shapeIn(const DataFiles &files, const InputForm &input, bool isOnlyInput,
              const ImageOptions &images);

/// Samples in files, read a batch at a time. Failures throw `Error`.
class DataSet {
public:
  /// Is given a batch and the share of it that is real, and says whether to go on.
  using Visitor = std::function<bool(const Batch &, double share)>;

  /// Throws unless the files have some samples for each of `inputs`, in its shape, and as many of
  /// each.
  DataSet(const DataFiles &files, const std::vector<TensorInfo> &inputs,
          const ImageOptions &images);

  /// Visits the batches, of which the last is filled up with repeats.
  void forEachBatch(const Visitor &visit) const;

  /// Draws the order of the samples from `seed` alone. Arrays that are compressed are first
  /// unpacked into temporary files.
  void shuffle(uint64_t seed);
  bool isCompressed() const;

  /// A sample is an item of the inputs' first axis. Where their sizes there differ, it is the least
  /// share that is some whole items of each.
  int64_t sampleCount = 0, samplesPerBatch = 0, batchCount = 0;

private:
  struct Source {
    TensorInfo input;
    std::string path;
    std::unique_ptr<Samples> array;
  };

  Array readBatch(const Source &source, int64_t first, int64_t count) const;

  std::vector<Source> sources;
  /// Whether an array is a stack of whole inputs, whose first axis need not be one of samples.
  bool keepsBatchesWhole = false;
  /// Empty for the files' own order.
  std::vector<int64_t> order;
};

} // namespace nncc::io
