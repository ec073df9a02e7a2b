#include "runtime/imports/collective_imports.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "drivers/registry.h"
#include "hal/channel.h"
#include "hal/failure.h"
#include "hal/waiter.h"
#include "plait/plait.h"
#include "runtime/imports/hal_host.h"
#include "runtime/job/shared_call.h"

namespace plait::runtime {
namespace {

using ChannelEnds = std::span<const Ref<hal::Channel>>;

// The arguments of hal.collective.
struct CollectiveOrder {
  struct Part {
    hal::Region source;
    hal::Region target;
    int64_t width = 0;
    int64_t rows = 0;
  };

  CollectiveOrder(vm::NativeCall& call, hal::BlockPool& blocks, size_t members)
      : wait(call.object_or_null<hal::Fence>("a fence")),
        kind(take_code<hal::Terms::Kind>(call, hal::Terms::Kind::kBroadcast, "collective")),
        reduction(take_code<hal::Reduction>(call, hal::Reduction::kMax, "reduction")),
        type(take_element_type(call)),
        root(call.integer()),
        parts(&blocks, members) {
    if (call.remaining(vm::Kind::Reference) != 2 * members ||
        call.remaining(vm::Kind::Integer) != 4 * members || root < 0 || root >= members) {
      reject("the module's {} does not fit its channel of {}", name_of(kind), members);
    }
    for (Part& part : parts) {
      for (hal::Region* region : {&part.source, &part.target})
        *region = {Ref(call.object_or_null<hal::Buffer>("a buffer")), call.integer()};
      part.width = call.integer();
      part.rows = call.integer();
    }
  }

  template <typename Code>
  static Code take_code(vm::NativeCall& call, Code last, const char* what) {
    const int64_t code = call.integer();
    if (code < 0 || code > static_cast<int64_t>(last))
      reject("the module uses unknown {} {}", what, code);
    return static_cast<Code>(code);
  }

  int64_t count(size_t from, size_t to) const {
    int64_t product = 0;
    if (__builtin_mul_overflow(parts[from].width, parts[to].rows, &product))
      reject("{}: its size overflows", name_of(kind));
    return product;
  }

  bool is_empty() const {
    return std::ranges::all_of(parts, [](const Part& part) { return part.width == 0; }) ||
           std::ranges::all_of(parts, [](const Part& part) { return part.rows == 0; });
  }

  // What a member has in the end.
  int64_t target_bytes(size_t member) const {
    const bool reduces =
        kind == hal::Terms::Kind::kAllReduce || kind == hal::Terms::Kind::kReduceScatter;
    int64_t elements = 0;
    for (size_t from = 0; from < (reduces ? 1 : parts.size()); ++from)
      elements += count(from, member);
    return elements * size_of(type);
  }

  hal::Fence* const wait;  // May be null.
  const hal::Terms::Kind kind;
  const hal::Reduction reduction;
  const ElementType type;
  const int64_t root;
  hal::SmallArray<Part, 8> parts;
};

// The HAL broadcasts in place, but the root's source is not its target.
void broadcast_from_root(const HalHost& host, const CollectiveOrder& order,
                         hal::Submission submission, hal::Channel& end) {
  const auto& [source, target, width, rows] = order.parts[order.root];
  if (!source.buffer || !target.buffer) reject("the module's broadcast lacks a buffer");
  const Ref<hal::Fence> sent = host.binding.timelines().one_shot();
  hal::queue_broadcast(hal::stage_of(submission, submission.waits, sent->timepoints()), end,
                       order.type, source, width, end.member());
  submission.waits = sent->timepoints();
  hal::queue_copy(submission, *source.buffer, source.offset, *target.buffer, target.offset,
                  width * size_of(order.type));
}

void submit_member(const HalHost& host, const CollectiveOrder& order,
                   const hal::Submission& submission, hal::Channel& end) {
  const size_t member = end.member();
  hal::BlockPool& blocks = host.binding.timelines().blocks();
  const hal::SmallArray<int64_t, 8> sent(&blocks, end.size()), received(&blocks, end.size());
  for (size_t other = 0; other < sent.size(); ++other) {
    sent[other] = order.count(member, other);
    received[other] = order.count(other, member);
  }
  const auto& [source, target, width, rows] = order.parts[member];
  using enum hal::Terms::Kind;
  switch (order.kind) {
    case kAllReduce:
      return queue_all_reduce(submission, end, order.reduction, order.type, source, target, width);
    case kAllGather: return queue_all_gather(submission, end, order.type, source, target, received);
    case kReduceScatter:
      return queue_reduce_scatter(submission, end, order.reduction, order.type, source, target,
                                  sent);
    case kAllToAll:
      return queue_all_to_all(submission, end, order.type, source, sent, target, received);
    default:
      if (member == order.root) return broadcast_from_root(host, order, submission, end);
      queue_broadcast(submission, end, order.type, target, received[order.root],
                      static_cast<int>(order.root));
  }
}

// A channel takes several operations for a member's part. The observer hears of one, which lasts
// from `wait` until `done`. Gives a fence that follows the report.
Ref<hal::Fence> observe_member(const HalHost& host, hal::Summary summary,
                               const Ref<hal::Fence>& wait, const Ref<hal::Fence>& done) {
  const hal::TimelinePool& timelines = host.binding.timelines();
  Ref<hal::Fence> reported = timelines.one_shot();
  summary.serial = host.observer->next_serial();
  summary.submitted = hal::Clock::now();
  reported->timepoints()[0].semaphore->set_signaller(summary.serial);
  // These two run in callbacks, which must not throw.
  const auto give_up = [reported] {
    const Error cause = hal::current_failure();
    hal::resolve(reported->timepoints(), &cause);
  };
  const auto report = [=, observer = Ref(host.observer)](hal::Summary timed) {
    try {
      hal::PooledVector<hal::WaitLink> waits(&timelines.blocks());
      for (const hal::Timepoint& timepoint : hal::timepoints_of(wait.get()))
        waits.push_back({timepoint});
      timed.waits = waits;
      timed.thread = gettid();
      timed.end = timed.signalled = hal::Clock::now();
      observer->conclude(timed);
      hal::resolve(reported->timepoints());
    } catch (...) {
      give_up();
    }
  };
  timelines.when_resolved(hal::timepoints_of(wait.get()), [=](const Error*) mutable {
    summary.start = hal::Clock::now();
    try {
      timelines.when_resolved(done->timepoints(), [=](const Error* cause) {
        cause != nullptr ? hal::resolve(reported->timepoints(), cause) : report(summary);
      });
    } catch (...) {
      give_up();
    }
  });
  return reported;
}

// Runs what it has gathered when it goes.
struct DeferredWork : hal::Waiter::Agenda {
  ~DeferredWork() { run(); }
};

// Logical devices that do collectives together. Thread-safe.
class DeviceGroup final : public Object {
 public:
  DeviceGroup(const Binding& binding, std::span<const int64_t> indices) {
    if (indices.empty()) reject("the module opens a channel that has no members");
    for (const int64_t index : indices) {
      devices_.push_back(binding.device(index));
      if (devices_.back() == nullptr) reject("the host cannot be a member of a channel");
      spans_ranks_ |= devices_.back()->info().stands_in_for != devices_[0]->info().stands_in_for;
    }
    if (!spans_ranks_ && !devices_[0]->info().stands_in_for)
      ends_ = drivers::open_channel(devices_);
  }

