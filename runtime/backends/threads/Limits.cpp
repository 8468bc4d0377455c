#include "runtime/backends/threads/Limits.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <memory>
#include <ranges>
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

/// Empty if it cannot be read. C++'s streams would add a sixth to the size of the runtime.
static std::string readText(const std::string &path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE *)> file(std::fopen(path.c_str(), "re"),
                                                              std::fclose);
  std::string text;
  for (int letter = 0; file && (letter = std::fgetc(file.get())) != EOF;)
    text += static_cast<char>(letter);
  return text;
}

/// The positive number that is a file's first or second word, or else 0.
static long readNumber(const std::string &path, bool isSecond = false) {
  const std::string text = readText(path);
  const size_t start = isSecond ? std::min(text.find(' '), text.size()) : 0;
  return std::max(std::strtol(text.c_str() + start, nullptr, 10), 0L);
}

static std::optional<int> quotaOfGroup(const std::string &folder, bool isUnified) {
  long quota = readNumber(folder + (isUnified ? "/cpu.max" : "/cpu.cfs_quota_us"));
  long period = isUnified ? readNumber(folder + "/cpu.max", /*isSecond=*/true)
                          : readNumber(folder + "/cpu.cfs_period_us");
  if (quota == 0 || period == 0)
    return std::nullopt;
  return std::min<long>((quota - 1) / period + 1, maxThreads);
}

std::optional<int> cpuQuota(const std::string &root) {
  std::optional<int> least;
  const std::string memberships = readText(root + "/proc/self/cgroup");
  for (auto letters : std::views::split(memberships, '\n')) {
    // NUMBER:CONTROLLERS:GROUP
    const std::string line(letters.begin(), letters.end());
    const size_t first = line.find(':') + 1, second = line.find(':', first);
    if (second == std::string::npos)
      continue;
    std::string controllers = line.substr(first, second - first), group = line.substr(second + 1);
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
