// How many threads this process should run, and where.

#pragma once

#include <optional>
#include <sched.h>
#include <string>

namespace nncc {

inline constexpr int maxThreads = 1024;

/// The CPUs that workers may run on. Nothing if the machine has too many to describe.
std::optional<cpu_set_t> allowedCpus();

/// The whole CPUs that the process's control groups allow it, rounded up, if any sets a quota.
/// `root` stands before every path that it reads.
std::optional<int> cpuQuota(const std::string &root = "");

/// The allowed CPUs, or the quota if that is less.
int usableCpuCount();

/// `OMP_NUM_THREADS`, or else the usable CPUs.
int defaultThreadCount();

} // namespace nncc
