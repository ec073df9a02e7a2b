#include "runtime/job/relay.h"

#include <new>
#include <span>
#include <utility>
#include <vector>

#include "runtime/reporter.h"

namespace plait::runtime {
namespace {

enum class Report : uint8_t { kDispatch, kOperation };

}  // namespace

using drivers::mpi::WireReader;
using drivers::mpi::WireWriter;

void Relay::add(plait_dispatch_info dispatch) noexcept try {
  dispatch.operation = unique(dispatch.operation);
  dispatch.start_ns += ahead_ns_;
  dispatch.end_ns += ahead_ns_;
  append(WireWriter().put(Report::kDispatch).put_text(dispatch.label).put(dispatch));
} catch (const std::bad_alloc&) {
  return;
}

void Relay::add(plait_operation_info operation) noexcept try {
  operation.id = unique(operation.id);
  for (int64_t* time :
       {&operation.submit_ns, &operation.start_ns, &operation.end_ns, &operation.signal_ns}) {
    *time += ahead_ns_;
  }
  WireWriter report;
  report.put(Report::kOperation).put_text(operation.label).put(operation);
  for (const uint64_t id : std::span(operation.waits, operation.wait_count)) report.put(unique(id));
  append(report);
} catch (const std::bad_alloc&) {
  return;
}

void Relay::append(WireWriter& report) {
  const std::scoped_lock lock(mutex_);
  reports_ += report.take();
}

std::string Relay::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(reports_, {});
}

void Relay::deliver(std::string_view taken, Reporter& reporter) {
  for (WireReader reader(taken); !reader.rest().empty();) {
    const auto kind = reader.get<Report>();
    const std::string label(reader.get_text());
    if (kind == Report::kDispatch) {
      auto dispatch = reader.get<plait_dispatch_info>();
      dispatch.label = label.c_str();
      reporter.publish(dispatch);
      continue;
    }
    auto operation = reader.get<plait_operation_info>();
    std::vector<uint64_t> waits(operation.wait_count);
    for (uint64_t& id : waits) id = reader.get<uint64_t>();
    operation.label = label.c_str();
    operation.waits = waits.data();
    reporter.publish(operation);
  }
}

}  // namespace plait::runtime
