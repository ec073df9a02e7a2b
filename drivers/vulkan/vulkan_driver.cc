#include "drivers/vulkan/vulkan_driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.h"
#include "drivers/vulkan/recording.h"
#include "drivers/vulkan/shaders.h"
#include "drivers/vulkan/transfer.h"
#include "hal/driver.h"
#include "hal/failure.h"

namespace plait::drivers::vulkan {
namespace {

// Both feed the same VkQueues, so that a host call, a long upload or the compiling of a pipeline
// does not hold up other work.
constexpr int kHalQueues = 2;
constexpr std::chrono::microseconds kSpinOnCards(200);

class ReplayFlight final : public hal::Flight {
 public:
  ReplayFlight(hal::Operation& operation, Queue& queue, RecordingCache& cache)
      : Flight(operation), queue_(queue), cache_(cache) {}

  ~ReplayFlight() override {
    if (value_ != 0) queue_.drain(value_);
    if (recording_) cache_.give_back(std::move(recording_));
  }

  Ref<hal::NativeEvent> submit(hal::CommandBuffer& commands) {
    const hal::BindingTable bindings = operation().bindings();
    ReplayRequest request = {commands, bindings, 0, operation().observed(), &operation()};
    if (const int64_t bytes = commands.scratch_bytes(bindings); bytes > 0) {
      scratch_ = operation().pool().allocate(bytes);
      request.scratch = scratch_->allocation().address;
    }
    recording_ = cache_.take(request);
    // Compiling may have taken long.
    if (const Error* cause = operation().failure()) throw hal::unshared(*cause);
    value_ = queue_.submit(operation(), recording_->prepare(bindings));
    return queue_.event(operation(), value_);
  }

  void land() override {
    queue_.wait(std::exchange(value_, 0));
    recording_->conclude(operation());
  }

 private:
  Queue& queue_;
  RecordingCache& cache_;
  Ref<hal::Buffer> scratch_;
  std::unique_ptr<Recording> recording_;
  uint64_t value_ = 0;  // On the queue's timeline, while the work is on its way.
};

class VulkanDriver final : public hal::Driver {
 public:
  VulkanDriver(const Adapter& adapter, const std::string& name)
      : device_(make_ref<LogicalDevice>(adapter)),
        staging_(make_pool(name + " (staging)", MemoryHeap::Use::kStaging)),
        recordings_(*device_, {staging_, make_pool(name, MemoryHeap::Use::kKernels)}),
        compute_(*device_, adapter.compute_family) {
    if (adapter.transfer_family) transfer_.emplace(*device_, *adapter.transfer_family);
  }

  // All work has signalled, but a queue may not yet have let go of the timelines.
  ~VulkanDriver() override { device_->vkDeviceWaitIdle(device_->handle()); }

  Ref<hal::Heap> heap() override { return heap_; }
  bool reaches(const hal::Buffer& buffer) const override { return buffer.heap() == heap_.get(); }

  bool can_copy(const hal::Buffer& source, const hal::Buffer& target) const override {
    if (!reaches(source)) return reaches(target) && source.memory_kind() == hal::MemoryKind::kHost;
    return reaches(target) || target.memory_kind() == hal::MemoryKind::kHost;
  }

  std::optional<Error> check(const hal::ExecutableTarget& target) const override {
    const Adapter& adapter = device_->adapter();
    std::vector<std::string> missing;
    for (const std::string& feature : target.features) {
      if (std::ranges::count(adapter.feature_names, feature) == 0) {
        missing.push_back(printable(feature));
      }
    }
    if (missing.empty()) return std::nullopt;
    return Error(ErrorCode::kUnsupported,
                 fmt::format("the code needs {}, which {} lacks", fmt::join(missing, ", "),
                             printable(adapter.properties.deviceName)));
  }

  Ref<hal::Executable> load(const hal::ExecutableSource& source) override {
    return make_ref<Shaders>(pipelines_, source);
  }

