// The options that a plan holds: how they are written to it, and taken from it.
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/pipeline/options.h"

namespace plait::compiler {
namespace {

std::string names_and_kinds(std::span<const DeviceSpec> devices) {
  std::vector<std::string> texts;
  for (const DeviceSpec& device : devices) {
    texts.push_back(fmt::format("{}={}", device.name, fmt::join(device.kinds, "+")));
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

void take_devices(const Plan& plan, Options& options) try {
  if (plan.devices.empty()) return;
  std::vector<DeviceSpec> devices = logical_devices({.devices = plan.devices});
  if (!options.devices.empty()) {
    const std::vector<DeviceSpec> given = logical_devices(options);
    if (names_and_kinds(given) != names_and_kinds(devices)) {
      reject("the plan is for {}, but --device gives {}", names_and_kinds(devices),
             names_and_kinds(given));
    }
    std::ranges::transform(devices, given, devices.begin(), &DeviceSpec::overridden_by);
  }
  options.devices = std::move(devices);
} catch (const Error& error) {
  throw error.at("devices");
}

// Does `read` for each text of the plan's list `key`.
void read_each(std::string_view key, std::span<const std::string> texts,
               const std::function<void(const std::string&)>& read) {
  for (size_t index = 0; index < texts.size(); ++index) {
    try {
      read(texts[index]);
    } catch (const Error& error) {
      throw error.at(fmt::format("{}[{}]", key, index));
    }
  }
}

void take_dimensions(const Plan& plan, Options& options) {
  if (!plan.dimensions) return;
  std::vector<DimensionRange> ranges;
  read_each("dimensions", *plan.dimensions, [&](const std::string& text) {
    const DimensionRange& range = ranges.emplace_back(DimensionRange::parse(text));
    if (std::ranges::count(ranges, range.name, &DimensionRange::name) > 1)
      reject("names {} again", quote(range.name));
  });
  for (const DimensionRange& given : options.dimensions) {
    if (std::ranges::count(ranges, given.to_string(), &DimensionRange::to_string) > 0) continue;
    reject("dimensions: the plan is for [{}], but --dim gives {}",
           printable(fmt::to_string(fmt::join(*plan.dimensions, ", "))),
           printable(given.to_string()));
  }
  if (!ranges.empty()) options.flags_from_plan.insert("--dim");
  options.dimensions = std::move(ranges);
}

constexpr std::pair<std::string_view, bool Options::*> kSwitches[] = {
    {"--copy-before-write", &Options::copy_before_write},
    {"--no-sharding", &Options::no_sharding},
    {"--no-winograd", &Options::no_winograd},
};

// The reverse of flags_of, for one of them.
void read_flag(const std::string& flag, Options& options) {
  for (const auto& [text, member] : kSwitches) {
    if (flag != text) continue;
    options.*member = true;
    return;
  }
  const std::string name = flag.substr(0, flag.find('='));
  const std::string value = flag.substr(std::min(name.size() + 1, flag.size()));
  if (name == "--optimize-for") {
    options.objective = parse_objective(value);
  } else if (name == "--state") {
    options.state.push_back(value);
  } else if (name == "--donate") {
    options.donated.push_back(value);
  } else if (name == "--weights") {
    options.weights = parse_weights(value);
  } else if (name == "--arithmetic") {
    options.arithmetic = parse_arithmetic(value);
  } else if (name == "--unread") {
    options.unread = parse_unread(value);
  } else if (name != "--placement") {  // That only tells how the plan came about.
    reject(
        "a plan has no flag {}, only --placement, --optimize-for, --state, --donate, --weights, "
        "--arithmetic, --unread, --copy-before-write, --no-sharding and --no-winograd",
        quote(flag));
  }
  if (is_narrow(options.weights) && is_narrow(options.arithmetic))
    reject("--weights and --arithmetic cannot be combined");
}

void take_flags(const Plan& plan, Options& options) {
  Options listed;
  read_each("flags", plan.flags, [&](const std::string& flag) { read_flag(flag, listed); });
  for (const auto& [text, member] : kSwitches) options.*member = options.*member || listed.*member;
  options.unread = std::max(options.unread, listed.unread);
  if (!options.objective) options.objective = listed.objective;
  if (!options.weights && !options.arithmetic) {
    options.weights = listed.weights;
    options.arithmetic = listed.arithmetic;
  }
  for (const auto& [name, member] :
       {std::pair("--state", &Options::state), std::pair("--donate", &Options::donated)}) {
    if (!(options.*member).empty() || (listed.*member).empty()) continue;
    options.*member = listed.*member;
    options.flags_from_plan.insert(name);
  }
}

}  // namespace

void follow_plan(const std::string& path, Options& options) {
  const Plan& plan = options.plan.emplace(Plan::read(path));
  options.placement = {};
  try {
    take_devices(plan, options);
    take_dimensions(plan, options);
    take_flags(plan, options);
  } catch (const Error& error) {
    throw plan.locate(error);
  }
}

void applying_flag(const Options& options, const std::string& flag,
                   const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (!options.plan || !options.flags_from_plan.contains(flag)) throw;
    fail(error.code(), "{} ({} comes from the {} of {})", error.what(), flag,
         flag == "--dim" ? "dimensions" : "flags", options.plan->path);
  }
}

std::vector<std::string> flags_of(const Options& options) {
  std::vector<std::string> flags = {
      "--placement=" + (options.plan ? "PLAN" : options.placement.to_string()),
      fmt::format("--optimize-for={}", name_of(options.objective.value_or(Objective::kLatency)))};
  // A plan that is read back gives the very module that it was written with.
  if (options.plan && options.plan->is_unedited() && options.plan->flags.size() >= flags.size())
    std::copy_n(options.plan->flags.begin(), flags.size(), flags.begin());
  for (const std::string& pair : options.state)
    flags.push_back((pair.empty() ? "--state" : "--state=") + pair);
  for (const std::string& pattern : options.donated) flags.push_back("--donate=" + pattern);
  for (const auto& [text, member] : kSwitches) {
    if (options.*member) flags.emplace_back(text);
  }
  if (is_narrow(options.weights))
    flags.emplace_back(options.weights == ElementType::kF16 ? "--weights=f16" : "--weights=int8");
  if (is_narrow(options.arithmetic)) flags.emplace_back("--arithmetic=bf16");
  if (options.unread != Unread::kNone)
    flags.push_back(fmt::format("--unread={}", name_of(options.unread)));
  return flags;
}

}  // namespace plait::compiler
