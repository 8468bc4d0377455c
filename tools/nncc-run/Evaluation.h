#pragma once

#include "tools/common/Report.h"
#include "tools/nncc-run/Options.h"
#include "tools/nncc-run/Session.h"

namespace nncc {

/// Runs `evaluate` on every sample of the data set of `options`. Saves the joined outputs, and adds
/// the accuracy to `report` if the data has class numbers as labels.
void evaluateOnData(const Options &options, Session &session, const TrainingEntries &entries,
                    Json &report);

} // namespace nncc
