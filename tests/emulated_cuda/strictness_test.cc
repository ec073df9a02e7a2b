// The emulator must refuse what a card would, or its passing a driver would mean little.
#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "drivers/cuda/card.h"
#include "tests/base/rejects.h"
#include "tests/emulated_cuda/emulator.h"

namespace plait::emulated_cuda {
namespace {

using drivers::cuda::Api;
using drivers::cuda::Card;
using drivers::cuda::CardProperties;
using drivers::cuda::ContextScope;
using drivers::cuda::Owned;

constexpr char kStoreKernel[] = R"(
.version 6.3
.target sm_75
.address_size 64
.visible .entry store(.param .u64 address, .param .u32 value) .maxntid 256, 1, 1 {
  .reg .b32 %r;
  .reg .b64 %rd;
  ld.param.u64 %rd, [address];
  ld.param.u32 %r, [value];
  st.global.u32 [%rd], %r;
  ret;
})";

using DeviceMemory = Owned<CUdeviceptr, &Api::free>;
using LoadedPtx = Owned<CUmodule, &Api::module_unload>;

// One card's context, current, with a stream, a kernel, and 64 bytes on each side.
struct Bench {
  explicit Bench(int index = 0) : card(make_ref<Card>(cuda, CardProperties(*cuda, index))) {
    cuda->module_function(&function, module.get(), "store");
  }

  LoadedPtx load(const std::string& text) const {
    return {*card, cuda->module_load, text.c_str(), 0, nullptr, nullptr};
  }
  void store(CUdeviceptr address, uint32_t value, CUstream on = nullptr, ptx::Dim3 grid = {},
             ptx::Dim3 block = {}, unsigned shared_bytes = 0) const {
    void* parameters[] = {&address, &value};
    cuda->launch(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes,
                 on != nullptr ? on : stream.get(), parameters, nullptr);
  }
  CUgraphNode add_store(CUgraph graph, uint32_t value, CUgraphNode after = nullptr) const {
    CUdeviceptr address = memory.get();
    void* parameters[] = {&address, &value};
    const CUDA_KERNEL_NODE_PARAMS description = {function, 1, 1, 1, 1, 1, 1, 0, parameters};
    CUgraphNode node = nullptr;
    cuda->graph_add_kernel(&node, graph, &after, after != nullptr, &description);
    return node;
  }
  void finish() const { cuda->stream_synchronize(stream.get()); }
  template <typename T = uint32_t>
  T read() const {
    cuda->download(pinned.get(), memory.get(), sizeof(T), stream.get());
    finish();
    return *static_cast<const T*>(pinned.get());
  }

  const Ref<Api> cuda = make_ref<Api>();
  const Ref<Card> card;
  const ContextScope scope{*card};
  const drivers::cuda::Stream stream = make_stream(*card);
  const drivers::cuda::Stream other_stream = make_stream(*card);
  const drivers::cuda::Event event = make_event(*card);
  const drivers::cuda::PinnedMemory pinned = allocate_pinned(*card, 64);
  const DeviceMemory memory{*card, cuda->allocate, 64};
  LoadedPtx module = load(kStoreKernel);
  CUfunction function = nullptr;
};

class Strictness : public testing::Test {
 protected:
  void SetUp() override {
    if (!emulator) GTEST_SKIP() << "libcuda is not the emulated one";
  }

  // What `race` gives under each of many seeds.
  template <typename Race>
  std::set<uint32_t> outcomes(Race race) {
    std::set<uint32_t> seen;
    for (int seed = 0; seed < 40; ++seed) {
      emulator.set("seed", seed);
      const uint32_t outcome = race(Bench());
      emulator.set("seed", seed);
      EXPECT_EQ(race(Bench()), outcome) << "seed " << seed << " does not repeat";
      seen.insert(outcome);
    }
    return seen;
  }

