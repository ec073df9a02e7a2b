#include "compiler/schedule/task_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/kernel_abi.h"
#include "compiler/schedule/chains.h"
#include "compiler/schedule/collective_cost.h"
#include "compiler/schedule/cost_model.h"
#include "compiler/schedule/footprint.h"
#include "compiler/schedule/input_window.h"

namespace plait::compiler {
namespace {

std::vector<int> order_by_urgency(const TaskGraph& graph) {
  std::vector<double> to_go(graph.tasks.size());
  for (int index = graph.task_count() - 1; index >= 0; --index) {
    const TaskGraph::Task& task = graph.tasks[index];
    to_go[index] +=
        task.pin == TaskGraph::kNone ? std::ranges::min(task.seconds) : task.seconds[task.pin];
    for (const int read : task.reads) {
      const int producer = graph.buffers[read].producer;
      if (producer != TaskGraph::kNone) to_go[producer] = std::max(to_go[producer], to_go[index]);
    }
    if (task.collective == TaskGraph::kNone) continue;
    for (const int sender : graph.senders[task.collective])
      to_go[sender] = std::max(to_go[sender], to_go[index]);
  }
  std::vector<int> order(graph.tasks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int index) { return std::pair(-to_go[index], index); });
  return order;
}

// For TaskGraph::Buffer::sent_bytes.
std::vector<double> bytes_sent_of(const ir::Function& function, ir::ValueId value,
                                  std::span<const ir::ValueId> users, int device_count,
                                  Sizes& sizes) {
  if (function.ops[value].kind != ir::OpKind::kInput) return {};
  std::set<int> readers;
  for (const ir::ValueId user : users) {
    const std::optional<int>& pin = function.ops[user].device;
    if (!pin || *pin >= device_count) return {};
    readers.insert(*pin);
  }
  std::vector<double> bytes(device_count);
  for (const int device : readers)
    bytes[device] = bounded_bytes(sent_type(function, value, users, device), sizes);
  return bytes;
}

}  // namespace

TaskGraph::TaskGraph(const ir::Function& function, std::span<const ir::Dispatch> dispatches,
                     const Profile& profile)
    : profile(profile) {
  Sizes typical = Sizes::typical();
  Sizes budgeted(budgeted_extent);
  const std::vector<bool> returned = function.returned();
  const std::vector<std::vector<ir::ValueId>> users = function.users();
  std::vector<int> plain(function.ops.size(), kNone);
  std::vector<int> packed = plain;
  const auto use = [&](ir::ValueId value, int& buffer) {
    if (buffer == kNone) {
      const ir::Op& op = function.ops[value];
      const auto alignment = static_cast<double>(kBufferAlignment);
      buffer = static_cast<int>(buffers.size());
      buffers.push_back(
          {.producer = op.runs_on_device() ? task_count() : kNone,
           .constant = op.is_constant(),
           .returned = returned[value],
           .bytes = bounded_bytes(op.type, typical),
           .held_bytes = std::ceil(bounded_bytes(op.type, budgeted) / alignment) * alignment,
           .sent_bytes = bytes_sent_of(function, value, users[value], device_count(), typical)});
    }
    buffers[buffer].last_use = task_count();
    return buffer;
  };

  const ir::Collectives collectives = ir::collectives_of(function);
  for (const ir::Dispatch& dispatch : dispatches) {
    const Demand demand(function, dispatch, typical);
    const ir::Op& first = function.ops[dispatch.ops[0]];
    Task task;
    if (first.device) task.pin = *first.device % device_count();
    for (const ir::ValueId value : dispatch.reads) {
      // Products get a copy of their own of a weight that is also read as it is.
      const bool will_be_packed = demand.products > 0 && function.ops[value].is_constant();
      task.reads.push_back(use(value, will_be_packed ? packed[value] : plain[value]));
    }
    for (const ir::ValueId value : dispatch.writes) task.writes.push_back(use(value, plain[value]));
    // What is updated for the caller stays on its device, and need not come or go.
    if (returned[dispatch.ops[0]] && updates_callers_tensor(function, first)) {
      const ir::ValueId destination = first.update.value().destination();
      buffers[use(destination, plain[destination])].bytes = 0;
      buffers[task.writes[0]].bytes = 0;
    }
    for (const DeviceProfile& device : profile) task.seconds.push_back(demand.seconds_on(device));
    if (const std::optional<ir::Member>& member = first.member) {
      if (member->place == 0) {
        const ir::ValueId whole = member->collective;
        std::ranges::fill(task.seconds, collective_seconds(function, whole, collectives.at(whole),
                                                           typical, profile));
        senders.emplace_back();
        for (const ir::ValueId source : function.ops[whole].operands())
          senders.back().push_back(buffers[plain[source]].producer);
      } else {
        task.seconds = tasks.back().seconds;
      }
      task.collective = static_cast<int>(senders.size()) - 1;
    }
    tasks.push_back(std::move(task));
  }
  by_urgency = order_by_urgency(*this);
}

