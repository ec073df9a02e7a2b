// Which threads do a CPU device's work, where, and in what state.
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>

#include "drivers/cpu/core_set.h"
#include "hal/blocking_call.h"
#include "tests/hal/rig.h"

namespace plait::hal {
namespace {

using drivers::cpu::CoreSet;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

// Holds each thread that comes until `size` have, again and again. In a dispatch with a workgroup
// for each thread, it keeps any from stealing.
class Meeting {
 public:
  explicit Meeting(int size) : size_(size) {}

  void attend() {
    const int all = (arrivals_++ / size_ + 1) * size_;
    EXPECT_TRUE(eventually([&] { return arrivals_ >= all; }));
  }

 private:
  int size_;
  std::atomic<int> arrivals_ = 0;
};

// Runs `callback` once on each of the device's `threads`, this one standing in for the queue's.
void on_each_thread(Rig& rig, int threads, const Callback& callback, int64_t scratch_bytes = 0) {
  Meeting meeting(threads);
  const Callback attend = [&](int64_t workgroup, void* scratch) {
    meeting.attend();
    callback(workgroup, scratch);
  };
  BlockingCall call;
  rig.blocking_call = &call;
  call.wait(Points{rig.execute(*record({rig.dispatch(attend, threads, scratch_bytes)}))});
  rig.blocking_call = nullptr;
}

std::vector<int> own_cores() { return CoreSet::of_thread(0).cores(); }

std::vector<pid_t> all_threads() {
  std::vector<pid_t> threads;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
    threads.push_back(std::stoi(entry.path().filename()));
  }
  return threads;
}

TEST(CpuThreads, TwoOneThreadDevicesRunAtTheSameMoment) {
  auto devices = open_together({"cpu,threads=1", "cpu,threads=1,memory=private"});
  const Rig a(std::move(devices[0]));
  const Rig b(std::move(devices[1]));
  Meeting meeting(2);
  std::vector<pid_t> threads(2);
  const auto attend = [&](int device) {
    return Callback([&, device](int64_t, void*) {
      threads[device] = gettid();
      meeting.attend();
    });
  };
  const Callback on_a = attend(0);
  const Callback on_b = attend(1);
  await({a.execute(*record({a.dispatch(on_a, 1)})), b.execute(*record({b.dispatch(on_b, 1)}))});
  EXPECT_NE(threads[0], threads[1]);
}

TEST(CpuThreads, EveryThreadOfTwoDevicesRunsAtOnceEvenPastTheCoreCount) {
  auto devices = open_together({"cpu,threads=3", "cpu,threads=2"});
  const Rig a(std::move(devices[0]));
  const Rig b(std::move(devices[1]));
  Meeting meeting(5);
  const Callback attend = [&](int64_t, void*) { meeting.attend(); };
  await({a.execute(*record({a.dispatch(attend, 3)})), b.execute(*record({b.dispatch(attend, 2)}))});
}

TEST(CpuThreads, InlineDeviceWorksOnTheThreadThatMakesItReady) {
  const Rig rig("cpu,threads=0");
  std::vector<pid_t> threads;
  const Callback note = [&](int64_t, void*) { threads.push_back(gettid()); };
  const Timepoint start = fresh_point();
  rig.execute(*record({rig.dispatch(note, 2)}), {}, {}, {start});
  EXPECT_THAT(threads, ElementsAre());
  resolve({&start, 1});
  EXPECT_THAT(threads, ElementsAre(gettid(), gettid()));
}

TEST(CpuThreads, EachThreadKeepsItsRangeAndSingleWorkgroupsStayWithTheLeader) {
  constexpr int kThreads = 3;
  constexpr int kEach = 4;
  const Rig rig("cpu,threads=3");
  Meeting meeting(kThreads);
  std::vector<std::set<pid_t>> threads(kThreads * kEach);
  const Callback wide = [&](int64_t workgroup, void*) {
    threads[workgroup].insert(gettid());
    meeting.attend();
  };
  const Callback single = [&](int64_t, void*) { threads[0].insert(gettid()); };
  std::vector<Command> commands;
  for (int round = 0; round < 5; ++round) {
    commands.emplace_back(rig.dispatch(single, 1));
    commands.emplace_back(rig.dispatch(wide, kThreads * kEach));
  }
  await({rig.execute(*record(commands))});
  for (int workgroup = 0; workgroup < kThreads * kEach; ++workgroup) {
    EXPECT_EQ(threads[workgroup].size(), 1) << workgroup;
    EXPECT_EQ(threads[workgroup], threads[workgroup / kEach * kEach]) << workgroup;
  }
}

TEST(CpuThreads, OthersTakeOverTheRangeOfAThreadThatIsHeldUp) {
  const Rig rig("cpu,threads=2");
  std::atomic<int> done = 0;
  const Callback work = [&](int64_t workgroup, void*) {
    if (workgroup == 0) EXPECT_TRUE(eventually([&] { return done == 15; }));
    ++done;
  };
  await({rig.execute(*record({rig.dispatch(work, 16)}))});
}

TEST(CpuThreads, ScratchIsAlignedAndApart) {
  Rig rig("cpu,threads=3");
  std::vector<uintptr_t> addresses(3);
  const Callback note = [&](int64_t workgroup, void* scratch) {
    addresses[workgroup] = reinterpret_cast<uintptr_t>(scratch);
  };
  on_each_thread(rig, 3, note, 1000);
  std::ranges::sort(addresses);
  for (const uintptr_t address : addresses) EXPECT_EQ(address % kBufferAlignment, 0);
  EXPECT_GE(std::min(addresses[1] - addresses[0], addresses[2] - addresses[1]), 1000);
}

bool flushes_denormals() {
  const volatile float smallest = std::numeric_limits<float>::min();
  const volatile float half = smallest / 2;
  return half == 0;
}

TEST(CpuThreads, KernelsFlushDenormalsAndTheCallersModeComesBack) {
  for (const int threads : {0, 1, 2}) {
    Rig rig("cpu,threads=" + std::to_string(threads));
    std::fesetround(FE_UPWARD);
    on_each_thread(rig, std::max(threads, 1), [](int64_t, void*) {
      const volatile float tiny = 1e-20F;
      EXPECT_EQ(1 + tiny, 1);
      EXPECT_TRUE(flushes_denormals());
    });
    const volatile float tiny = 1e-20F;
    EXPECT_GT(1 + tiny, 1);
    EXPECT_FALSE(flushes_denormals());
    std::fesetround(FE_TONEAREST);
  }
}

TEST(CpuThreads, WorkStaysOnTheGivenCoresAndEveryThreadIsFreedAfterwards) {
  const std::vector<int> before = own_cores();
  {
    Rig rig("cpu,threads=2,cores=" + std::to_string(before.back()));
    const auto check = [&] { EXPECT_THAT(own_cores(), ElementsAre(before.back())); };
    await({rig.call(check)});
    on_each_thread(rig, 2, [&](int64_t, void*) { check(); });
    EXPECT_EQ(own_cores(), before);
  }
  for (const pid_t thread : all_threads()) EXPECT_EQ(CoreSet::of_thread(thread).cores(), before);
}

TEST(CpuThreads, DevicesGivenNoCoresGetDifferentOnes) {
  std::vector<int> seen;
  for (std::unique_ptr<Device>& device : open_together({"cpu", "cpu"})) {
    const Rig rig(std::move(device));
    await({rig.call([&] { std::ranges::copy(own_cores(), std::back_inserter(seen)); })});
  }
  if (own_cores().size() == 1) seen.pop_back();
  EXPECT_THAT(seen, testing::UnorderedElementsAreArray(own_cores()));
}

TEST(CpuThreads, NumaNodeGivesCoresAndMemory) {
  unsigned node = 0;
  ASSERT_EQ(getcpu(nullptr, &node), 0);
  Rig rig("cpu,threads=1,numa=" + std::to_string(node));
  on_each_thread(rig, 1, [&](int64_t, void*) {
    unsigned here = 0;
    getcpu(nullptr, &here);
    EXPECT_EQ(here, node);
  });
  EXPECT_THAT(rig.download(*rig.upload(Words(2000, 3))), Each(3));
}

TEST(CpuThreads, ClosingADeviceStopsADispatchThatWouldNeverEnd) {
  for (const char* spec : {"cpu,threads=1", "cpu,threads=2"}) {
    Rig rig(spec);
    std::atomic<bool> started = false;
    const Callback note = [&](int64_t, void*) { started = true; };
    const Timepoint done = rig.execute(*record({rig.dispatch(note, INT64_MAX)}));
    ASSERT_TRUE(eventually([&] { return started.load(); }));
    rig.device.reset();
    EXPECT_THAT(failure_of(done), HasSubstr("was closed"));
  }
}

// How often each other thread has been put on a core, or -1 for one that is on or wants one.
std::vector<int64_t> wakings() {
  std::vector<int64_t> counts;
  for (const pid_t thread : all_threads()) {
    std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
    bool is_asleep = false;
    for (std::string line; thread != gettid() && std::getline(status, line);) {
      is_asleep |= line.starts_with("State:\tS");
      if (!line.starts_with("voluntary_ctxt_switches:")) continue;
      counts.push_back(is_asleep ? std::stoll(line.substr(line.find('\t'))) : -1);
    }
  }
  return counts;
}

TEST(CpuThreads, IdleThreadsFallAsleepAndStaySo) {
  Rig rig("cpu,threads=2,queues=2,spin=200us");
  on_each_thread(rig, 2, [](int64_t, void*) {});
  await({rig.call([] {})});
  EXPECT_TRUE(eventually([] {
    const std::vector<int64_t> before = wakings();
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    return std::ranges::count(before, -1) == 0 && wakings() == before;
  }));
}

}  // namespace
}  // namespace plait::hal