  Emulator emulator;
};
using StrictnessDeathTest = Strictness;

TEST_F(Strictness, WorkIsNotDoneUntilItIsAwaited) {
  const Bench bench;
  auto* word = static_cast<uint32_t*>(bench.pinned.get());
  *word = 0;
  bench.store(reinterpret_cast<uintptr_t>(word), 1);
  bench.cuda->event_record(bench.event.get(), bench.stream.get());
  EXPECT_EQ(*word, 0);
  EXPECT_EQ(bench.cuda->event_query.unchecked(bench.event.get()), CUDA_ERROR_NOT_READY);
  while (bench.cuda->event_query.unchecked(bench.event.get()) == CUDA_ERROR_NOT_READY) continue;
  EXPECT_EQ(*word, 1);
}

TEST_F(Strictness, OnlyARecordedEventOrdersTwoStreams) {
  enum Order { kNone, kWaitBeforeRecord, kRecordBeforeWait };
  for (const Order order : {kNone, kWaitBeforeRecord, kRecordBeforeWait}) {
    const auto seen = outcomes([&](const Bench& bench) {
      const auto wait = [&] { bench.cuda->stream_wait(bench.stream.get(), bench.event.get(), 0); };
      bench.store(bench.memory.get(), 1, bench.other_stream.get());
      if (order == kWaitBeforeRecord) wait();
      bench.cuda->event_record(bench.event.get(), bench.other_stream.get());
      if (order == kRecordBeforeWait) wait();
      bench.store(bench.memory.get(), 2);
      bench.cuda->stream_synchronize(bench.other_stream.get());
      return bench.read();
    });
    EXPECT_EQ(seen, order == kRecordBeforeWait ? std::set{2u} : std::set({1u, 2u})) << order;
  }
}

TEST_F(Strictness, OnlyDependenciesOrderTheNodesOfAGraph) {
  for (const bool chained : {false, true}) {
    const auto seen = outcomes([&](const Bench& bench) {
      const Owned<CUgraph, &Api::graph_destroy> graph(*bench.card, bench.cuda->graph_create, 0);
      CUgraphNode first = bench.add_store(graph.get(), 1);
      bench.add_store(graph.get(), 2, chained ? first : nullptr);
      const Owned<CUgraphExec, &Api::graph_exec_destroy> instance(
          *bench.card, bench.cuda->graph_instantiate, graph.get(), 0);
      bench.cuda->graph_launch(instance.get(), bench.stream.get());
      return bench.read();
    });
    EXPECT_EQ(seen, chained ? std::set{2u} : std::set({1u, 2u}));
  }
}

TEST_F(Strictness, GraphNeverOverlapsItselfAndIsUpdatedOnlyThroughLiveNodes) {
  const auto seen = outcomes([&](const Bench& bench) {
    const Owned<CUgraph, &Api::graph_destroy> graph(*bench.card, bench.cuda->graph_create, 0);
    CUgraphNode node = bench.add_store(graph.get(), 2);
    const Owned<CUgraphExec, &Api::graph_exec_destroy> instance(
        *bench.card, bench.cuda->graph_instantiate, graph.get(), 0);
    bench.cuda->graph_launch(instance.get(), bench.other_stream.get());
    bench.cuda->graph_set_enabled(instance.get(), node, 0);
    bench.cuda->graph_launch(instance.get(), bench.stream.get());
    return bench.read();
  });
  EXPECT_EQ(seen, std::set{2u});

  const Bench bench;
  Owned<CUgraph, &Api::graph_destroy> graph(*bench.card, bench.cuda->graph_create, 0);
  CUgraphNode node = bench.add_store(graph.get(), 1);
  const Owned<CUgraphExec, &Api::graph_exec_destroy> instance(
      *bench.card, bench.cuda->graph_instantiate, graph.get(), 0);
  EXPECT_REJECTS(bench.cuda->graph_set_enabled(instance.get(), bench.add_store(graph.get(), 2), 0),
                 "added after instantiation");
  graph = {};
  EXPECT_REJECTS(bench.cuda->graph_set_enabled(instance.get(), node, 0), "is no node");
}

TEST_F(Strictness, ContextMustBeCurrentOnTheThreadAndBeTheRightOne) {
  const Bench bench;
  const int64_t misuses = emulator.get("misuses");
  std::jthread([&] {
    const Ref<Card> retained = make_ref<Card>(bench.cuda, bench.card->properties());
    EXPECT_REJECTS(bench.store(bench.memory.get(), 1), "CUDA_ERROR_INVALID_CONTEXT");
  }).join();
  const Bench second(1);
  EXPECT_REJECTS(bench.store(bench.memory.get(), 1, second.stream.get()), "another context");
  EXPECT_REJECTS(bench.cuda->event_record(bench.event.get(), second.stream.get()),
                 "another context");
  EXPECT_EQ(emulator.get("misuses"), misuses + 3);
}

TEST_F(Strictness, LaunchLimitsHold) {
  const Bench bench;
  const auto launch = [&](ptx::Dim3 grid, ptx::Dim3 block, unsigned shared_bytes = 0) {
    bench.store(bench.memory.get(), 1, nullptr, grid, block, shared_bytes);
  };
  for (const ptx::Dim3 grid : {ptx::Dim3{0}, {1u << 31}, {1, 65536}, {1, 1, 65536}}) {
    EXPECT_REJECTS(launch(grid, {}), "no grid");
  }
  for (const ptx::Dim3 block : {ptx::Dim3{0}, {1025}, {1, 1, 65}, {257}}) {
    EXPECT_REJECTS(launch({}, block), "no block");
  }
  EXPECT_REJECTS(launch({}, {}, (48 << 10) + 1), "too much shared memory");
  launch({}, {256}, 48 << 10);
  EXPECT_EQ(bench.read(), 1);
}

TEST_F(Strictness, ModulesAreChecked) {
  const Bench bench;
  const auto load = [&](const char* target, const char* rest) {
    return bench.load(fmt::format(".version 7.0\n.target {}\n.address_size 64\n{}", target, rest));
  };
  EXPECT_REJECTS(load("sm_75", ".entry k() { frobnicate; }"), "CUDA_ERROR_INVALID_PTX");
  EXPECT_REJECTS(load("sm_80", ".entry k() { ret; }"), "beyond the card");
  EXPECT_REJECTS(load("sm_75", ".entry k(.param .b8 p[4097]) { ret; }"), "parameters");
  EXPECT_REJECTS(
      load("sm_75", ".entry k() { .reg .b64 %a; .shared .b8 s[49153]; mov.u64 %a, s; ret; }"),
      "too much shared memory");
}

TEST_F(Strictness, MemoryIsNotClearedAndNeverEmpty) {
  const Bench bench;
  EXPECT_TRUE(std::isnan(bench.read<float>()));
  EXPECT_TRUE(std::isnan(bench.read<double>()));
  EXPECT_REJECTS(DeviceMemory(*bench.card, bench.cuda->allocate, 0), "zero bytes");
  EXPECT_REJECTS(bench.cuda->free(bench.memory.get() + 4), "was not allocated");
}

TEST_F(StrictnessDeathTest, HostCannotTouchDeviceMemory) {
  const Bench bench;
  const auto touch = [&] {
    std::signal(SIGSEGV, SIG_DFL);  // A sanitizer's handler would report it.
    *reinterpret_cast<volatile int*>(bench.memory.get()) = 1;
  };
  EXPECT_DEATH(touch(), "");
}

TEST_F(Strictness, CopiesAreChecked) {
  const Bench elsewhere(1);
  const Bench bench;
  const Api& cuda = *bench.cuda;
  const CUdeviceptr memory = bench.memory.get();
  CUstream stream = bench.stream.get();
  const int pageable = 0;
  const CUdeviceptr freed = DeviceMemory(*bench.card, cuda.allocate, 64).get();
  EXPECT_REJECTS(cuda.upload(memory, &pageable, 4, stream), "not pinned");
  EXPECT_REJECTS(cuda.upload(memory + 1, bench.pinned.get(), 64, stream), "overrun");
  EXPECT_REJECTS(cuda.copy(memory, memory + 4, 8, stream), "overlap");
  EXPECT_REJECTS(cuda.copy(memory, freed, 4, stream), "not allocated");
  EXPECT_REJECTS(cuda.copy(memory, elsewhere.memory.get(), 4, stream), "not on card 0");
  EXPECT_REJECTS(cuda.copy(memory, memory + 4, 4, nullptr), "is no stream");
}

TEST_F(Strictness, FaultIsLateAndSticky) {
  const auto expect_fault = [&](const char* error, auto provoke) {
    Bench bench;
    provoke(bench);
    EXPECT_REJECTS(bench.finish(), error);
    EXPECT_REJECTS(make_stream(*bench.card), error);
  };
  expect_fault("ILLEGAL_ADDRESS", [](Bench& it) { it.store(it.memory.get() + 64, 1); });
  expect_fault("MISALIGNED_ADDRESS", [](Bench& it) { it.store(it.memory.get() + 2, 1); });
  expect_fault("ILLEGAL_ADDRESS",
               [](Bench& it) { it.store(DeviceMemory(*it.card, it.cuda->allocate, 4).get(), 1); });
  expect_fault("after a free", [](Bench& it) {
    it.cuda->upload(it.memory.get(), allocate_pinned(*it.card, 4).get(), 4, it.stream.get());
  });
  expect_fault("module was unloaded", [](Bench& it) {
    it.store(it.memory.get(), 1);
    it.module = {};
  });
  expect_fault("injected", [&](Bench& it) {
    emulator.set("fault_at", 1);
    it.store(it.memory.get(), 1);
  });
}

TEST_F(Strictness, PoolMemoryIsOrderedByItsStreamAndSetApartFromPeerAccess) {
  const Bench owner(1);
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 1};
  const Owned<CUmemoryPool, &Api::pool_destroy> pool(*owner.card, owner.cuda->pool_create,
                                                     &properties);
  const auto faults = [&](const Bench& bench, bool waits) {
    CUdeviceptr address = 0;
    {
      const ContextScope scope(*owner.card);
      owner.cuda->allocate_async(&address, 4, pool.get(), owner.stream.get());
      if (waits) owner.finish();
    }
    bench.store(address, 1);
    const CUresult result = bench.cuda->stream_synchronize.unchecked(bench.stream.get());
    const ContextScope scope(*owner.card);
    owner.cuda->free_async(address, owner.stream.get());
    owner.finish();
    return uint32_t{result != CUDA_SUCCESS};
  };
  {
    const Bench peer;
    peer.cuda->enable_peer_access(owner.card->context(), 0);
    peer.store(owner.memory.get(), 1);
    peer.finish();
    EXPECT_TRUE(faults(peer, true));
  }
  const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  owner.cuda->pool_set_access(pool.get(), &access, 1);
  EXPECT_EQ(outcomes([&](const Bench& peer) { return faults(peer, true); }), std::set{0u});
  EXPECT_EQ(outcomes([&](const Bench& peer) { return faults(peer, false); }), std::set({0u, 1u}));
}

