// NCCL hangs unless every card is given the same calls in the same order. Here one thread issues
// the parts of all cards as one group, and only once they are all ready, so neither can go wrong.
#include "drivers/cuda/channel.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "drivers/cuda/card.h"
#include "drivers/cuda/cuda_driver.h"
#include "drivers/cuda/nccl.h"
#include "hal/driver.h"
#include "hal/fabric.h"
#include "hal/failure.h"
#include "hal/scheduler.h"

namespace plait::drivers::cuda {
namespace {

using Kind = hal::Terms::Kind;

// The calls for one card's part of a collective.
class NcclPart {
 public:
  // Throws if a buffer has no memory.
  NcclPart(const Nccl& nccl, const hal::Collective& part, NcclCommunicator* communicator,
           CUstream stream)
      : nccl_(nccl),
        terms_(part.terms),
        source_(terms_.source_bytes() != 0 ? hal::address_of(part.source) : nullptr),
        target_(terms_.target_bytes() != 0 ? hal::address_of(part.target) : nullptr),
        communicator_(communicator),
        stream_(stream) {}

  void issue() const {
    switch (terms_.kind) {
      case Kind::kAllReduce:
      case Kind::kReduceScatter: return reduce();
      case Kind::kAllGather: return gather();
      case Kind::kBroadcast: return broadcast();
      case Kind::kAllToAll:
      case Kind::kMessage: return exchange();
    }
  }

 private:
  static bool is_even(hal::Counts counts) {
    return std::ranges::adjacent_find(counts, std::not_equal_to()) == counts.end();
  }

  void reduce() const {
    const int type = Nccl::code_of(terms_.type).value_or(-1), op = Nccl::code_of(terms_.reduction);
    if (is_even(terms_.sent)) {
      const auto& call = terms_.kind == Kind::kAllReduce ? nccl_.all_reduce : nccl_.reduce_scatter;
      if (source_ != nullptr)
        call(source_, target_, terms_.sent[0], type, op, communicator_, stream_);
      return;
    }
    for (const int root : terms_.parties()) {
      if (terms_.sent[root] == 0) continue;
      nccl_.reduce(source_ + terms_.sent_to(root).offset, root == terms_.member ? target_ : nullptr,
                   terms_.sent[root], type, op, root, communicator_, stream_);
    }
  }

  void gather() const {
    if (target_ == nullptr) return;
    if (is_even(terms_.received)) {
      return nccl_.all_gather(source_, target_, terms_.source_bytes(), Nccl::kBytes, communicator_,
                              stream_);
    }
    for (const int root : terms_.parties()) {
      const auto [offset, bytes] = terms_.received_from(root);
      if (bytes == 0) continue;
      nccl_.broadcast(root == terms_.member ? source_ : target_ + offset, target_ + offset, bytes,
                      Nccl::kBytes, root, communicator_, stream_);
    }
  }

  void broadcast() const {
    std::byte* const data = terms_.member == terms_.root ? source_ : target_;
    if (data == nullptr) return;
    nccl_.broadcast(data, data, terms_.source_bytes() + terms_.target_bytes(), Nccl::kBytes,
                    terms_.root, communicator_, stream_);
  }

  void exchange() const {
    for (const int peer : terms_.parties()) {
      if (const auto [offset, bytes] = terms_.sent_to(peer); bytes != 0) {
        nccl_.send(source_ + offset, bytes, Nccl::kBytes, peer, communicator_, stream_);
      }
      if (const auto [offset, bytes] = terms_.received_from(peer); bytes != 0) {
        nccl_.receive(target_ + offset, bytes, Nccl::kBytes, peer, communicator_, stream_);
      }
    }
  }

  const Nccl& nccl_;
  const hal::Terms& terms_;
  std::byte* const source_;  // Each is null if it has no bytes.
  std::byte* const target_;
  NcclCommunicator* const communicator_;
  CUstream stream_;
};

class NcclFabric final : public hal::Fabric {
 public:
  NcclFabric(std::span<hal::Device* const> devices, const char* library) : nccl_(library) {
    const Ref<Api> api = make_ref<Api>();
    std::vector<int> cards;
    for (hal::Device* device : devices) {
      const hal::DeviceInfo& info = device->info();
      if (info.kind != "cuda") reject("NCCL cannot join {}, which is no CUDA card", info.name);
      if (std::ranges::count(cards, info.card) != 0) {
        reject("NCCL cannot join card {} to itself", info.card);
      }
      cards.push_back(info.card);
      const Ref<Card> card = make_ref<Card>(api, CardProperties(*api, info.card));
      if (!first_card_) first_card_ = card;
      Stream stream = make_stream(*card);
      std::unique_ptr<ForeignStream> watch = wrap_stream(info.card, stream.get());
      ports_.push_back({Ref(&device->buffers()), device->scheduler().driver().heap(),
                        std::move(stream), std::move(watch)});
    }
    communicators_.resize(cards.size());
    const ContextScope scope(*first_card_);
    nccl_.init_all(communicators_.data(), static_cast<int>(cards.size()), cards.data());
  }
  ~NcclFabric() override {
    const ContextScope scope(*first_card_);
    for (NcclCommunicator* communicator : communicators_) nccl_.destroy.unchecked(communicator);
  }

