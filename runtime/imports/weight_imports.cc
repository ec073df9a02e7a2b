#include "runtime/imports/weight_imports.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/element_type.h"
#include "hal/queue.h"
#include "runtime/imports/hal_host.h"

namespace plait::runtime {
namespace {

// Weights that are mapped from a module or from a parameter file.
class MappedWeights final : public Object {
 public:
  using Evict = std::function<void(std::span<const std::byte>)>;

  // `evict` keeps the mapping alive.
  MappedWeights(std::span<const std::byte> bytes, Evict evict)
      : bytes_(bytes), evict_(std::move(evict)) {}
  // Those that were needed only to derive others must not stay resident.
  ~MappedWeights() override { evict_(bytes_); }

  std::span<const std::byte> bytes() const { return bytes_; }
  void evict(int64_t first, int64_t end) const { evict_(bytes_.subspan(first, end - first)); }

 private:
  std::span<const std::byte> bytes_;
  Evict evict_;
};

// Copies a piece at a time, and takes each out of the resident set before the next comes in. So the
// process never holds the weights twice.
Ref<hal::Fence> upload(const HalHost& host, hal::Device* device, const Ref<MappedWeights>& weights,
                       hal::Buffer& source, hal::Buffer& target) {
  constexpr int64_t kPieceBytes = int64_t{8} << 20;
  Ref<hal::Fence> evicted;
  for (int64_t offset = 0; offset < source.size(); offset += kPieceBytes) {
    const int64_t bytes = std::min(kPieceBytes, source.size() - offset);
    const Ref<hal::Fence> copied = host.binding.timelines().one_shot();
    hal::queue_copy(host.submission({device}, evicted.get(), *copied), source, offset, target,
                    offset, bytes);
    evicted = host.binding.timelines().one_shot();
    // A page fault also maps its neighbours, so the piece before may be partly back.
    const int64_t first = std::max<int64_t>(0, offset - kPieceBytes);
    hal::queue_call(host.submission({device}, copied.get(), *evicted),
                    [weights, first, end = offset + bytes] { weights->evict(first, end); });
  }
  return evicted;
}

// Gives the mapped bytes if the device can use them and they have `alignment`, or else a copy.
void give_weights(vm::NativeCall& call, int64_t device, const Ref<MappedWeights>& weights,
                  int64_t alignment) {
  const HalHost& host = host_of(call);
  hal::Device* const holder = host.binding.device(device);
  if (const Job* job = host.binding.job(); job != nullptr && job->rank_of(holder) != job->rank()) {
    hal::Device& stand_in = holder != nullptr ? *holder : job->device_on(0);
    return call.give(stand_in.allocate(std::ssize(weights->bytes())));
  }
  Ref<hal::Buffer> buffer =
      hal::Buffer::wrap_read_only(weights->bytes(), weights, &host.binding.timelines().blocks());
  if (!host.binding.reads_in_place(device, *buffer, 0) ||
      buffer->allocation().address % alignment != 0) {
    Ref<hal::Buffer> copy = host.binding.allocate(device, buffer->size());
    if (holder != nullptr) {
      suspend_until(call, upload(host, holder, weights, *buffer, *copy));
    } else {
      hal::copy_in_pieces(host.cancellation, weights->bytes(), copy->host_data());
    }
    buffer = std::move(copy);
  }
  call.give(std::move(buffer));
}

}  // namespace

void load_constant(vm::NativeCall& call) {
  const int64_t device = call.integer();
  const Ref segment(&call.object<vm::SegmentObject>("a data segment"));
  const auto evict = [segment](auto range) { segment->module().evict(range); };
  give_weights(call, device, make_ref<MappedWeights>(segment->bytes(), evict), 1);
}

void load_parameter(vm::NativeCall& call) {
  const int64_t device = call.integer();
  const ParameterSet::Entry& entry = host_of(call).parameters.at(call.integer());
  const auto evict = [file = entry.file](auto range) { file->evict(range); };
  give_weights(call, device, make_ref<MappedWeights>(entry.tensor->bytes, evict),
               size_of(*entry.tensor->element));
}

void share_derived(vm::NativeCall& call) {
  const HalHost& host = host_of(call);
  const int64_t device = call.integer();
  const int64_t key = call.integer();
  const Ref own(call.object_or_null<hal::Buffer>("a buffer"));
  // A device's own memory is not kept beyond the context that has it open.
  const bool offered = own && own->memory_kind() == hal::MemoryKind::kHost;
  const Ref<hal::Buffer> shared = host.parameters.share(key, offered ? own : nullptr);
  call.give(shared && host.binding.reads_in_place(device, *shared, 0) ? shared : own);
}

}  // namespace plait::runtime
