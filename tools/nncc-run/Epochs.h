#pragma once

#include "tools/common/Report.h"
#include "tools/nncc-run/Checkpoint.h"
#include "tools/nncc-run/Options.h"
#include "tools/nncc-run/Trainer.h"

namespace nncc {

/// Trains on the data set of `options`, counting the epochs in `history`. Each epoch goes into
/// `report` and, unless that is to be JSON, is printed as it ends.
void trainOnData(const Options &options, Trainer &trainer, History &history, Json &report);

} // namespace nncc
