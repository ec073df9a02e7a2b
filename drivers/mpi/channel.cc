// Collectives are made of sends and receives. MPI's own must be started in the same order on all
// ranks, so one that is not ready would hold up those behind it. They cannot be given up, and they
// neither report a mismatch nor fix the order of a reduction.
#include "drivers/mpi/channel.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "drivers/mpi/stand_in.h"
#include "drivers/mpi/wire.h"
#include "hal/cancellation.h"
#include "hal/failure.h"
#include "hal/operation.h"
#include "hal/scheduler.h"

namespace plait::drivers::mpi {
namespace {

struct Group final : Object {
  Ref<Transport> transport;
  std::vector<int> ranks;
  Address first;  // Its lane and its stream.
};

// Terms as they travel: this, what goes to each member, and what comes from each.
struct Heading {
  int32_t kind, type, reduction, root, receiver;
};

size_t label_bytes(size_t members) { return sizeof(Heading) + 2 * members * sizeof(int64_t); }

std::string label_of(const hal::Terms& terms) {
  const Heading heading = {static_cast<int32_t>(terms.kind), static_cast<int32_t>(terms.type),
                           static_cast<int32_t>(terms.reduction), terms.root, terms.receiver};
  WireWriter label(label_bytes(terms.sent.size()));
  return label.put(heading).put_all<int64_t>(terms.sent).put_all<int64_t>(terms.received).take();
}

hal::Terms terms_in(std::string_view bytes, int member, size_t members) {
  WireReader label(bytes);
  const auto heading = label.get<Heading>();
  const auto is_up_to = [](int32_t code, auto last) {
    return code >= 0 && code <= static_cast<int32_t>(last);
  };
  require_well_formed(is_up_to(heading.kind, hal::Terms::Kind::kMessage) &&
                          is_up_to(heading.reduction, hal::Reduction::kMax) &&
                          element_type_from_code(heading.type),
                      "the heading of a collective");
  hal::Terms terms = {.kind = static_cast<hal::Terms::Kind>(heading.kind),
                      .type = static_cast<ElementType>(heading.type),
                      .reduction = static_cast<hal::Reduction>(heading.reduction),
                      .member = member,
                      .root = heading.root,
                      .receiver = heading.receiver};
  for (auto* counts : {&terms.sent, &terms.received}) {
    counts->resize(members);
    for (int64_t& count : *counts) count = label.get<int64_t>();
  }
  return terms;
}

// Whether hal::require_agreement would pass them, without the cost of unpacking them.
bool surely_agree(std::span<const std::string_view> labels, std::span<const int> parties,
                  size_t members) {
  const auto count = [&](size_t seat, size_t index) {
    return WireReader(labels[seat].substr(sizeof(Heading) + index * sizeof(int64_t)))
        .get<int64_t>();
  };
  for (const std::string_view label : labels) {
    if (label.size() != label_bytes(members)) return false;
    if (!label.starts_with(labels[0].substr(0, sizeof(Heading)))) return false;
  }
  for (size_t from = 0; from < labels.size(); ++from) {
    for (size_t to = 0; to < labels.size(); ++to) {
      if (count(from, parties[to]) != count(to, members + parties[from])) return false;
    }
  }
  return true;
}

// One member's part in one collective. In each step it sends one message to every other party, even
// an empty one, and receives one. The first carry the terms, so agreeing on them takes no time of
// its own, and a part that fails sends the cause in their place.
//
// A step's work on the host is done by whichever thread brings the step about.
class Part final : public Errand, public hal::Recycled {
 public:
  Part(Ref<Group> group, const hal::Scheduler& scheduler, hal::Timepoints signals,
       const hal::Terms& terms, std::span<const hal::Collective> steps)
      : group_(std::move(group)),
        staging_(&scheduler.staging()),
        signals_(&scheduler.blocks(), signals),
        parties_(&scheduler.blocks(), terms.parties()),
        steps_(nullptr, steps.size()),
        legs_(&scheduler.blocks(), 2 * others() * steps.size()),
        messages_(&scheduler.blocks(), legs_.size()),
        label_(label_of(terms)),
        seat_(std::ranges::find(parties_, terms.member) - parties_.begin()),
        type_(terms.type),
        reduction_(terms.reduction),
        unsent_(others() * steps.size()),
        unfinished_(legs_.size() + 1) {
    // A pair's messages in either direction, and its collectives, are all counted apart.
    const uint32_t line = terms.kind != hal::Terms::Kind::kMessage ? 0
                          : terms.root < terms.receiver            ? 1
                                                                   : 2;
    for (size_t index = 0; index < steps.size(); ++index) plan(index, steps[index], line);
    for (size_t i = 0; i < legs_.size(); ++i) messages_[i] = &legs_[i];
  }