  bool carries(const hal::Terms& terms) const override {
    const bool compares =
        terms.reduction == hal::Reduction::kMin || terms.reduction == hal::Reduction::kMax;
    return !terms.reduces() || (Nccl::code_of(terms.type) && !(compares && is_float(terms.type)));
  }

  bool is_broken() const override {
    const std::scoped_lock lock(mutex_);
    return failure_.has_value();
  }

  hal::Region place(int member, const hal::Region& region, int64_t bytes) override {
    const Port& port = ports_[member];
    return region.buffer->heap() == port.heap.get() ? region : port.pool->allocate(bytes);
  }

  void carry(std::vector<hal::Collective> parts, const hal::Timepoint& done) override {
    const Ref<Passage> passage = make_ref<Passage>(*this, std::move(parts), done);
    const std::scoped_lock lock(mutex_);
    if (failure_) throw hal::unshared(*failure_);
    std::vector<NcclPart> calls;
    calls.reserve(passage->parts.size());
    for (const hal::Collective& part : passage->parts) {
      const int member = part.terms.member;
      calls.emplace_back(nccl_, part, communicators_[member], ports_[member].stream.get());
    }
    try {
      issue_as_group(calls);
      for (const hal::Collective& part : passage->parts) {
        ports_[part.terms.member].watch->when_done(
            [passage](const Error* failure) { passage->arrive(failure); });
      }
    } catch (...) {
      give_up(hal::current_failure());
      throw;
    }
  }

 private:
  // A stream of its own, so that collectives overlap with the card's other work.
  struct Port {
    Ref<hal::BufferPool> pool;
    Ref<hal::Heap> heap;
    Stream stream;
    std::unique_ptr<ForeignStream> watch;
  };

  // One collective that is on the streams.
  struct Passage final : Object {
    Passage(NcclFabric& owner, std::vector<hal::Collective> carried, hal::Timepoint signal)
        : fabric(&owner), parts(std::move(carried)), done(std::move(signal)), left(parts.size()) {}

    void arrive(const Error* failure) {
      std::unique_lock lock(fabric->mutex_);
      if (failure != nullptr) fabric->give_up(*failure);
      if (--left != 0) return;
      // An aborted collective leaves its stream as if it had succeeded.
      const Error* cause = fabric->failure_ ? &*fabric->failure_ : nullptr;
      lock.unlock();
      parts.clear();
      hal::resolve({&done, 1}, cause);
    }

    const Ref<NcclFabric> fabric;
    std::vector<hal::Collective> parts;
    const hal::Timepoint done;
    size_t left;  // The streams that have yet to get past it. Under the fabric's lock.
  };

  void issue_as_group(std::span<const NcclPart> calls) const {
    // Channels may share cards, which must see their groups in one order too.
    static constinit std::mutex one_at_a_time;
    const std::scoped_lock lock(one_at_a_time);
    const ContextScope scope(*first_card_);
    nccl_.group_start();
    try {
      for (const NcclPart& part : calls) part.issue();
    } catch (...) {
      nccl_.group_end.unchecked();
      throw;
    }
    nccl_.group_end();
  }

  // The other cards' kernels would wait for ever. It needs the lock.
  void give_up(const Error& cause) {
    if (failure_) return;
    failure_ = hal::unshared(cause);
    const ContextScope scope(*first_card_);
    for (NcclCommunicator* communicator : std::exchange(communicators_, {})) {
      nccl_.abort.unchecked(communicator);
    }
  }

  const Nccl nccl_;
  // Current around each call. NCCL switches cards, and ends by selecting the one that it found. On
  // a thread with no context that is card 0, where it would make one and leave it current.
  Ref<Card> first_card_;
  std::vector<Port> ports_;

  mutable std::mutex mutex_;
  std::vector<NcclCommunicator*> communicators_;  // None after a failure.
  std::optional<Error> failure_;
};

}  // namespace

std::vector<Ref<hal::Channel>> open_channel(std::span<hal::Device* const> devices,
                                            const char* library) {
  if (devices.empty()) reject("a channel cannot have 0 members");
  return hal::open_local_channel(static_cast<int>(devices.size()),
                                 make_ref<NcclFabric>(devices, library));
}

}  // namespace plait::drivers::cuda
