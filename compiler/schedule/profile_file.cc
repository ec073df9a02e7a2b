#include "compiler/schedule/profile_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "compiler/schedule/json.h"

namespace plait::compiler {
namespace {

constexpr std::string_view kProfileFormat = "plait-profile";
constexpr int kProfileVersion = 1;
// Within these, no predicted time overflows.
constexpr double kMostSeconds = 1e3;
constexpr double kMostRate = 1e30;
// Each device has a link from each other.
constexpr int64_t kMostClusterDevices = 4096;

double read_seconds(const JsonValue& value) {
  return value.number("a time in seconds", 0, kMostSeconds);
}

double read_rate(const JsonValue& value) { return value.number("a rate per second", 1, kMostRate); }

LinkProfile read_link(const JsonValue& object) {
  object.allow_keys({"latency", "bandwidth"});
  LinkProfile link = {.latency = read_seconds(object.at("latency"))};
  if (!object.at("bandwidth").is_null()) link.bandwidth = read_rate(object.at("bandwidth"));
  return link;
}

// How many of its kind a host or a device stands for.
int64_t read_count(const JsonValue& object) {
  return object.has("count") ? object.at("count").integer(1, kMostClusterDevices) : 1;
}

std::string read_host_name(const JsonValue& host) {
  std::string name = host.has("name") ? host.at("name").text() : "host";
  if (name.empty() || name.find_first_of("=,") != name.npos)
    host.at("name").refuse("expected a name without commas or equals signs, got " + quote(name));
  return name;
}

// All but its links. The object may also have the key `extra`.
DeviceProfile read_speeds(const JsonValue& object, const std::string& extra) {
  object.allow_keys({"spec", "product_rate", "small_product_rate", "other_rate", "stream_rate",
                     "bandwidth", "launch", "submit", "host", extra});
  const DeviceSpec spec = object.at("spec").device();
  DeviceProfile device = {.spec = spec.to_string(),
                          .is_gpu = spec.kinds.front() != "cpu",
                          .product_rate = read_rate(object.at("product_rate")),
                          .other_rate = read_rate(object.at("other_rate")),
                          .bandwidth = read_rate(object.at("bandwidth")),
                          .launch = read_seconds(object.at("launch")),
                          .submit = read_seconds(object.at("submit")),
                          .host = read_link(object.at("host"))};
  const auto rate_or = [&](const std::string& key, double otherwise) {
    return object.has(key) ? read_rate(object.at(key)) : otherwise;
  };
  device.small_product_rate = rate_or("small_product_rate", device.product_rate);
  device.stream_rate = rate_or("stream_rate", device.bandwidth);
  return device;
}

DeviceProfile read_device(const JsonValue& object, size_t device_count) {
  DeviceProfile device = read_speeds(object, "links");
  const JsonValue links = object.at("links");
  for (const JsonValue& link : links.elements()) device.links.push_back(read_link(link));
  if (device.links.size() != device_count) {
    links.refuse(fmt::format("expected one for each of the {} devices, got {}", device_count,
                             device.links.size()));
  }
  return device;
}

std::vector<JsonValue> some_elements(const JsonValue& list) {
  std::vector<JsonValue> elements = list.elements();
  if (elements.empty()) list.refuse("the list is empty");
  return elements;
}

// A cluster's devices, host by host, before they get their links.
struct Cluster {
  Profile devices;
  std::vector<LinkProfile> links;  // Within each host.
  LinkProfile network;
  std::set<std::string> names;
};

// Devices are numbered within their host: by name, and GPUs by kind for their indices.
void add_host(const JsonValue& host, const std::string& name, Cluster& cluster) {
  const size_t first = cluster.devices.size();
  std::map<std::string, int> named;
  std::map<std::string, int> next_index;
  for (const JsonValue& entry : some_elements(host.at("devices"))) {
    DeviceProfile device = read_speeds(entry, "count");
    device.machine = static_cast<int>(cluster.links.size());
    const DeviceSpec given = DeviceSpec::parse(device.spec);
    const std::string& stem = given.name.empty() ? given.kinds[0] : given.name;
    int& index = next_index[given.kinds[0]];
    index = given.index.value_or(index);
    for (int64_t count = read_count(entry); count > 0; --count) {
      if (std::ssize(cluster.devices) == kMostClusterDevices)
        entry.refuse(fmt::format("a cluster has at most {} devices", kMostClusterDevices));
      DeviceSpec spec = given;
      spec.name = fmt::format("{}.{}{}", name, stem, named[stem]++);
      if (device.is_gpu) spec.index = index++;
      if (!cluster.names.insert(spec.name).second)
        entry.refuse(fmt::format("an earlier device is also named {}", quote(spec.name)));
      device.spec = spec.to_string();
      try {
        DeviceSpec::parse(device.spec);  // The index may have counted past its limit.
      } catch (const Error& error) {
        entry.refuse(error.what());
      }
      cluster.devices.push_back(device);
    }
  }
  const bool has_link = cluster.devices.size() > first + 1 || host.has("link");
  cluster.links.push_back(has_link ? read_link(host.at("link")) : LinkProfile());
}

Cluster read_cluster(const JsonValue& root) {
  root.allow_keys({"format", "version", "hosts", "network"});
  Cluster cluster;
  std::map<std::string, int> named;
  for (const JsonValue& host : some_elements(root.at("hosts"))) {
    host.allow_keys({"name", "count", "link", "devices"});
    const std::string stem = read_host_name(host);
    for (int64_t count = read_count(host); count > 0; --count)
      add_host(host, fmt::format("{}{}", stem, named[stem]++), cluster);
  }
  if (cluster.links.size() > 1 || root.has("network"))
    cluster.network = read_link(root.at("network"));
  return cluster;
}

Profile link_up(Cluster cluster) {
  for (DeviceProfile& to : cluster.devices) {
    for (const DeviceProfile& from : cluster.devices)
      to.links.push_back(from.machine == to.machine ? cluster.links[to.machine] : cluster.network);
    // Inputs and outputs are on the first host.
    if (to.machine == 0) continue;
    to.host = {to.host.latency + cluster.network.latency,
               std::min(to.host.bandwidth, cluster.network.bandwidth)};
  }
  return std::move(cluster.devices);
}

std::string link_as_json(const LinkProfile& link) {
  return fmt::format(R"({{"latency": {:.3g}, "bandwidth": {}}})", link.latency,
                     std::isinf(link.bandwidth) ? "null" : fmt::format("{:.3g}", link.bandwidth));
}

// What decides a device's speed.
std::string hardware_of(DeviceSpec device) {
  device.name.clear();
  device.kinds.resize(1);
  device.budget.reset();
  device.arch.clear();
  if (device.kinds[0] != "cpu") device = device.without_cpu_keys();
  if (device.index == 0) device.index.reset();
  if (device.private_memory == false) device.private_memory.reset();
  return device.to_string();
}

// Of each device, the entry of `measured` that is about it.
std::vector<size_t> entries_for(std::span<const DeviceSpec> devices, const Profile& measured) {
  std::vector<std::string> offered;
  std::map<std::pair<std::string, std::string>, size_t> named;
  for (const DeviceProfile& entry : measured) {
    const DeviceSpec spec = DeviceSpec::parse(entry.spec);
    offered.push_back(hardware_of(spec));
    if (!spec.name.empty()) named.emplace(std::pair(spec.name, offered.back()), offered.size() - 1);
  }
  // A cluster's hosts have the same hardware, so only names tell them apart.
  std::vector<std::string> left = offered;
  std::vector<size_t> entries(devices.size(), measured.size());
  for (size_t index = 0; index < devices.size(); ++index) {
    const auto found = named.find({devices[index].name, hardware_of(devices[index])});
    if (found == named.end()) continue;
    entries[index] = found->second;
    left[found->second].clear();
  }
  for (size_t index = 0; index < devices.size(); ++index) {
    if (entries[index] < measured.size()) continue;
    const std::string wanted = hardware_of(devices[index]);
    const auto found = std::ranges::find(left, wanted);
    if (found == left.end()) {
      reject(R"(has no {}entry "{}" for device {}, only "{}"; run plait-calibrate with the same )"
             "--device flags",
             std::ranges::count(offered, wanted) > 0 ? "further " : "", wanted,
             quote(devices[index].name), fmt::join(offered, R"(", ")"));
    }
    found->clear();
    entries[index] = found - left.begin();
  }
  return entries;
}

// Checks its format and its version.
JsonValue parse_profile_json(std::string_view text) {
  JsonValue root = JsonValue::parse(text, "a profile");
  if (!root.has("format") || root.at("format").text() != kProfileFormat) {
    reject(R"(is not a profile, which has "format": "{}"; plait-calibrate writes one)",
           kProfileFormat);
  }
  root.check_version(kProfileVersion);
  return root;
}

}  // namespace

std::string to_json(const Profile& profile) {
  std::vector<std::string> devices;
  for (const DeviceProfile& device : profile) {
    std::vector<std::string> links;
    std::ranges::transform(device.links, std::back_inserter(links), link_as_json);
    const std::string small_tiles =
        fmt::format("\n      \"small_product_rate\": {:.3g},", device.small_product_rate);
    devices.push_back(fmt::format(
        R"(    {{
      "spec": "{}",
      "product_rate": {:.3g},{}
      "other_rate": {:.3g},
      "stream_rate": {:.3g},
      "bandwidth": {:.3g},
      "launch": {:.3g},
      "submit": {:.3g},
      "host": {},
      "links": [
        {}
      ]
    }})",
        hardware_of(DeviceSpec::parse(device.spec)), device.product_rate,
        device.is_gpu ? small_tiles : "", device.other_rate, device.stream_rate, device.bandwidth,
        device.launch, device.submit, link_as_json(device.host), fmt::join(links, ",\n        ")));
  }
  return fmt::format(
      "{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"devices\": [\n{}\n  ]\n}}\n",
      kProfileFormat, kProfileVersion, fmt::join(devices, ",\n"));
}