  // Gives it its place in its line. From then on, end() must follow.
  void count_as(uint64_t number) noexcept {
    number_ = number;
    for (Leg& leg : legs_) leg.address.number = number;
    retain();
  }

  void begin(hal::Operation& operation) noexcept override {
    const Ref self(this);
    operation_ = &operation;
    begin_step(0);
  }

  // Once the target is in place, or never will be. The signals follow when the others have stopped
  // reading the source, which its owner may then overwrite.
  void end(const Error* failure) noexcept {
    if (failure != nullptr) give_up(*failure);
    note_finished();
  }

 private:
  struct Leg final : Message {
    void finish(const Error* cause) noexcept override { part->finish(*this, cause); }

    Part* part = nullptr;
    size_t step = 0;
    size_t seat = 0;  // The other party's.
    hal::Region region;
    int64_t size = 0;
    std::optional<Error> failure;  // Of a receive that has the terms, which may explain it better.
  };
  struct Step {
    bool reduces = false;
    // What this member has for itself.
    hal::Region source;
    hal::Region target;
    int64_t bytes = 0;
    std::atomic<size_t> awaited;  // Its receives, and one more until it has begun.
  };

  size_t others() const { return parties_.size() - 1; }
  // Only during a step's work. May be null.
  hal::Cancellation* cancellation() const { return operation_.load()->cancellation(); }
  // The sends, and then the receives.
  std::span<Leg> legs_of(size_t step) { return {&legs_[2 * others() * step], 2 * others()}; }

  void plan(size_t index, const hal::Collective& given, uint32_t line) {
    const hal::Terms& terms = given.terms;
    const int self = terms.member;
    const hal::Terms::Extent own = terms.received_from(self);
    Step& step = steps_[index];
    step.reduces = terms.reduces();
    step.bytes = own.bytes;
    step.awaited.store(others() + 1, std::memory_order_relaxed);
    if (own.bytes != 0) {
      step.source = given.source + terms.sent_to(self).offset;
      step.target = given.target + own.offset;
    }
    for (size_t i = 0; Leg& leg : legs_of(index)) {
      leg.part = this;
      leg.step = index;
      leg.is_receive = i >= others();
      // Each begins with its next, so that they do not all turn to the same one first.
      leg.seat = (seat_ + 1 + i++ % others()) % parties_.size();
      const int party = parties_[leg.seat];
      leg.peer = group_->ranks[party];
      leg.address = group_->first;
      leg.address.part = line * hal::StagedCollective::kMostSteps + index;
      leg.address.from = leg.is_receive ? party : self;
      leg.address.to = leg.is_receive ? self : party;
      if (index == 0 && !leg.is_receive) leg.label = label_;
      const auto [offset, bytes] =
          leg.is_receive ? terms.received_from(party) : terms.sent_to(party);
      leg.size = bytes;
      if (bytes != 0) leg.region = (leg.is_receive ? given.target : given.source) + offset;
    }
  }

  template <typename Work>
  void unless_failed(Work work) noexcept {
    group_->transport->do_host_work([&] {
      try {
        if (!has_failed_.load(std::memory_order_acquire)) work();
      } catch (...) {
        give_up(hal::current_failure());
      }
    });
  }

  void give_up(const Error& cause) noexcept {
    {
      const std::scoped_lock lock(lock_);
      if (cause_) return;
      cause_ = hal::unshared(cause);
      has_failed_.store(true, std::memory_order_release);
    }
    group_->transport->withdraw(messages_, *cause_);
    complete_if_done();
  }

