#include "tools/invocation/time_profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>

#include "base/text.h"

namespace plait::tools {
namespace {

using Json = nlohmann::ordered_json;
using Intervals = std::vector<std::pair<int64_t, int64_t>>;

int64_t length_of_union(Intervals intervals) {
  std::ranges::sort(intervals);
  int64_t length = 0;
  int64_t covered = 0;
  for (const auto& [start, end] : intervals) {
    length += std::max<int64_t>(end - std::max(start, covered), 0);
    covered = std::max(covered, end);
  }
  return length;
}

double median_us(std::vector<int64_t> samples) {
  std::ranges::sort(samples);
  return microseconds(samples[(samples.size() - 1) / 2]);
}

std::string prediction_text(int64_t nanoseconds) {
  return nanoseconds != 0 ? fmt::format("{:.1f}", microseconds(nanoseconds)) : "-";
}

Json prediction_json(int64_t nanoseconds) {
  return nanoseconds != 0 ? Json(microseconds(nanoseconds)) : Json();
}

}  // namespace

TimeProfile::TimeProfile(const Recording& recording)
    : recording_(recording), devices_(recording.devices.size()) {
  Intervals pending;
  std::vector<Intervals> working(devices_.size());
  for (const auto& [id, operation] : recording.operations) {
    add_dispatches(operation);
    add_crossings(operation);
    Device& device = devices_[operation.device];
    (operation.is_copy() ? device.copy_ns : device.compute_ns) +=
        operation.end_ns - operation.start_ns;
    working[operation.device].emplace_back(operation.start_ns, operation.end_ns);
    pending.emplace_back(operation.submit_ns, operation.signal_ns);
  }
  elapsed_ns_ = length_of_union(pending);
  for (size_t i = 0; i < devices_.size(); ++i) devices_[i].busy_ns = length_of_union(working[i]);
}

// On a GPU one dispatch may be several launches, which share its label.
void TimeProfile::add_dispatches(const Recording::Operation& operation) {
  std::map<std::string_view, size_t> places;
  for (const Recording::Dispatch& dispatch : operation.dispatches) {
    const auto [place, is_new] = places.emplace(dispatch.name, places.size());
    Dispatch& row = dispatches_[{operation.step, place->second}];
    if (row.measured.empty()) row = {dispatch.name, dispatch.device, dispatch.predicted_ns};
    if (is_new) row.measured.push_back(0);
    row.measured.back() += dispatch.end_ns - dispatch.start_ns;
  }
}

void TimeProfile::add_crossings(const Recording::Operation& operation) {
  int64_t ready_ns = operation.submit_ns;
  std::set<int64_t> sharers;
  for (const Recording::Operation* producer : recording_.producers_of(operation)) {
    ready_ns = std::max(ready_ns, producer->signal_ns);
    if (!producer->is_copy() && producer->device != operation.device) {
      sharers.insert(static_cast<int64_t>(producer->device));
    }
  }
  const auto add = [&](int64_t from, int64_t to, const Crossing& first, int64_t copy_ns) {
    Crossing& row = crossings_.try_emplace({operation.step, from, to}, first).first->second;
    row.copy.push_back(copy_ns);
    // A GPU may start before the host has seen the signal.
    row.delay.push_back(std::max<int64_t>(operation.start_ns - ready_ns, 0));
  };
  if (operation.is_copy()) {
    return add(operation.source, operation.target,
               {operation.name, operation.bytes, operation.predicted_ns},
               operation.end_ns - operation.start_ns);
  }
  for (const int64_t sharer : sharers) add(sharer, static_cast<int64_t>(operation.device), {}, 0);
}

double TimeProfile::use_of(const Device& device) const {
  return elapsed_ns_ > 0 ? microseconds(device.busy_ns) / microseconds(elapsed_ns_) : 0;
}

std::string TimeProfile::table() const {
  const auto name_of = [&](int64_t device) { return printable(recording_.device_name(device)); };
  std::string text = " step  device      predicted, us  measured, us  dispatch\n";
  for (const auto& [key, row] : dispatches_) {
    text += fmt::format(
        "{:5}  {:10} {:>14} {:13.1f}  {}\n", key.first, name_of(static_cast<int64_t>(row.device)),
        prediction_text(row.predicted_ns), median_us(row.measured), printable(row.label));
  }
  text += fmt::format("\n device       compute, us   copies, us  use of {:.1f} us\n",
                      microseconds(elapsed_ns_));
  for (int64_t index = 0; const Device& device : devices_) {
    text += fmt::format(" {:10} {:13.1f} {:12.1f}  {:.0f}%\n", name_of(index++),
                        microseconds(device.compute_ns), microseconds(device.copy_ns),
                        100 * use_of(device));
  }
  if (crossings_.empty()) return text;
  text += "\n step  from       to               bytes  predicted, us  copy, us  delay, us  value\n";
  for (const auto& [key, row] : crossings_) {
    const auto [step, from, to] = key;
    text +=
        fmt::format("{:5}  {:10} {:10} {:11} {:>14} {:9.1f} {:10.1f}  {}\n", step, name_of(from),
                    name_of(to), row.bytes, prediction_text(row.predicted_ns), median_us(row.copy),
                    median_us(row.delay), row.bytes != 0 ? printable(row.label) : "(no copy)");
  }
  return text;
}

std::string TimeProfile::json() const {
  Json root = {{"elapsed_us", microseconds(elapsed_ns_)},
               {"dispatches", Json::array()},
               {"devices", Json::array()},
               {"crossings", Json::array()}};
  for (const auto& [key, row] : dispatches_) {
    root["dispatches"].push_back({{"step", key.first},
                                  {"device", recording_.devices[row.device].name},
                                  {"label", row.label},
                                  {"samples", row.measured.size()},
                                  {"predicted_us", prediction_json(row.predicted_ns)},
                                  {"measured_us", median_us(row.measured)}});
  }
  for (size_t i = 0; i < devices_.size(); ++i) {
    root["devices"].push_back({{"name", recording_.devices[i].name},
                               {"spec", recording_.devices[i].spec},
                               {"compute_us", microseconds(devices_[i].compute_ns)},
                               {"copy_us", microseconds(devices_[i].copy_ns)},
                               {"use", use_of(devices_[i])}});
  }
  for (const auto& [key, row] : crossings_) {
    const auto [step, from, to] = key;
    root["crossings"].push_back({{"step", step},
                                 {"from", recording_.device_name(from)},
                                 {"to", recording_.device_name(to)},
                                 {"value", row.label},
                                 {"bytes", row.bytes},
                                 {"predicted_us", prediction_json(row.predicted_ns)},
                                 {"copy_us", median_us(row.copy)},
                                 {"delay_us", median_us(row.delay)}});
  }
  // Names come from a model, and need not be UTF-8.
  return root.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace plait::tools
