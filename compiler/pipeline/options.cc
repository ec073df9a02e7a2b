#include "compiler/pipeline/options.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace plait::compiler {

DimensionRange DimensionRange::parse(std::string_view text) {
  const auto malformed = [&] {
    reject("expected NAME=N or NAME=LO..HI[:TYPICAL], such as batch=1..8, got {}", quote(text));
  };
  const auto extent = [&](std::string_view digits) {
    const std::optional<int64_t> value = parse_integer(digits);
    if (!value || *value < 0) malformed();
    return *value;
  };
  // Exporters put anything in a name, and no range holds an equals sign.
  const size_t equals = text.rfind('=');
  if (equals == text.npos || equals == 0) malformed();
  DimensionRange range = {.name = std::string(text.substr(0, equals))};

  const std::string_view bounds = text.substr(equals + 1);
  const size_t dots = bounds.find("..");
  if (dots == bounds.npos) {
    range.min = range.max = extent(bounds);
    return range;
  }
  const std::vector<std::string_view> upper = split(bounds.substr(dots + 2), ':');
  if (upper.size() > 2) malformed();
  range.min = extent(bounds.substr(0, dots));
  range.max = extent(upper[0]);
  if (range.min > range.max) reject("the range in {} is empty", quote(text));
  if (upper.size() == 2) {
    range.typical = extent(upper[1]);
    if (range.typical < range.min || range.typical > range.max) {
      reject("the typical extent in {} is outside its range", quote(text));
    }
  }
  return range;
}

std::string DimensionRange::to_string() const {
  if (min == max) return fmt::format("{}={}", name, min);
  return fmt::format("{}={}..{}{}", name, min, max, typical ? fmt::format(":{}", *typical) : "");
}

Objective parse_objective(std::string_view text) {
  for (const Objective objective : {Objective::kLatency, Objective::kThroughput}) {
    if (text == name_of(objective)) return objective;
  }
  reject("expected latency or throughput, got {}", quote(text));
}

std::string_view name_of(Objective objective) {
  return objective == Objective::kLatency ? "latency" : "throughput";
}

ElementType parse_weights(std::string_view text) {
  if (text == "int8") return ElementType::kI8;
  if (text != "f32" && text != "f16") reject("expected f32, f16 or int8, got {}", quote(text));
  return text == "f16" ? ElementType::kF16 : ElementType::kF32;
}

ElementType parse_arithmetic(std::string_view text) {
  if (text != "f32" && text != "bf16") reject("expected f32 or bf16, got {}", quote(text));
  return text == "bf16" ? ElementType::kBF16 : ElementType::kF32;
}

std::vector<DeviceSpec> logical_devices(const Options& options) {
  std::vector<DeviceSpec> devices = options.devices;
  if (devices.empty()) devices.push_back({.kinds = {"cpu"}});

  std::set<std::string> names;
  for (const DeviceSpec& device : devices) {
    if (device.kinds.empty()) reject("a device needs a kind, such as cpu");
    if (!device.name.empty() && !names.insert(device.name).second) {
      reject("two devices are named {}", quote(device.name));
    }
  }
  for (size_t index = 0; index < devices.size(); ++index) {
    for (size_t number = index; devices[index].name.empty(); ++number) {
      const std::string name = fmt::format("device{}", number);
      if (names.insert(name).second) devices[index].name = name;
    }
  }
  return devices;
}

}  // namespace plait::compiler
