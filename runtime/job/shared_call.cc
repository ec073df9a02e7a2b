#include "runtime/job/shared_call.h"

#include <utility>

#include "base/hal_abi.h"
#include "drivers/mpi/channel.h"
#include "drivers/mpi/stand_in.h"
#include "drivers/mpi/wire.h"

namespace plait::runtime {
namespace {

enum class GlobalLocation : uint8_t { kUnused, kOnFirstRank, kElsewhere };

void write_type(drivers::mpi::WireWriter& note, const Tensor& tensor) {
  note.put(tensor.element_type()).put(uint64_t{tensor.shape().size()});
  for (const int64_t extent : tensor.shape()) note.put(extent);
}

Ref<Tensor> read_absent_tensor(drivers::mpi::WireReader& note, const Job& job) {
  const auto type = note.get<ElementType>();
  std::vector<int64_t> shape(note.get<uint64_t>());
  for (int64_t& extent : shape) extent = note.get<int64_t>();
  return absent_tensor(job, type, shape);
}

Ref<hal::Fence> both(const HalHost& host, const hal::Fence* first, const hal::Fence* second) {
  const std::array fences = {first, second};
  return host.binding.timelines().join(fences);
}

}  // namespace

Ref<Tensor> absent_tensor(const Job& job, ElementType type, std::span<const int64_t> shape) {
  return make_ref<Tensor>(nullptr, job.device_on(0).allocate(byte_size(type, shape)), 0, type,
                          shape);
}

SharedCall::~SharedCall() {
  end_bytecode();
  if (is_announced_) job_->leave(lane_);
}

void SharedCall::end_bytecode() noexcept {
  if (std::exchange(is_in_bytecode_, false)) --job_->calls_in_bytecode();
}

const Error& SharedCall::fail(const Error& cause) noexcept {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a copy could throw.
  return is_announced_ ? job_->fail_call(lane_, cause) : cause;
}

// Calls whose bytecode overlaps would draw in another order on each rank. So only one that is alone
// goes on with the context's count, and each of the rest takes a range far above that.
int64_t SharedCall::draw(Draws& draws) {
  constexpr uint64_t kRanges = uint64_t{1} << 24;
  if (!next_draw_) next_draw_ = (kRanges + lane_ % kRanges) << 32;
  ++draws.count;
  return (*next_draw_)++;
}

void SharedCall::begin(const HalHost& host, size_t module, size_t function,
                       std::span<const Ref<TensorHandle>> inputs) {
  const std::span<Ref<Tensor>> state =
      host.turn != nullptr ? host.turn->values() : std::span<Ref<Tensor>>();
  if (job_->rank() != 0) {
    job_->enter(lane_, host.cancellation);
    PLAIT_ASSERT(globals_.size() == state.size());
    for (size_t i = 0; i < state.size(); ++i) {
      if (globals_[i]) state[i] = std::move(*globals_[i]);
    }
    return;
  }
  is_in_bytecode_ = true;
  if (job_->calls_in_bytecode()++ == 0) next_draw_ = host.draws.count.load();
  drivers::mpi::WireWriter note;
  note.put(next_draw_).put(module).put(function).put(inputs.size());
  for (const Ref<TensorHandle>& input : inputs) write_type(note, *input->tensor());
  for (const Ref<Tensor>& value : state) {
    const bool is_here = value && job_->rank_of(*value->buffer()) == 0;
    note.put(is_here ? GlobalLocation::kOnFirstRank
             : value ? GlobalLocation::kElsewhere
                     : GlobalLocation::kUnused);
    if (is_here) write_type(note, *value);
  }
  Job::Announcement announced = job_->announce(note.take());
  lane_ = announced.lane;
  is_announced_ = true;
  others_left_ = std::move(announced.others_left);
  job_->enter(lane_, host.cancellation);
}

SharedCall::Order SharedCall::read_order(std::string_view announced) {
  drivers::mpi::WireReader note(announced);
  next_draw_ = note.get<std::optional<int64_t>>();
  Order order = {note.get<size_t>(), note.get<size_t>()};
  order.inputs.resize(note.get<size_t>());
  for (Ref<TensorHandle>& input : order.inputs)
    input = TensorHandle::of(read_absent_tensor(note, *job_));
  while (!note.rest().empty()) {
    const auto location = note.get<GlobalLocation>();
    std::optional<Ref<Tensor>>& global = globals_.emplace_back();
    if (location == GlobalLocation::kUnused) global.emplace();
    if (location == GlobalLocation::kOnFirstRank) global = read_absent_tensor(note, *job_);
  }
  return order;
}

Ref<hal::Fence> SharedCall::post(const HalHost& host, const Crossing& crossing, int peer,
                                 bool is_receive) {
  const drivers::mpi::Ticket ticket = {lane_, messages_};
  Ref<hal::Fence> done = host.binding.timelines().one_shot();
  // The remote buffer's own stand-in, if it has one, is the device that traces should name.
  hal::Device* remote = (is_receive ? crossing.source : crossing.target).home();
  if (remote == nullptr || job_->rank_of(remote) != peer) remote = &job_->device_on(peer);
  hal::Submission submission = host.submission({remote}, crossing.wait, *done, crossing.step);
  const uint64_t receiver = is_receive ? job_->rank() : peer;
  submission.serial = kMessageId | ((ticket.lane << 32) + messages_ * job_->size() + receiver);
  if (is_receive) {
    drivers::mpi::queue_receive(submission, crossing.target, crossing.target_offset, crossing.bytes,
                                ticket);
  } else {
    drivers::mpi::queue_send(submission, crossing.source, crossing.source_offset, crossing.bytes,
                             ticket);
  }
  return done;
}

Ref<hal::Fence> SharedCall::move(const HalHost& host, const Crossing& crossing) {
  ++messages_;
  const int from = job_->rank_of(crossing.source), to = job_->rank_of(crossing.target);
  if (job_->rank() == from) return post(host, crossing, to, false);
  if (job_->rank() == to) return post(host, crossing, from, true);
  return Ref(crossing.wait);
}

Ref<hal::Fence> SharedCall::broadcast(HalHost& host, const Crossing& crossing) {
  ++messages_;
  const int from = job_->rank_of(crossing.source);
  if (job_->rank() != from) return post(host, crossing, from, true);
  const Tensor bytes(nullptr, Ref(&crossing.source), crossing.source_offset, ElementType::kU8,
                     {&crossing.bytes, 1});
  const Ref<hal::Fence> copied =
      host.copy(crossing.wait, bytes, crossing.target, crossing.target_offset);
  const Crossing onward = {copied.get(),    crossing.target,        crossing.target_offset,
                           crossing.target, crossing.target_offset, crossing.bytes};
  Ref<hal::Fence> done = copied;
  for (int peer = 0; peer < job_->size(); ++peer) {
    if (peer != from) done = both(host, done.get(), post(host, onward, peer, false).get());
  }
  return done;
}

Ref<hal::Fence> SharedCall::gather(HalHost& host, hal::Fence* ready,
                                   std::span<Ref<Tensor>> tensors) {
  Ref all(ready);
  for (Ref<Tensor>& tensor : tensors) {
    if (job_->rank_of(*tensor->buffer()) == 0) continue;
    const int64_t bytes = tensor->bytes();
    Ref<hal::Buffer> room = job_->rank() == 0 ? host.binding.allocate(kHostDevice, bytes)
                                              : job_->device_on(0).allocate(bytes);
    if (bytes != 0) {
      const Crossing crossing = {ready, *tensor->buffer(), tensor->offset(), *room, 0, bytes};
      all = both(host, all.get(), move(host, crossing).get());
    }
    tensor = make_ref<Tensor>(nullptr, std::move(room), 0, tensor->element_type(), tensor->shape());
  }
  return all;
}

Ref<hal::Fence> SharedCall::conclude(HalHost& host, hal::Fence* done,
                                     std::span<Ref<Tensor>> results) {
  end_bytecode();
  return both(host, gather(host, done, results).get(), others_left_.get());
}

std::span<const Ref<hal::Channel>> SharedCall::channel_among(
    const std::vector<hal::Device*>& members) {
  std::vector<Ref<hal::Channel>>& ends = channels_[members];
  if (!ends.empty()) return ends;
  std::vector<int> ranks;
  ranks.reserve(members.size());
  for (const hal::Device* member : members) ranks.push_back(job_->rank_of(member));
  const auto stream = static_cast<uint32_t>(channels_.size());
  return ends = drivers::mpi::open_channel(job_->transport(), ranks, lane_, stream);
}

}  // namespace plait::runtime