Profile parse_profile(std::string_view text) {
  const JsonValue root = parse_profile_json(text);
  if (root.has("hosts")) return link_up(read_cluster(root));
  root.allow_keys({"format", "version", "devices"});
  const std::vector<JsonValue> devices = some_elements(root.at("devices"));
  Profile profile;
  for (const JsonValue& device : devices) profile.push_back(read_device(device, devices.size()));
  return profile;
}

Profile profile_for(std::span<const DeviceSpec> devices, const Profile& measured) {
  const std::vector<size_t> entries = entries_for(devices, measured);
  Profile profile;
  std::map<int, int> machines;
  for (const size_t to : entries) {
    profile.push_back(measured[to]);
    profile.back().machine = machines.emplace(measured[to].machine, machines.size()).first->second;
    profile.back().links.clear();
    for (const size_t from : entries) profile.back().links.push_back(measured[to].links[from]);
  }
  return profile;
}

Profile read_profile(const std::string& path, std::span<const DeviceSpec> devices) {
  const MappedFile file(path);
  try {
    return profile_for(devices, parse_profile(file.text()));
  } catch (const Error& error) {
    throw error.at(path);
  }
}

std::vector<DeviceSpec> read_cluster_devices(const std::string& path) {
  const MappedFile file(path);
  try {
    const JsonValue root = parse_profile_json(file.text());
    std::vector<DeviceSpec> devices;
    if (!root.has("hosts")) return devices;
    for (const DeviceProfile& device : read_cluster(root).devices)
      devices.push_back(DeviceSpec::parse(device.spec));
    return devices;
  } catch (const Error& error) {
    throw error.at(path);
  }
}

}  // namespace plait::compiler
