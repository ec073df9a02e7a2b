// An application that has CUDA memory and a stream of its own.
#include <dlpack/dlpack.h>

#include <array>
#include <deque>
#include <optional>

#include "drivers/cuda/card.h"
#include "tests/emulated_cuda/emulator.h"
#include "tests/runtime/example.h"

namespace plait {
namespace {

namespace cuda = drivers::cuda;
using namespace std::chrono_literals;

// Gives x with a 7 in front, which the second device makes in the destination if it can.
constexpr std::string_view kStamp = R"(
export @stamp(r.fence, r.x) -> rr {
  i.n = call @hal.tensor.dim, r.x, 0
  i.bytes = mul i.n, 8
  r.y = call @hal.output, 1, i.bytes, 0
  r.x, i.x = call @hal.tensor.buffer, r.x
  r.x, i.x, r.fence = call @hal.transfer, 1, -1, r.fence, r.x, i.x, null, 0, i.bytes
  r.commands = call @hal.commands.create, 1
  call @hal.commands.copy, r.commands, 0, i.x, 1, 0, i.bytes
  call @hal.commands.fill, r.commands, 1, 0, 8, 7, 8
  call @hal.commands.finish, r.commands
  r.fence = call @hal.execute, 1, -1, r.fence, r.commands, r.x, r.y
  r.y = call @hal.tensor.create, r.y, 0, 7, i.n
  return r.fence, r.y
})";

class CudaApplication : public testing::Test {
 protected:
  using Row = std::array<int64_t, 4>;

  void SetUp() override {
    try {
      const Ref<cuda::Api> api = make_ref<cuda::Api>();
      card_ = make_ref<cuda::Card>(api, cuda::CardProperties(*api, 0));
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    scope_.emplace(*card_);
    native_ = cuda::make_stream(*card_);
    pinned_ = cuda::allocate_pinned(*card_, 2 * sizeof(Row));
    memory_ = {*card_, api().allocate, 2 * sizeof(Row)};
    vm::ModuleImage image = client::tensor_module(kStamp);
    for (const auto& device : image.contents.program->devices) device->executables.clear();
    bound_.emplace(image, ContextOptions{.devices = {"cpu", "cuda"}, .others = logging_to(log_)});
    log_.clear();
  }
  void TearDown() override {
    if (emulator_) EXPECT_EQ(emulator_.get("misuses"), 0);
  }

  const cuda::Api& api() const { return card_->api(); }
  Row& on_host(int row) const { return static_cast<Row*>(pinned_.get())[row]; }
  CUdeviceptr on_card(int row) const { return memory_.get() + row * sizeof(Row); }
  void upload(int row) { api().upload(on_card(row), &on_host(row), sizeof(Row), native_.get()); }
  void download(int row) {
    api().download(&on_host(row), on_card(row), sizeof(Row), native_.get());
  }

  Tensor share(int row, int64_t first = 0, int64_t stride = 1, int card = 0) {
    int64_t length = (4 - first) / stride;
    DLManagedTensorVersioned& managed = lent_.emplace_back();
    managed.version = {1, 1};
    managed.dl_tensor = {reinterpret_cast<void*>(on_card(row)),
                         {kDLCUDA, card},
                         1,
                         {kDLInt, 64, 1},
                         &length,
                         &stride,
                         first * sizeof(int64_t)};
    return create<plait_tensor>(plait_tensor_from_dlpack, bound_->context, &managed);
  }

  emulated_cuda::Emulator emulator_;
  Ref<cuda::Card> card_;
  std::optional<cuda::ContextScope> scope_;
  cuda::Stream native_;
  cuda::PinnedMemory pinned_;
  cuda::Owned<CUdeviceptr, &cuda::Api::free> memory_;
  std::deque<DLManagedTensorVersioned> lent_;
  std::vector<std::string> log_;
  std::optional<Bound> bound_;
};

TEST_F(CudaApplication, ItsStreamFeedsACallAndTakesTheResultWithoutBlocking) {
  const CudaStream stream(0, native_.get());
  const Semaphore go, timeline;
  const Tensor x = share(0), y = share(1);
  for (int64_t round = 0; round < 20; ++round) {
    stream.wait(go.at(round + 1));
    upload(0);
    stream.signal(timeline.at(2 * round + 1));
    bound_->start("stamp", {x}, timeline.at(2 * round + 1), timeline.at(2 * round + 2), {{y}});
    stream.wait(timeline.at(2 * round + 2));
    download(1);

    on_host(0) = {0, 1, 2, round};
    go.signal(round + 1);
    api().stream_synchronize(native_.get());
    EXPECT_EQ(on_host(1), (Row{7, 1, 2, round}));
  }
  EXPECT_EQ(plait_context_peak_bytes(bound_->context, 1), 0);
  EXPECT_THAT(log_, testing::IsEmpty());
}

TEST_F(CudaApplication, WaitsHoldInOrderAndFailuresPassThrough) {
  Semaphore first, second, done, later;
  CudaStream stream(0, native_.get());
  stream.wait(first.at(1));
  stream.wait(second.at(1));
  stream.signal(done.at(1));
  stream.signal(later.at(1));
  EXPECT_FAILS(stream.signal(done.at(0)), PLAIT_INVALID_ARGUMENT, "cannot signal 0");
  check(plait_semaphore_fail(second, PLAIT_DATA_LOSS, "no input"));
  EXPECT_FAILS(Fence(done.at(1)).wait(10ms), PLAIT_DEADLINE_EXCEEDED, "");
  first.signal(1);
  EXPECT_FAILS(Fence(done.at(1)).wait(), PLAIT_DATA_LOSS, "no input");
  Fence(later.at(1)).wait();

  // The stream cannot signal this one, so releasing it must not leave the stream waiting.
  stream.wait(first.at(2));
  stream.signal(first.at(3));
  first.reset();
  api().stream_synchronize(native_.get());
  EXPECT_FAILS(CudaStream(99, nullptr), PLAIT_NOT_FOUND, "there is no cuda:99");
}

TEST_F(CudaApplication, AStreamThatIsReleasedStillSignals) {
  const Semaphore timeline;
  {
    const CudaStream stream(0, native_.get());
    stream.wait(timeline.at(1));
    stream.signal(timeline.at(2));
  }
  timeline.signal(1);
  Fence(timeline.at(2)).wait();
}

TEST_F(CudaApplication, TensorsCrossThroughDlpack) {
  on_host(0) = {1, 2, 3, 4};
  upload(0);
  api().stream_synchronize(native_.get());
  // Neither of these is aligned as kernels need.
  EXPECT_EQ(numbers_of(bound_->call("stamp", {share(0, 1)}, {{share(1, 1)}})), (Numbers{7, 3, 4}));
  EXPECT_FAILS(share(0, 0, 2), PLAIT_UNSUPPORTED, "must be contiguous");
  EXPECT_FAILS(share(0, 0, 1, 5), PLAIT_NOT_FOUND, "on cuda:5, where the context has no device");

  DLManagedTensorVersioned* result = nullptr;
  check(plait_tensor_to_dlpack(bound_->start("stamp", {share(0)}), &result));
  bound_.reset();
  EXPECT_EQ(result->dl_tensor.device.device_type, kDLCUDA);
  EXPECT_EQ(result->flags, 0);
  api().download(&on_host(1), reinterpret_cast<CUdeviceptr>(result->dl_tensor.data), sizeof(Row),
                 native_.get());
  api().stream_synchronize(native_.get());
  result->deleter(result);
  EXPECT_EQ(on_host(1), (Row{7, 2, 3, 4}));
}

}  // namespace
}  // namespace plait
