// Reading a machine, and dividing it among devices.
#include "drivers/cpu/topology.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "drivers/cpu/shares.h"
#include "tests/base/rejects.h"
#include "tests/base/scratch_folder.h"

namespace plait::drivers::cpu {
namespace {

using testing::ElementsAre;
using testing::Pair;

Topology read_files(const std::map<std::string, std::string>& files, std::vector<int> cores = {0}) {
  const ScratchFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
    root.write(name, text + "\n");
  }
  return Topology::read(root.path(""), std::move(cores));
}

TEST(Topology, HasDefaultsWhereNothingCanBeRead) {
  const Topology topology = read_files({}, {2, 3});
  EXPECT_EQ(topology.model, "CPU");
  EXPECT_THAT(topology.nodes, ElementsAre(Pair(0, ElementsAre(2, 3))));
  EXPECT_EQ(topology.quota, std::nullopt);
}

TEST(Topology, KeepsNodesAndSiblingsTogether) {
  std::map<std::string, std::string> files = {
      {"proc/cpuinfo", "processor\t: 0\nmodel name\t: Acme 9"},
      {"sys/devices/system/node/online", "0-2"},
      {"sys/devices/system/node/node0/cpulist", "0-1,4-5"},
      {"sys/devices/system/node/node1/cpulist", "2-3,6-7"},
      {"sys/devices/system/node/node2/cpulist", ""}};
  for (int core = 0; core < 8; ++core) {
    files[fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core)] =
        fmt::format("{},{}", core % 4, core % 4 + 4);
  }
  const Topology topology = read_files(files, {0, 1, 2, 3, 4, 5, 6});
  EXPECT_EQ(topology.model, "Acme 9");
  EXPECT_THAT(topology.cores, ElementsAre(0, 4, 1, 5, 2, 6, 3));
  EXPECT_THAT(topology.nodes, ElementsAre(Pair(0, ElementsAre(0, 4, 1, 5)),
                                          Pair(1, ElementsAre(2, 6, 3)), Pair(2, ElementsAre())));
}

TEST(Topology, TakesTheTightestQuotaOfAGroupAndItsAncestors) {
  EXPECT_EQ(read_files({{"proc/self/cgroup", "0::/a/b:c/d"},
                        {"sys/fs/cgroup/a/cpu.max", "800000 100000"},
                        {"sys/fs/cgroup/a/b:c/cpu.max", "250000 100000"},
                        {"sys/fs/cgroup/a/b:c/d/cpu.max", "max 100000"}})
                .quota,
            3);
}

TEST(Topology, FindsTheQuotaOfAVersion1Container) {
  std::map<std::string, std::string> files = {
      {"proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/1f"},
      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000"},
      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}};
  EXPECT_EQ(read_files(files).quota, 1);
  files["sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us"] = "-1";
  EXPECT_EQ(read_files(files).quota, std::nullopt);
}

// On eight cores in two nodes, with a third node that has none. Each share reads "THREADS on
// CORES", then its pinning, and then "sleeps" if it does not spin.
std::vector<std::string> shares(const std::vector<std::string>& texts,
                                std::optional<int> quota = {}) {
  const Topology topology = {.cores = {0, 1, 2, 3, 4, 5, 6, 7},
                             .nodes = {{0, {0, 1, 2, 3}}, {1, {4, 5, 6, 7}}, {2, {}}},
                             .quota = quota};
  std::vector<DeviceSpec> specs;
  for (const std::string& text : texts) specs.push_back(DeviceSpec::parse(text));
  std::vector<std::string> result;
  for (const Share& share : share_out(topology, specs)) {
    const char* const pinnings[] = {"", " loose", " strict"};
    result.push_back(fmt::format("{} on {}{}{}", share.threads, format_cores(share.cores),
                                 pinnings[static_cast<int>(share.pinning)],
                                 share.spin.count() == 0 ? " sleeps" : ""));
  }
  return result;
}

TEST(Shares, LoneDeviceHasEveryCoreUnpinned) {
  EXPECT_THAT(shares({"cpu"}), ElementsAre("8 on 0-7"));
  EXPECT_THAT(shares({"cpu,threads=1"}), ElementsAre("1 on 0-7"));
  EXPECT_THAT(shares({"cpu,threads=0", "cpu"}), ElementsAre("0 on  sleeps", "8 on 0-7"));
}

TEST(Shares, DevicesDivideWhatOthersLeave) {
  EXPECT_THAT(shares({"cpu", "cpu", "cpu"}),
              ElementsAre("3 on 0-2 loose", "3 on 3-5 loose", "2 on 6-7 loose"));
  EXPECT_THAT(shares({"cpu", "cpu,cores=1-2", "cpu,threads=2"}),
              ElementsAre("4 on 0,3-5 loose", "2 on 1-2 strict", "2 on 6-7 loose"));
  EXPECT_THAT(shares({"cpu,numa=1", "cpu", "cpu,numa=1"}),
              ElementsAre("2 on 4-5 strict", "4 on 0-3 loose", "2 on 6-7 strict"));
}

TEST(Shares, QuotaCutsOnlyTheThreadsThatNobodyAskedFor) {
  EXPECT_THAT(shares({"cpu", "cpu"}, 3), ElementsAre("2 on 0-3 loose", "1 on 4-7 loose"));
  EXPECT_THAT(shares({"cpu,threads=4", "cpu"}, 2),
              ElementsAre("4 on 0-3 loose sleeps", "1 on 4-7 loose sleeps"));
}

TEST(Shares, CrowdedCoresDoNotSpinUnlessToldTo) {
  EXPECT_THAT(shares({"cpu,threads=9"}), ElementsAre("9 on 0-7 sleeps"));
  EXPECT_THAT(shares({"cpu,threads=9,spin=1us"}), ElementsAre("9 on 0-7"));
  EXPECT_THAT(shares({"cpu,cores=0-1", "cpu,cores=1", "cpu,cores=2"}),
              ElementsAre("2 on 0-1 strict sleeps", "1 on 1 strict sleeps", "1 on 2 strict"));
  EXPECT_THAT(shares({"cpu,cores=0-7", "cpu"}), ElementsAre("8 on 0-7 sleeps", "8 on 0-7 sleeps"));
  EXPECT_THAT(shares(std::vector<std::string>(16, "cpu")),
              testing::Each(testing::MatchesRegex("1 on . loose sleeps")));
}

TEST(Shares, RefuseWhatTheProcessDoesNotHave) {
  EXPECT_REJECTS(shares({"cpu,cores=6-9"}),
                 "device \"cpu,cores=6-9\": this process may not use core 8; it has 0-7");
  EXPECT_REJECTS(shares({"cpu,numa=3"}), "there is no NUMA node 3; this machine has 0-2");
  EXPECT_REJECTS(shares({"cpu,numa=2"}), "no core on NUMA node 2");
}

}  // namespace
}  // namespace plait::drivers::cpu