Rehearsal::Rehearsal(const TaskGraph& graph)
    : graph_(graph),
      device_of_(graph.tasks.size()),
      end_of_(graph.tasks.size()),
      present_(graph.buffers.size() * graph.profile.size()),
      idle_at_(graph.profile.size()),
      busy_(idle_at_),
      returning_(idle_at_),
      submitting_(idle_at_) {}

Rehearsal::Slot Rehearsal::try_out(int task, int device) const {
  const DeviceProfile& profile = graph_.profile[device];
  Slot slot = {.end = idle_at_[device]};
  bool starts_partition = idle_at_[device] == 0;
  if (const int collective = graph_.tasks[task].collective; collective != TaskGraph::kNone) {
    for (const int sender : graph_.senders[collective])
      slot.end = std::max(slot.end, end_of_[sender]);
    starts_partition = true;  // In truth, its first reader does.
  }
  for (const int read : graph_.tasks[task].reads) {
    const TaskGraph::Buffer& buffer = graph_.buffers[read];
    if (buffer.constant || present_[cell(read, device)]) continue;
    const bool is_input = buffer.producer == TaskGraph::kNone;
    const LinkProfile& link = is_input ? profile.host : profile.links[device_of_[buffer.producer]];
    const double ready = (is_input ? 0 : end_of_[buffer.producer]) + link.latency;
    const double copy = buffer.bytes_to(device) / link.bandwidth;
    slot = {std::max(slot.end, ready) + copy, slot.busy + copy};
    starts_partition |= !is_input;
  }
  const double own = graph_.tasks[task].seconds[device] + (starts_partition ? profile.submit : 0);
  return {slot.end + own, slot.busy + own, starts_partition};
}

void Rehearsal::run(int task, int device) {
  const Slot slot = try_out(task, device);
  device_of_[task] = device;
  end_of_[task] = idle_at_[device] = slot.end;
  busy_[device] += slot.busy;
  if (slot.starts_partition) {
    submitting_[graph_.profile[device].machine] += graph_.profile[device].submit;
    ++partitions_;
  }
  for (const int read : graph_.tasks[task].reads) present_[cell(read, device)] = true;
  for (const int write : graph_.tasks[task].writes) {
    present_[cell(write, device)] = true;
    if (!graph_.buffers[write].returned) continue;
    const LinkProfile& link = graph_.profile[device].host;
    const double copy = graph_.buffers[write].bytes / link.bandwidth;
    returning_[device] += link.latency + copy;
    busy_[device] += copy;
  }
}

double Rehearsal::latency() const {
  std::vector<double> ends = idle_at_;
  for (size_t device = 0; device < ends.size(); ++device) ends[device] += returning_[device];
  return end_of_call(ends, graph_.profile);
}

double Rehearsal::seconds_per_request() const {
  return std::max(std::ranges::max(busy_), std::ranges::max(submitting_));
}

std::vector<MemoryNeed> memory_needs(const TaskGraph& graph, const Assignment& devices) {
  std::vector<MemoryNeed> needs(graph.profile.size());
  std::vector<bool> held(graph.buffers.size() * needs.size());
  // Its maker seldom learns that another device has finished with a value.
  std::vector<bool> crosses(graph.buffers.size());
  for (int task = 0; task < graph.task_count(); ++task) {
    const int device = devices[task];
    for (const int read : graph.tasks[task].reads) {
      const TaskGraph::Buffer& buffer = graph.buffers[read];
      const bool is_own = buffer.producer != TaskGraph::kNone && devices[buffer.producer] == device;
      if (is_own || held[read * needs.size() + device]) continue;
      held[read * needs.size() + device] = true;
      crosses[read] = true;
      (buffer.constant ? needs[device].constants : needs[device].lasting) += buffer.held_bytes;
    }
  }

  const auto lasts = [&](int buffer) { return crosses[buffer] || graph.buffers[buffer].returned; };
  std::vector<double> live(needs.size());
  for (int task = 0; task < graph.task_count(); ++task) {
    const int device = devices[task];
    for (const int write : graph.tasks[task].writes) {
      (lasts(write) ? needs[device].lasting : live[device]) += graph.buffers[write].held_bytes;
    }
    needs[device].passing = std::max(needs[device].passing, live[device]);
    for (const int read : graph.tasks[task].reads) {
      const TaskGraph::Buffer& buffer = graph.buffers[read];
      if (!lasts(read) && buffer.last_use == task) live[device] -= buffer.held_bytes;
    }
  }
  return needs;
}

}  // namespace plait::compiler