  void begin_step(size_t index) noexcept {
    unless_failed([&] {
      const Step& step = steps_[index];
      if (step.reduces && step.bytes != 0) make_room(step, legs_of(index).last(others()));
      for (Leg& leg : legs_of(index)) {
        if (leg.size == 0) continue;
        leg.bytes = {hal::address_of(leg.region), static_cast<size_t>(leg.size)};
        leg.memory = std::move(leg.region.buffer);
      }
      group_->transport->submit({messages_.begin() + 2 * others() * index, 2 * others()});
      if (!step.reduces && step.bytes != 0) keep_own_part(step);
    });
    note_received(index);
  }

  // What is to be reduced is gathered first. The target takes one operand, unless it holds this
  // member's own.
  void make_room(const Step& step, std::span<Leg> receives) {
    if (!receives.empty() && step.target != step.source) receives = receives.subspan(1);
    if (receives.empty()) return;
    inbox_ = staging_->allocate(std::ssize(receives) * step.bytes);
    for (int64_t i = 0; Leg& leg : receives) leg.region = {inbox_, i++ * step.bytes};
  }

  void keep_own_part(const Step& step) const {
    const std::byte* from = hal::address_of(step.source);
    std::byte* to = hal::address_of(step.target);
    if (from == to) return;
    // The messages move between slices, so the copy hides their delays. And for much more than the
    // longest, memcpy turns to a slower loop.
    constexpr int64_t kFirstSlice = 32 << 10, kLongestSlice = 256 << 10;
    bool is_receiving = true;
    for (int64_t done = 0, slice = kFirstSlice; done < step.bytes;) {
      const int64_t bytes = std::min(slice, step.bytes - done);
      hal::copy_in_pieces(cancellation(), {from + done, from + done + bytes}, to + done);
      done += bytes;
      is_receiving = is_receiving && done < step.bytes && group_->transport->nudge();
      slice = is_receiving ? std::min(2 * slice, kLongestSlice) : kLongestSlice;
    }
  }

  void finish(Leg& leg, const Error* failure) noexcept {
    const Ref self(this);
    if (failure != nullptr && leg.is_receive && !leg.label.empty()) {
      leg.failure = hal::unshared(*failure);
    } else if (failure != nullptr) {
      give_up(*failure);
    }
    note_finished();
    if (leg.is_receive) return note_received(leg.step);
    if (--unsent_ == 0) complete_if_done();
  }

  void note_received(size_t index) noexcept {
    if (--steps_[index].awaited != 0) return;
    unless_failed([&] {
      const std::span<const Leg> receives = legs_of(index).last(others());
      if (index == 0) require_agreement(receives);
      if (steps_[index].reduces && steps_[index].bytes != 0) reduce(steps_[index], receives);
    });
    inbox_ = nullptr;
    if (index + 1 < steps_.size()) return begin_step(index + 1);
    has_written_ = true;
    complete_if_done();
  }

  void require_agreement(std::span<const Leg> receives) const {
    hal::SmallArray<std::string_view, 16> labels(nullptr, parties_.size());
    labels[seat_] = label_;
    for (const Leg& leg : receives) labels[leg.seat] = leg.label;
    if (const size_t members = group_->ranks.size(); !surely_agree(labels, parties_, members)) {
      std::vector<hal::Terms> all(labels.size());
      for (size_t i = 0; i < all.size(); ++i) all[i] = terms_in(labels[i], parties_[i], members);
      hal::require_agreement(all, number_);
    }
    for (const Leg& leg : receives) {
      if (leg.failure) throw hal::unshared(*leg.failure);
    }
  }

  void reduce(const Step& step, std::span<const Leg> receives) const {
    hal::SmallArray<const std::byte*, 16> operands(nullptr, parties_.size());
    operands[seat_] = hal::address_of(step.source);
    for (const Leg& leg : receives) operands[leg.seat] = leg.bytes.data();
    hal::reduce(reduction_, type_, operands, hal::address_of(step.target),
                step.bytes / size_of(type_), cancellation());
  }

  // A cancellation waits for the operation. So after a failure, that waits only for what writes to
  // the target, and not for a send to a rank that may never answer.
  void complete_if_done() noexcept {
    if (!has_written_) return;
    const bool has_failed = has_failed_;
    if (!has_failed && unsent_ != 0) return;
    hal::Operation* const operation = operation_.exchange(nullptr);
    if (operation == nullptr) return;
    // Buffers go before the signals.
    for (Step& step : steps_) step.source = step.target = {};
    if (!has_failed) {
      for (Leg& leg : legs_) leg.memory = nullptr;
    }
    operation->complete(has_failed_ ? &*cause_ : nullptr);
  }

