#include "runtime/backends/Workers.h"
#include "runtime/backends/threads/Limits.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <map>

namespace nncc {
namespace {

using Files = std::map<std::string, std::string>;

std::optional<int> quotaGiven(const Files &files) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(getpid());
  for (const auto &[name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents << "\n";
  }
  std::optional<int> quota = cpuQuota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsTheLeastOnTheWayToTheRootRoundedUp) {
  Files files = {{"proc/self/cgroup", "0::/pod/app"},
                 {"sys/fs/cgroup/pod/app/cpu.max", "max 100000"}};
  EXPECT_EQ(quotaGiven(files), std::nullopt);
  files["sys/fs/cgroup/pod/cpu.max"] = "250000 100000";
  EXPECT_EQ(quotaGiven(files), 3);
  files["sys/fs/cgroup/pod/app/cpu.max"] = "5000 100000";
  EXPECT_EQ(quotaGiven(files), 1);
}

TEST(CpuQuota, IsFoundWhereAContainerMountsItsOwnGroupOfVersion1) {
  Files files = {{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc"},
                 {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000"},
                 {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}};
  EXPECT_EQ(quotaGiven(files), 4);
  files["sys/fs/cgroup/cpu/cpu.cfs_quota_us"] = "-1";
  EXPECT_EQ(quotaGiven(files), std::nullopt);
  EXPECT_EQ(quotaGiven({}), std::nullopt);
}

TEST(Crew, RunsEachTaskOnceForCallersThatShareThePool) {
  auto count = [](int threads) {
    const Crew crew(threads);
    const Crew::Shift shift(crew);
    std::vector<int> runs(70);
    for (int job = 0; job < 500; ++job)
      runTeams(runs.size(), [&](int team) { ++runs[team]; });
    return runs;
  };
  std::vector<std::future<std::vector<int>>> callers;
  for (int threads : {1, 2, 5, 5})
    callers.push_back(std::async(std::launch::async, count, threads));
  for (auto &caller : callers)
    EXPECT_EQ(caller.get(), std::vector(70, 500));
}

TEST(Crew, PassesOnAnExceptionAndWorksAfterwards) {
  const Crew crew(3);
  const Crew::Shift shift(crew);
  EXPECT_THROW(runTeams(8, [](int team) { std::vector<int>(7).at(team) = 1; }), std::out_of_range);
  std::atomic<int> sum = 0;
  runTeams(8, [&](int team) { sum += team; });
  EXPECT_EQ(sum, 28);
}

} // namespace
} // namespace nncc
