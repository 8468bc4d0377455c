#pragma once

#include "tools/common/Report.h"
#include "tools/nncc-run/Options.h"
#include "tools/nncc-run/Session.h"

#include <chrono>

namespace nncc {

class Stopwatch {
public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

int64_t peakResidentBytes();

/// Runs `entries` in turn, over and over, and adds the times to `report`.
void measure(const Options &options, Session &session, const std::vector<size_t> &entries,
             Json &report);

} // namespace nncc