  void note_finished() noexcept {
    if (--unfinished_ != 0) return;
    hal::resolve(signals_, has_failed_ ? &*cause_ : nullptr);
    release();
  }

  const Ref<Group> group_;
  const Ref<hal::BufferPool> staging_;
  const hal::SmallArray<hal::Timepoint, 1> signals_;
  const hal::SmallArray<int, 8> parties_;
  hal::SmallArray<Step, hal::StagedCollective::kMostSteps> steps_;
  hal::SmallArray<Leg, 2> legs_;
  hal::SmallArray<Message*, 4> messages_;  // Those again, as the transport takes them.
  const std::string label_;
  const size_t seat_;  // This member's place among the parties.
  const ElementType type_;
  const hal::Reduction reduction_;
  uint64_t number_ = 0;
  Ref<hal::Buffer> inbox_;

  std::atomic<size_t> unsent_;
  std::atomic<size_t> unfinished_;  // The legs, and one more until end().
  std::atomic<bool> has_written_{false};
  std::atomic<hal::Operation*> operation_{nullptr};

  hal::SpinLock lock_;
  std::optional<Error> cause_;  // Set once.
  std::atomic<bool> has_failed_{false};
};

class RankChannel final : public hal::Channel {
 public:
  RankChannel(Ref<Group> group, int member)
      : Channel(member, static_cast<int>(group->ranks.size())), group_(std::move(group)) {}

  void submit(const hal::Submission& submission, const hal::Collective& collective) override {
    const hal::StagedCollective staged(submission, collective);
    const hal::Scheduler& scheduler = submission.affinity.device->scheduler();
    const hal::TimelinePool& timelines = scheduler.timelines();
    const Ref part(new (timelines.blocks()) Part(group_, scheduler, submission.signals,
                                                 collective.terms, staged.steps()));
    const Ref<hal::Semaphore> progress = timelines.semaphore();
    const hal::Timepoint loaded[] = {{progress, 1}}, exchanged[] = {{progress, 2}};
    const hal::Timepoint stored[] = {{progress, 3}};
    part->count_as(take_number(collective.terms));
    try {
      const bool loads = staged.steps()[0].source != collective.source;
      if (loads) staged.load(hal::stage_of(submission, submission.waits, loaded));
      queue_errand({.affinity = {&group_->transport->errand_device()},
                    .waits = loads ? hal::Timepoints(loaded) : submission.waits,
                    .signals = exchanged,
                    .call = submission.call,
                    .cancellation = submission.cancellation},
                   part);
      // This is on the member's device, so it also fails if that is closed.
      staged.store(hal::stage_of(submission, exchanged, stored));
      timelines.when_resolved(stored, [part](const Error* failure) { part->end(failure); });
    } catch (...) {
      const Error cause = hal::current_failure();  // It has been counted, so it cannot throw.
      progress->fail(cause);
      part->end(&cause);
    }
  }

 private:
  uint64_t take_number(const hal::Terms& terms) {
    const std::scoped_lock lock(mutex_);
    return numbers_[terms.line()]++;
  }

  const Ref<Group> group_;
  std::mutex mutex_;
  std::map<hal::Terms::Line, uint64_t> numbers_;  // The next of each.
};

}  // namespace

std::vector<Ref<hal::Channel>> open_channel(const Ref<Transport>& transport,
                                            std::span<const int> ranks, uint64_t lane,
                                            uint32_t stream) {
  if (ranks.empty()) reject("a channel cannot have 0 members");
  const Ref<Group> group = make_ref<Group>();
  group->transport = transport;
  group->ranks.assign(ranks.begin(), ranks.end());
  group->first = {.lane = lane, .stream = stream};
  std::vector<Ref<hal::Channel>> ends(ranks.size());
  for (int member = 0; member < std::ssize(ranks); ++member) {
    if (ranks[member] < 0 || ranks[member] >= transport->size()) {
      reject("member {} is on rank {}, but there are {}", member, ranks[member], transport->size());
    }
    if (ranks[member] == transport->rank()) ends[member] = make_ref<RankChannel>(group, member);
  }
  return ends;
}

}  // namespace plait::drivers::mpi
