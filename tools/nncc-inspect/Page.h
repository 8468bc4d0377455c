#pragma once

#include "runtime/loader/Plan.h"

namespace nncc {

/// One HTML page that shows where the plan's memory goes, and needs no other file.
std::string describeAsPage(const Plan &plan, const std::string &title);

} // namespace nncc