  bool runs(const hal::Executable& executable) const override {
    const auto* shaders = dynamic_cast<const Shaders*>(&executable);
    return shaders != nullptr && &shaders->factory() == pipelines_.get();
  }

  const void* domain() const override { return device_.get(); }

  void issue(hal::Operation& operation) override {
    device_->require_alive("start work");
    const auto* replay = std::get_if<hal::Replay>(&operation.work());
    if (replay == nullptr) {
      return issue_transfer(operation,
                            {*heap_, *staging_, compute_, transfer_ ? *transfer_ : compute_});
    }
    if (replay->commands->commands().empty()) return operation.complete();
    std::unique_ptr<ReplayFlight> flight(new (operation.blocks())
                                             ReplayFlight(operation, compute_, recordings_));
    const Ref<hal::NativeEvent> event = flight->submit(*replay->commands);
    compute_.completions().follow(std::move(flight), event);
  }

 private:
  // On a heap of its own, so that a small table cannot keep a large block from being freed.
  Ref<hal::BufferPool> make_pool(std::string name, MemoryHeap::Use use) const {
    return make_ref<hal::BufferPool>(std::move(name), make_ref<MemoryHeap>(device_, use));
  }

  const Ref<LogicalDevice> device_;
  const Ref<MemoryHeap> heap_ = make_ref<MemoryHeap>(device_, MemoryHeap::Use::kKernels);
  const Ref<PipelineFactory> pipelines_ = make_ref<PipelineFactory>(device_);
  const Ref<hal::BufferPool> staging_;
  RecordingCache recordings_;
  Queue compute_;
  std::optional<Queue> transfer_;
};

std::string describe(const Adapter& adapter) {
  return fmt::format("{}, Vulkan {}.{}", printable(adapter.properties.deviceName),
                     VK_API_VERSION_MAJOR(adapter.properties.apiVersion),
                     VK_API_VERSION_MINOR(adapter.properties.apiVersion));
}

std::vector<Adapter> system_adapters() {
  static constinit InstanceKeeper keeper;
  return keeper.adapters([] { return make_ref<Instance>(system_entry_point()); });
}

}  // namespace

std::vector<PhysicalDevice> list_among(std::span<const Adapter> adapters) {
  std::vector<PhysicalDevice> devices;
  for (const Adapter& adapter : adapters) {
    devices.push_back({.kind = "vulkan",
                       .index = static_cast<int>(devices.size()),
                       .description = describe(adapter),
                       .memory_bytes = adapter.memory_bytes(),
                       .queues = kHalQueues,
                       .software = adapter.is_software()});
  }
  return devices;
}

std::unique_ptr<hal::Device> open_among(std::span<const Adapter> adapters, int index,
                                        hal::DeviceInfo info) try {
  if (index >= std::ssize(adapters)) fail(ErrorCode::kNotFound, "there is no vulkan:{}", index);
  const Adapter& adapter = adapters[index];
  info.description = describe(adapter);
  info.queues = kHalQueues;
  // A software device needs the cores that polling would take.
  if (!adapter.is_software()) info.spin = kSpinOnCards;
  return std::make_unique<hal::Device>(info, std::make_unique<VulkanDriver>(adapter, info.name));
} catch (const Error& error) {
  throw error.at(info.name);
}

std::vector<PhysicalDevice> list() { return list_among(system_adapters()); }

std::vector<std::unique_ptr<hal::Device>> open(std::span<const DeviceSpec> specs,
                                               std::span<const hal::DeviceInfo> infos) {
  const std::vector<Adapter> adapters = system_adapters();
  std::vector<std::unique_ptr<hal::Device>> devices;
  devices.reserve(specs.size());
  for (size_t index = 0; index < specs.size(); ++index) {
    devices.push_back(open_among(adapters, specs[index].index.value_or(0), infos[index]));
  }
  return devices;
}

}  // namespace plait::drivers::vulkan