  size_t size() const { return devices_.size(); }

  // Gives a fence for the parts of this rank.
  Ref<hal::Fence> submit(HalHost& host, const CollectiveOrder& order, const schema::StepT* step) {
    if (spans_ranks_) {
      if (host.shared == nullptr)
        fail(ErrorCode::kUnsupported, "the module does a collective while it is loading");
      return submit_parts(host, order, step, host.shared->channel_among(devices_));
    }
    if (devices_[0]->info().stands_in_for) return Ref(order.wait);
    // A channel matches parts by their order, so those of overlapping calls must not mingle. They
    // start only once the lock has gone: a device with no threads would do its work here, and
    // whatever that releases may come back for another collective.
    DeferredWork parts;
    const std::scoped_lock lock(mutex_);
    if (ends_.empty() || ends_[0]->is_broken()) ends_ = drivers::open_channel(devices_);
    parts.gather();
    try {
      return submit_parts(host, order, step, ends_);
    } catch (...) {
      ends_.clear();  // Some members may be a part ahead. This fails just those parts.
      throw;
    }
  }

 private:
  Ref<hal::Fence> submit_parts(HalHost& host, const CollectiveOrder& order,
                               const schema::StepT* step, ChannelEnds ends) const {
    const hal::TimelinePool& timelines = host.binding.timelines();
    const hal::SmallArray<Ref<hal::Fence>, 8> fences(&timelines.blocks(), size());
    host.fences.clear();
    for (size_t member = 0; member < size(); ++member) {
      if (!ends[member]) continue;
      const Ref<hal::Fence> done = fences[member] = timelines.one_shot();
      hal::Submission submission = host.submission({devices_[member]}, order.wait, *done);
      submission.observer = nullptr;
      if (host.observer != nullptr) {
        const hal::DeviceInfo* info = &devices_[member]->info();
        fences[member] = observe_member(host,
                                        {.kind = hal::Activity::Kind::kCopy,
                                         .origin = step,
                                         .device = info,
                                         .queue = PLAIT_COLLECTIVE_QUEUE,
                                         .bytes = order.target_bytes(member),
                                         .source = info,
                                         .target = info},
                                        Ref(order.wait), done);
      }
      try {
        submit_member(host, order, submission, *ends[member]);
      } catch (...) {
        const Error cause = hal::current_failure();
        hal::resolve(done->timepoints(), &cause);
        throw;
      }
      host.fences.push_back(fences[member].get());
    }
    return host.fences.empty() ? Ref(order.wait) : host.join_fences();
  }

  std::vector<hal::Device*> devices_;  // The context keeps them open.
  bool spans_ranks_ = false;
  std::mutex mutex_;
  std::vector<Ref<hal::Channel>> ends_;  // If all the members are in this process.
};

}  // namespace

void open_group(vm::NativeCall& call) {
  call.give(make_ref<DeviceGroup>(host_of(call).binding, take_other_integers(call)));
}

void do_collective(vm::NativeCall& call) {
  HalHost& host = host_of(call);
  const schema::StepT* step = take_step(host);
  auto& group = call.object<DeviceGroup>("a channel");
  const CollectiveOrder order(call, host.binding.timelines().blocks(), group.size());
  call.give(order.is_empty() ? Ref(order.wait) : group.submit(host, order, step));
}

}  // namespace plait::runtime