TEST_F(Strictness, LookUpMaySucceedWithNothing) {
  const auto look_up = reinterpret_cast<PFN_cuGetProcAddress_v12000>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  for (const auto& [name, version] : {std::pair("cuMemAlloc", 2000), {"cuMemAlloc_v2", 12000}}) {
    void* address = &address;
    EXPECT_EQ(look_up(name, &address, version, 0, nullptr), CUDA_SUCCESS);
    EXPECT_EQ(address, nullptr);
  }
  void* address = nullptr;
  EXPECT_EQ(look_up("cuMemAlloc", &address, 99000, 0, nullptr), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Strictness, LeaksAreCounted) {
  const int64_t before = emulator.get("objects");
  CUevent event = nullptr;
  Bench().cuda->event_create(&event, 0);
  EXPECT_EQ(emulator.get("objects"), before + 1);
}

void store_three_times() {
  const Bench bench;
  for (int launch = 0; launch < 3; ++launch) bench.store(bench.memory.get(), 1);
  bench.finish();
}

TEST_F(Strictness, CountersAreTakenOnce) {
  emulator.take_counters();
  store_three_times();
  const KernelCounters counters = emulator.take_counters().at("store");
  EXPECT_EQ(std::tie(counters.launches, counters.global_stores.requests), std::tuple(3, 3));
  EXPECT_TRUE(emulator.take_counters().empty());
}

TEST_F(StrictnessDeathTest, CountersGoToAFileAtExit) {
  const std::string path = fmt::format("{}counters-{}.jsonl", testing::TempDir(), getpid());
  const auto run = [&] {
    setenv("PLAIT_EMULATED_CUDA_COUNTERS", path.c_str(), 1);
    emulator.take_counters();
    store_three_times();
    std::exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
  const nlohmann::json line = nlohmann::json::parse(std::ifstream(path));
  std::filesystem::remove(path);
  EXPECT_EQ(line.at("kernel"), "store");
  EXPECT_EQ(line.at("launches"), 3);
  EXPECT_EQ(line.at("global_stores").at("bytes_moved"), 96);
}

}  // namespace
}  // namespace plait::emulated_cuda
