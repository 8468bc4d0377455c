#include "runtime/backends/threads/Limits.h"

#include <algorithm>
#include <cstdlib>
#include <dlfcn.h>
#include <fstream>
#include <thread>
#include <vector>

namespace nncc {

/// Under `OMP_PROC_BIND`, merely loading OpenMP pins a host's first thread to one of its places.
static void addPlacesOfOpenMp(cpu_set_t &cpus) {
  void *library = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    return;
  auto countPlaces = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  auto countCpus = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  auto listCpus = reinterpret_cast<void (*)(int, int *)>(dlsym(library, "omp_get_place_proc_ids"));
  for (int place = 0; countPlaces && place < countPlaces(); ++place) {
    std::vector<int> numbers(countCpus(place));
    listCpus(place, numbers.data());
    for (int number : numbers)
      CPU_SET(number, &cpus);
  }
  dlclose(library);
}

std::optional<cpu_set_t> allowedCpus() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
    return std::nullopt;
  addPlacesOfOpenMp(cpus);
  return cpus;
}

/// The positive number that is a file's word at `position`, or else 0.
static long readNumber(const std::string &path, int position = 0) {
  std::ifstream file(path);
  std::string word;
  for (int read = 0; read <= position; ++read)
    if (!(file >> word))
      return 0;
  return std::max(std::strtol(word.c_str(), nullptr, 10), 0L);
}

static std::optional<int> quotaOfGroup(const std::string &folder, bool isUnified) {
  long quota = readNumber(folder + (isUnified ? "/cpu.max" : "/cpu.cfs_quota_us"));
  long period =
      isUnified ? readNumber(folder + "/cpu.max", 1) : readNumber(folder + "/cpu.cfs_period_us");
  if (quota == 0 || period == 0)
    return std::nullopt;
  return std::min<long>((quota - 1) / period + 1, maxThreads);
}

std::optional<int> cpuQuota(const std::string &root) {
  std::optional<int> least;
  std::ifstream memberships(root + "/proc/self/cgroup");
  std::string number, controllers, group;
  while (getline(memberships, number, ':') && getline(memberships, controllers, ':') &&
         getline(memberships, group)) {
    bool isUnified = controllers.empty();
    if (!isUnified && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Every ancestor's quota holds too. A container may see its own group as the topmost.
    const std::string mount = root + (isUnified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (group += '/'; group.find('/') != std::string::npos;) {
      group.erase(group.rfind('/'));
      if (std::optional<int> quota = quotaOfGroup(mount + group, isUnified))
        least = std::min(least.value_or(*quota), *quota);
    }
  }
  return least;
}

int usableCpuCount() {
  std::optional<cpu_set_t> cpus = allowedCpus();
  int count = cpus ? CPU_COUNT(&*cpus) : static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(count, 1, cpuQuota().value_or(maxThreads));
}

int defaultThreadCount() {
  const char *setting = std::getenv("OMP_NUM_THREADS");
  long wanted = setting ? std::strtol(setting, nullptr, 10) : 0;
  return wanted > 0 ? static_cast<int>(std::min<long>(wanted, maxThreads)) : usableCpuCount();
}

} // namespace nncc
