// A channel within one process. Each member submits ordinary operations to its own device, which
// wait on the others' progress and then read the others' memory in place. So the scheduler sees to
// ordering, failure and cancellation, and no member submits anything for another.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.h"
#include "hal/channel.h"
#include "hal/fabric.h"
#include "hal/failure.h"
#include "hal/scheduler.h"

namespace plait::hal {
namespace {

// Keeps the parties of one collective in step. The operations of each are numbered from 1.
class Lockstep final : public Object {
 public:
  explicit Lockstep(size_t parties) : parties_(parties) {}

  void fail(const Error& cause) noexcept { all_->fail(cause); }

  // Once a party's operation has signalled `own`, has `gate` follow the same operation of all. So
  // another's failure does not reach the party while it is still at work.
  void relay(const TimelinePool& timelines, const Timepoint& own, const Timepoint& gate) {
    timelines.when_resolved({&own, 1}, [self = Ref(this), timelines, gate](const Error* failure) {
      const Timepoint all[] = {{self->all_, gate.value}};
      if (failure != nullptr || ++self->arrivals_[gate.value - 1] == self->parties_) {
        resolve(all, failure);
      }
      timelines.when_resolved(all, [gate](const Error* cause) { resolve({&gate, 1}, cause); });
    });
  }

 private:
  const size_t parties_;
  const Ref<Semaphore> all_ = make_ref<Semaphore>();
  std::array<std::atomic<size_t>, StagedCollective::kMostSteps + 2> arrivals_{};
};

// One collective. What a party brings is written under the group's lock, and read once all have.
struct Meeting final : Object {
  explicit Meeting(std::vector<int> members)
      : parties(std::move(members)), terms(parties.size()), steps(parties.size()) {}

  size_t seat_of(int member) const { return std::ranges::find(parties, member) - parties.begin(); }
  bool awaits(int member) const {
    const size_t seat = seat_of(member);
    return seat < parties.size() && steps[seat].empty();
  }

  // Fills one party's target from the sources of all.
  void collect(size_t seat, size_t step) const {
    const Collective& own = steps[seat][step];
    std::vector<const std::byte*> operands;
    for (size_t other = 0; other < parties.size(); ++other) {
      const auto [offset, bytes] = own.terms.received_from(parties[other]);
      if (bytes == 0) continue;
      const Collective& theirs = steps[other][step];
      const std::byte* from =
          address_of(theirs.source) + theirs.terms.sent_to(parties[seat]).offset;
      std::byte* to = address_of(own.target) + offset;
      if (own.terms.reduces()) {
        operands.push_back(from);
      } else if (from != to) {
        std::memcpy(to, from, bytes);
      }
    }
    if (operands.empty()) return;
    reduce(own.terms.reduction, own.terms.type, operands, address_of(own.target),
           own.terms.received[0]);
  }

  void hand_to(Fabric& fabric) const {
    std::vector<Collective> parts;
    parts.reserve(steps.size());
    for (const std::vector<Collective>& own : steps) parts.push_back(own[0]);
    fabric.carry(std::move(parts), carried);
  }

  const std::vector<int> parties;
  const Timepoint carried = {make_ref<Semaphore>(), 1};  // Signalled by a fabric.
  const Ref<Lockstep> lockstep = make_ref<Lockstep>(parties.size());
  std::vector<Terms> terms;
  std::vector<std::vector<Collective>> steps;
};

Error departure_of(int member) {
  return {ErrorCode::kCancelled, fmt::format("member {} has left the channel", member)};
}

// Matches the parts of collectives.
class LocalGroup final : public Object {
 public:
  explicit LocalGroup(int members) : numbers_(members), has_left_(members) {}

  Ref<Meeting> join(const Terms& terms, const std::vector<Collective>& steps) {
    std::unique_lock guard(mutex_);
    const Line line = terms.line();
    const uint64_t number = numbers_[terms.member][line]++;
    const auto place = open_.try_emplace({line, number}).first;
    if (!place->second) place->second = make_ref<Meeting>(terms.parties());
    Ref<Meeting> meeting = place->second;
    meeting->terms[meeting->seat_of(terms.member)] = terms;
    meeting->steps[meeting->seat_of(terms.member)] = steps;

    std::optional<int> deserter;
    bool is_complete = true;
    for (const int party : meeting->parties) {
      if (!meeting->awaits(party)) continue;
      is_complete = false;
      if (has_left_[party]) deserter = party;
    }
    if (is_complete || deserter) open_.erase(place);
    guard.unlock();

    if (deserter) meeting->lockstep->fail(departure_of(*deserter));
    if (is_complete) settle(*meeting, number);
    return meeting;
  }

