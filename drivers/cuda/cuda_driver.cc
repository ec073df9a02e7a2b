#include "drivers/cuda/cuda_driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "drivers/cuda/builtins.h"
#include "drivers/cuda/card.h"
#include "drivers/cuda/heap.h"
#include "drivers/cuda/module.h"
#include "drivers/cuda/queue.h"
#include "hal/driver.h"

namespace plait::drivers::cuda {
namespace {

// So that a copy can overlap a dispatch.
constexpr int kQueues = 2;
constexpr std::chrono::microseconds kSpin{200};

class CudaDriver final : public hal::Driver {
 public:
  CudaDriver(Ref<Card> card, Ref<CardHeap> heap, const hal::DeviceInfo& info)
      : card_(std::move(card)),
        heap_(std::move(heap)),
        builtins_(make_ref<Module>(*card_, builtin_kernels())) {
    for (int queue = 0; queue < info.queues; ++queue) {
      queues_.emplace_back(*card_, *builtins_, info);
    }
  }

  Ref<hal::Heap> heap() override { return heap_; }
  bool reaches(const hal::Buffer& buffer) const override { return buffer.heap() == heap_.get(); }

  bool can_copy(const hal::Buffer& source, const hal::Buffer& target) const override {
    const auto on_host = [](const hal::Buffer& it) {
      return it.memory_kind() == hal::MemoryKind::kHost;
    };
    const auto is_known = [&](const hal::Buffer& it) {
      return on_host(it) || card_of(it) != nullptr;
    };
    return (reaches(source) && is_known(target)) || (reaches(target) && is_known(source)) ||
           (on_host(source) && on_host(target));
  }

  std::optional<Error> check(const hal::ExecutableTarget& target) const override {
    return check_target(target, card_->properties());
  }
  Ref<hal::Executable> load(const hal::ExecutableSource& source) override {
    return make_ref<Module>(*card_, source);
  }
  bool runs(const hal::Executable& executable) const override {
    const auto* module = dynamic_cast<const Module*>(&executable);
    return module != nullptr && module->context() == card_->context();
  }

  void issue(hal::Operation& operation) override { queues_[operation.queue()].issue(operation); }
  const void* domain() const override { return &kDomain; }

 private:
  const Ref<Card> card_;
  const Ref<CardHeap> heap_;
  const Ref<Module> builtins_;
  std::deque<Queue> queues_;
};

// At least one.
std::vector<CardProperties> usable_cards(const Api& api) {
  int count = 0;
  api.device_count(&count);
  std::vector<CardProperties> cards;
  std::string too_old;
  for (int index = 0; index < count; ++index) {
    CardProperties card(api, index);
    if (card.architecture >= kOldestArchitecture) {
      cards.push_back(std::move(card));
    } else {
      too_old += fmt::format(", and {} is sm_{}", card.name, card.architecture);
    }
  }
  if (!cards.empty()) return cards;
  fail(ErrorCode::kNotFound, "Plait needs a card of sm_{} or later{}", kOldestArchitecture,
       too_old);
}

// CUDA has no attribute for this.
bool is_software(const CardProperties& card) { return card.name.starts_with("Emulated"); }

std::string describe(const CardProperties& card) {
  return fmt::format("{}, sm_{}", card.name, card.architecture);
}

}  // namespace

std::vector<PhysicalDevice> list() {
  std::vector<PhysicalDevice> devices;
  for (const CardProperties& card : usable_cards(Api())) {
    devices.push_back({.kind = "cuda",
                       .index = card.index,
                       .description = describe(card),
                       .memory_bytes = card.memory_bytes,
                       .queues = kQueues,
                       .software = is_software(card)});
  }
  return devices;
}

std::vector<std::unique_ptr<hal::Device>> open(std::span<const DeviceSpec> specs,
                                               std::span<const hal::DeviceInfo> infos) {
  const Ref<Api> api = make_ref<Api>();
  const int first = usable_cards(*api).front().index;
  std::vector<Ref<CardHeap>> heaps;
  std::vector<std::unique_ptr<hal::Device>> devices;
  for (size_t index = 0; index < specs.size(); ++index) {
    try {
      const DeviceSpec& spec = specs[index];
      const Ref<Card> card = make_ref<Card>(api, CardProperties(*api, spec.index.value_or(first)));
      const Ref<CardHeap> heap = make_ref<CardHeap>(card);
      for (const Ref<CardHeap>& other : heaps) {
        other->admit(*card);
        heap->admit(other->card());
      }
      heaps.push_back(heap);

      hal::DeviceInfo info = infos[index];
      info.description = describe(card->properties());
      info.card = card->properties().index;
      info.queues = kQueues;
      // Polling would take cores from a card that is made of them.
      info.spin = is_software(card->properties()) ? std::chrono::microseconds(0) : kSpin;
      auto driver = std::make_unique<CudaDriver>(card, heap, info);
      devices.push_back(std::make_unique<hal::Device>(info, std::move(driver)));
    } catch (const Error& error) {
      throw error.at(infos[index].name);
    }
  }
  return devices;
}

}  // namespace plait::drivers::cuda
