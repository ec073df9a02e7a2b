#include "runtime/binding.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/hal_abi.h"
#include "base/kernel_abi.h"
#include "base/text.h"
#include "drivers/registry.h"

namespace plait::runtime {
namespace {

// Its place in `specs`, where it is added unless it can be one of them.
size_t join_spec(std::vector<DeviceSpec>& specs, const DeviceSpec& spec) {
  for (size_t place = 0; place < specs.size(); ++place) {
    std::vector<std::string> kinds = specs[place].kinds;
    std::erase_if(kinds,
                  [&](const auto& kind) { return std::ranges::count(spec.kinds, kind) == 0; });
    if (specs[place].name != spec.name || kinds.empty()) continue;
    specs[place].kinds = std::move(kinds);
    return place;
  }
  specs.push_back(spec);
  return specs.size() - 1;
}

std::vector<DeviceSpec> merge_specs(const Program& program, std::vector<DeviceSpec> specs,
                                    std::span<const DeviceSpec> overrides) {
  if (!overrides.empty() && overrides.size() != specs.size()) {
    std::vector<std::string> declared;
    for (const DeviceSpec& spec : specs) declared.push_back(quote(spec.to_string()));
    reject("{}: expected {} device{} ({}), got {}", program.module()->name(), specs.size(),
           specs.size() == 1 ? "" : "s", fmt::join(declared, ", "), overrides.size());
  }
  for (size_t i = 0; i < overrides.size(); ++i) {
    const DeviceSpec& given = overrides[i];
    if (!given.name.empty() && given.name != specs[i].name) {
      reject("{}: devices are bound in order, and device {} is {}, not {}",
             program.module()->name(), i, quote(specs[i].name), quote(given.name));
    }
    if (!given.arch.empty()) {
      reject("device {}: arch is chosen when compiling, not when running",
             quote(given.to_string()));
    }
    // The other keys are a CPU's, and mean nothing to another kind of device.
    if (std::ranges::count(given.kinds, "cpu") == 0) specs[i] = specs[i].without_cpu_keys();
    specs[i] = specs[i].overridden_by(given);
  }
  for (DeviceSpec& spec : specs) spec.arch.clear();
  return specs;
}

std::string_view kind_of(const schema::ExecutableT& executable) {
  return split(executable.format, '-')[0];
}

// Drops the kinds that the module has no code for. A device with no work can be of any kind.
void keep_compiled_kinds(DeviceSpec& spec, const schema::ProgramT& program, size_t device) {
  std::vector<std::string_view> compiled;
  for (const uint32_t executable : program.devices[device]->executables) {
    const std::string_view kind = kind_of(*program.executables[executable]);
    if (std::ranges::count(compiled, kind) == 0) compiled.push_back(kind);
  }
  if (compiled.empty()) return;
  const std::string wanted = fmt::to_string(fmt::join(spec.kinds, "+"));
  std::erase_if(spec.kinds,
                [&](const std::string& kind) { return std::ranges::count(compiled, kind) == 0; });
  if (!spec.kinds.empty()) return;
  fail(ErrorCode::kUnsupported,
       "device {} has no code for {}, only for {}; compile with --device={} to use that",
       quote(spec.name), wanted, printable(fmt::to_string(fmt::join(compiled, "+"))), wanted);
}

// The first of `candidates` that the device runs. Throws what it lacks for the last of each
// architecture, which asks the least.
std::optional<uint32_t> choose_executable(const hal::Device& device,
                                          const schema::ProgramT& program,
                                          std::span<const uint32_t> candidates) {
  std::map<std::string_view, std::string> lacks;
  ErrorCode code = ErrorCode::kUnsupported;
  for (const uint32_t index : candidates) {
    const schema::ExecutableT& executable = *program.executables[index];
    if (kind_of(executable) != device.info().kind) continue;
    const std::optional<Error> lack = device.check(target_of(executable));
    if (!lack) return index;
    lacks[executable.architecture] = lack->what();
    code = lack->code();
  }
  std::string message;
  for (const auto& [architecture, lack] : lacks) message += (message.empty() ? "" : "; ") + lack;
  if (!message.empty()) throw Error(code, message);
  return std::nullopt;
}

// The text that would select the same device again.
std::string selector_of(DeviceSpec spec, const hal::Device& device) {
  if (device.info().kind != "cpu") spec = spec.without_cpu_keys();
  spec.name.clear();
  spec.kinds = {device.info().kind};
  spec.index = spec.index.value_or(0);
  return spec.to_string();
}

}  // namespace

DeviceDescription::DeviceDescription(std::string logical_name, std::string selector,
                                     std::string text, const plait_device_info& numbers)
    : plait_device_info(numbers),
      name_(std::move(logical_name)),
      spec_(std::move(selector)),
      description_(std::move(text)) {
  name = name_.c_str();
  spec = spec_.c_str();
  description = description_.c_str();
}

hal::ExecutableTarget target_of(const schema::ExecutableT& executable) {
  return {executable.abi_version, executable.architecture, executable.features};
}

std::vector<Ref<Binding>> Binding::bind(std::span<const Ref<Program>> programs,
                                        std::span<const DeviceSpec> overrides, Job* job) {
  const Program& last = *programs.back();
  std::vector<DeviceSpec> specs(last.devices().begin(), last.devices().end());
  // For each device of each program, its place in `specs`.
  std::vector<std::vector<size_t>> places(programs.size());
  for (size_t p = 0; p + 1 < programs.size(); ++p) {
    for (const DeviceSpec& spec : programs[p]->devices())
      places[p].push_back(join_spec(specs, spec));
  }
  for (size_t place = 0; place < specs.size(); ++place) places.back().push_back(place);
  specs = merge_specs(last, std::move(specs), overrides);

  const auto for_each_device = [&](const auto& step) {
    for (size_t p = 0; p < programs.size(); ++p) {
      try {
        for (size_t i = 0; i < places[p].size(); ++i) step(p, i, programs[p]->module()->program());
      } catch (const Error& error) {
        throw error.at(programs[p]->module()->name());
      }
    }
  };
  for_each_device([&](size_t p, size_t i, const schema::ProgramT& stored) {
    if (i < stored.devices.size()) keep_compiled_kinds(specs[places[p][i]], stored, i);
  });
  std::vector<std::shared_ptr<hal::Device>> devices;
  if (job != nullptr) {
    devices = job->open_devices(specs);
  } else {
    std::ranges::move(drivers::open_devices(specs), std::back_inserter(devices));
  }
  std::vector<Ref<Binding>> bindings(programs.size());
  std::ranges::generate(bindings, [&] { return make_ref<Binding>(job); });
  for_each_device([&](size_t p, size_t i, const schema::ProgramT& stored) {
    bindings[p]->add(devices[places[p][i]], specs[places[p][i]], stored);
  });
  return bindings;
}

Ref<Binding> Binding::select(std::span<const size_t> places, const Program& program) const try {
  const schema::ProgramT& stored = program.module()->program();
  auto binding = make_ref<Binding>(job());
  for (size_t i = 0; i < places.size(); ++i) {
    DeviceSpec spec = DeviceSpec::parse(descriptions_[places[i]].spec);
    spec.name = descriptions_[places[i]].name;
    keep_compiled_kinds(spec, stored, i);
    binding->add(devices_[places[i]], spec, stored);
  }
  return binding;
} catch (const Error& error) {
  throw error.at(program.module()->name());
}

size_t Binding::place_of(const hal::Device* device) const {
  return std::ranges::find(devices_, device, &std::shared_ptr<hal::Device>::get) - devices_.begin();
}

int64_t Binding::holder_of(const hal::Buffer& buffer) const {
  const size_t place = place_of(buffer.home());
  return place < devices_.size() ? static_cast<int64_t>(place) : kHostDevice;
}

hal::Device& Binding::device_near(int64_t index, const hal::Buffer& buffer) const {
  hal::Device* const first_choice = device(std::max<int64_t>(index, 0));
  if (!job_ || job_->rank_of(first_choice) == job_->rank_of(buffer)) return *first_choice;
  return job_->device_on(job_->rank_of(buffer));
}

void Binding::add(std::shared_ptr<hal::Device> device, const DeviceSpec& spec,
                  const schema::ProgramT& program) {
  const size_t index = devices_.size();
  executables_.push_back(
      index < program.devices.size()
          ? choose_executable(*device, program, program.devices[index]->executables)
          : std::nullopt);
  const hal::DeviceInfo& info = device->info();
  alignments_.push_back(info.kind == "cpu" ? 1 : kGpuAddressAlignment);
  descriptions_.add(info.name, selector_of(spec, *device), info.description,
                    plait_device_info{.queues = static_cast<size_t>(info.queues)});
  devices_.push_back(std::move(device));
}

hal::Device* Binding::device(int64_t index) const {
  if (index == kHostDevice) return nullptr;
  if (index < 0 || index >= std::ssize(devices_)) {
    reject("the module uses device {}, but declares {}", index, devices_.size());
  }
  return devices_[index].get();
}

Ref<hal::Buffer> Binding::allocate(int64_t index, int64_t bytes) const {
  hal::Device* owner = device(index);
  return owner != nullptr ? owner->allocate(bytes) : host_buffers_->allocate(bytes);
}

bool Binding::reads_in_place(int64_t index, const hal::Buffer& buffer, int64_t offset) const {
  const hal::Device* reader = device(index);
  if (reader == nullptr) return buffer.host_reaches();
  return reader->reaches(buffer) &&
         (buffer.allocation().address + offset) % alignments_[index] == 0;
}

uint32_t Binding::executable(int64_t index) const {
  if (device(index) == nullptr || !executables_[index]) {
    reject("the module declares no executable for device {}", index);
  }
  return *executables_[index];
}

}  // namespace plait::runtime
