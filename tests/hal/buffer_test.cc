#include "hal/buffer.h"

#include <atomic>
#include <cstring>
#include <thread>

#include "tests/hal/rig.h"

namespace plait::hal {
namespace {

constexpr int64_t kMiB = 1 << 20;

// Counts bytes without holding any.
class CountingHeap final : public Heap {
 public:
  CountingHeap() : Heap(MemoryKind::kDevice) {}

  std::optional<Allocation> allocate(int64_t bytes) override {
    ++requests;
    is_stuck.wait(true);
    if (held + bytes > capacity) return std::nullopt;
    held += bytes;
    return Allocation{kBufferAlignment, bytes};
  }
  void free(const Allocation& allocation) noexcept override { held -= allocation.bytes; }
  int64_t largest_allocation() const noexcept override { return largest; }
  std::byte* host_address(const Allocation& /*allocation*/) const noexcept override {
    return nullptr;
  }

  std::atomic<int64_t> held = 0;
  std::atomic<int64_t> requests = 0;
  std::atomic<bool> is_stuck = false;
  int64_t capacity = int64_t{1} << 40;
  int64_t largest = INT64_MAX;
};

class Pool : public testing::Test {
 public:
  Ref<CountingHeap> heap = make_ref<CountingHeap>();
  Ref<BufferPool> pool = make_ref<BufferPool>("the pool", heap);
};

TEST_F(Pool, SizesSeenBeforeComeFromThePool) {
  for (int round = 0; round < 3; ++round) {
    const Ref<Buffer> buffers[] = {pool->allocate(1), pool->allocate(1000), pool->allocate(kMiB),
                                   pool->allocate(1000)};
    EXPECT_EQ(pool->use().in_use, 64 + 2 * 1024 + kMiB);
  }
  EXPECT_EQ(pool->use().heap_allocations, 4);
  EXPECT_EQ(pool->use().in_use, 0);
  EXPECT_EQ(pool->use().idle, heap->held);
  pool->trim();
  EXPECT_EQ(heap->held, 0);
}

TEST_F(Pool, SmallRequestDoesNotTakeALargeBlock) {
  pool->allocate(kMiB);
  EXPECT_EQ(pool->allocate(100)->allocation().bytes, 128);
}

TEST_F(Pool, GrowingSizesSeldomReachTheHeapAndDoNotPileUp) {
  for (int64_t bytes = 100 * kMiB; bytes <= 400 * kMiB; bytes += kMiB) {
    pool->allocate(bytes);
    ASSERT_LE(heap->held, bytes * 7 / 4);
  }
  EXPECT_LE(pool->use().heap_allocations, 17);
}

TEST_F(Pool, MemoryFallsBackAfterOneHugeRequest) {
  pool->allocate(1000 * kMiB);
  for (int request = 0; request < 5000; ++request) pool->allocate(64);
  EXPECT_EQ(heap->held, 64);
}

TEST_F(Pool, SweepsTakeWhatIsLargeAndUnusedAndLeaveTheRest) {
  pool->allocate(64);
  pool->allocate(1000 * kMiB);
  for (int sweep = 0; sweep <= BufferPool::kSweepsSurvived; ++sweep) {
    pool->allocate(32 * kMiB);
    EXPECT_TRUE(pool->sweep());
  }
  EXPECT_EQ(heap->held / kMiB, 32);
  EXPECT_EQ(pool->use().heap_allocations, 3);

  pool->allocate(64);
  while (pool->sweep()) continue;
  EXPECT_EQ(heap->held, 64);
}

TEST_F(Pool, AlternatingSizesSurviveSweeps) {
  for (int round = 0; round < 20; ++round) {
    for (const int64_t bytes : {1000 * kMiB, kMiB, 100 * kMiB}) pool->allocate(bytes);
    pool->sweep();
  }
  EXPECT_EQ(pool->use().heap_allocations, 3);
}

TEST_F(Pool, AHugeRequestDoesNotLetLaterOnesPileUp) {
  pool->allocate(10'000 * kMiB);
  while (pool->sweep()) continue;
  for (int64_t bytes = 100 * kMiB; bytes <= 400 * kMiB; bytes += kMiB) pool->allocate(bytes);
  EXPECT_LE(heap->held, 700 * kMiB);
  EXPECT_EQ(pool->use().peak, 10'000 * kMiB);
}

TEST_F(Pool, AHeapThatIsStuckDoesNotHoldUpWhatIsIdle) {
  pool->allocate(64);
  heap->is_stuck = true;
  const std::jthread other([&] { pool->allocate(kMiB); });
  EXPECT_TRUE(eventually([&] { return heap->requests == 2; }));
  EXPECT_EQ(pool->allocate(64)->size(), 64);
  EXPECT_TRUE(pool->allocate_from_idle(64));
  EXPECT_FALSE(pool->allocate_from_idle(4096));
  heap->is_stuck = false;
  heap->is_stuck.notify_all();
}

TEST_F(Pool, KeepsABoundedNumberOfBlocks) {
  std::vector<Ref<Buffer>> buffers(5000);
  for (Ref<Buffer>& buffer : buffers) buffer = pool->allocate(64);
  buffers.clear();
  EXPECT_LE(heap->held, 1024 * 64);
}

TEST_F(Pool, BudgetCoversIdleMemoryAndARefusalChangesNothing) {
  pool = make_ref<BufferPool>("the pool", heap, 10 * kMiB);
  pool->allocate(7 * kMiB);
  const Ref<Buffer> kept = pool->allocate(6 * kMiB);
  EXPECT_EQ(heap->held, 6 * kMiB);
  EXPECT_REJECTS(pool->allocate(4 * kMiB + 1), "of its budget of 10");
  EXPECT_EQ(pool->allocate(4 * kMiB)->size(), 4 * kMiB);
  EXPECT_EQ(pool->use().peak, 10 * kMiB);
}

TEST_F(Pool, GivesUpIdleMemoryBeforeReportingExhaustion) {
  heap->capacity = 3 * kMiB;
  pool->allocate(kMiB);
  const Ref<Buffer> kept = pool->allocate(3 * kMiB - 64);
  EXPECT_REJECTS(pool->allocate(65), "the pool: cannot allocate 128 B: out of memory");
  EXPECT_REJECTS(pool->allocate(INT64_MAX), "cannot allocate");
}

TEST_F(Pool, ServesUpToTheHeapsLargestAllocationAndNamesThatLimit) {
  heap->largest = 3 * kMiB - 1;
  pool = make_ref<BufferPool>("the pool", heap);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(pool->allocate(3 * kMiB - 64)->allocation().bytes, 3 * kMiB - 64);
    EXPECT_REJECTS(pool->allocate(4 * kMiB), "as no buffer can pass 3.0 MiB");
  }
  EXPECT_EQ(heap->requests, 1);
}

TEST_F(Pool, BufferOutlivesItsPool) {
  Ref<Buffer> buffer = pool->allocate(64);
  pool = nullptr;
  EXPECT_EQ(heap->held, 64);
  buffer = nullptr;
  EXPECT_EQ(heap->held, 0);
}

TEST(HostMemory, IsAlignedAndWritableToTheLastByte) {
  const Ref<BufferPool> pool = BufferPool::for_host();
  for (const int64_t bytes : {int64_t{1}, int64_t{4097}, kMiB + 1, 5 * kMiB + 1}) {
    const Ref<Buffer> buffer = pool->allocate(bytes);
    const int64_t alignment = bytes > 2 * kMiB ? 2 * kMiB : kBufferAlignment;
    EXPECT_EQ(buffer->allocation().address % alignment, 0) << bytes;
    std::memset(buffer->host_data(), 7, bytes);
    EXPECT_EQ(buffer->host_data()[bytes - 1], std::byte{7});
  }
}

}  // namespace
}  // namespace plait::hal
