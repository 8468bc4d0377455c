#pragma once

#include "compiler/calibration/Runner.h"
#include "dialects/nn/Quantization.h"

/// What int8 cost, as lines for the user. An error is the root mean square of the difference from
/// the float model's output, relative to that of the output.
namespace nncc {

struct QuantizedLayer {
  /// Of its step in the float model.
  std::string name;
  nn::Grid input;
  /// What its input's channels are multiplied by before that, if anything.
  std::vector<float> factors;
};

std::string describeOutputErrors(Runner &floatModel, Runner &int8Model, const io::DataSet &samples);

/// Finds each layer's share by running the float model on the first batch with only that layer's
/// input and weight rounded.
std::string describeWorstLayers(Runner &floatModel, const io::DataSet &samples,
                                ArrayRef<QuantizedLayer> layers, int weightLimit);

} // namespace nncc