  void leave(int member) {
    std::vector<Ref<Meeting>> deserted;
    {
      const std::lock_guard guard(mutex_);
      has_left_[member] = true;
      std::erase_if(open_, [&](const auto& entry) {
        if (!entry.second->awaits(member)) return false;
        deserted.push_back(entry.second);
        return true;
      });
    }
    for (const Ref<Meeting>& meeting : deserted) meeting->lockstep->fail(departure_of(member));
  }

 private:
  using Line = Terms::Line;

  static void settle(const Meeting& meeting, uint64_t number) noexcept try {
    require_agreement(meeting.terms, number);
  } catch (...) {
    meeting.lockstep->fail(current_failure());
  }

  std::mutex mutex_;
  std::vector<std::map<Line, uint64_t>> numbers_;  // Each member's next.
  std::vector<bool> has_left_;
  std::map<std::pair<Line, uint64_t>, Ref<Meeting>> open_;  // Those that still lack a party.
};

class LocalChannel final : public Channel {
 public:
  LocalChannel(Ref<LocalGroup> group, Ref<Fabric> fabric, int member, int size)
      : Channel(member, size), group_(std::move(group)), fabric_(std::move(fabric)) {}
  ~LocalChannel() override { group_->leave(member()); }

  void submit(const Submission& submission, const Collective& collective) override {
    const bool is_carried = fabric_ && fabric_->carries(collective.terms);
    const StagedCollective part = is_carried ? StagedCollective(*fabric_, collective)
                                             : StagedCollective(submission, collective);
    const TimelinePool& timelines = submission.affinity.device->scheduler().timelines();
    Timepoint done[] = {{timelines.semaphore(), 1}};
    Timepoint gate[] = {{timelines.semaphore(), 0}};
    Ref<Meeting> meeting = group_->join(collective.terms, part.steps());
    const Ref<Lockstep> lockstep = meeting->lockstep;
    const size_t seat = meeting->seat_of(member());
    const auto await_the_others = [&] {
      ++gate->value;
      lockstep->relay(timelines, *done, *gate);
      ++done->value;
    };
    try {
      part.load(stage_of(submission, submission.waits, done));
      await_the_others();
      for (size_t step = 0; step < part.steps().size(); ++step) {
        const Submission stage = stage_of(submission, gate, done);
        if (!is_carried) {
          queue_call(stage, [=] { meeting->collect(seat, step); });
        } else if (seat == 0) {
          queue_call(stage, [meeting, fabric = fabric_] { meeting->hand_to(*fabric); });
        } else {
          queue_barrier(stage);
        }
        await_the_others();
      }
      const Timepoint filled[] = {*gate, meeting->carried};
      meeting = nullptr;  // It holds the others' buffers, which must go before their signals.
      part.store(stage_of(submission, {filled, is_carried ? 2U : 1U}, done));
      // A party that is cancelled may have its source overwritten while the others still read it.
      // So none succeeds until all have outlasted the reading.
      await_the_others();
      queue_barrier(stage_of(submission, gate, submission.signals));
    } catch (...) {
      const Error cause = current_failure();  // It has been counted, so it is too late to throw.
      lockstep->fail(cause);
      resolve(submission.signals, &cause);
    }
  }

 private:
  const Ref<LocalGroup> group_;
  const Ref<Fabric> fabric_;  // May be null.
};

}  // namespace

std::vector<Ref<Channel>> open_local_channel(int members) {
  return open_local_channel(members, nullptr);
}

std::vector<Ref<Channel>> open_local_channel(int members, const Ref<Fabric>& fabric) {
  if (members < 1) reject("a channel cannot have {} members", members);
  const Ref<LocalGroup> group = make_ref<LocalGroup>(members);
  std::vector<Ref<Channel>> ends;
  ends.reserve(members);
  for (int member = 0; member < members; ++member) {
    ends.emplace_back(make_ref<LocalChannel>(group, fabric, member, members));
  }
  return ends;
}

}  // namespace plait::hal
