#include "compiler/emit/emit.h"

#include <algorithm>
#include <iterator>
#include <memory>

#include "base/kernel_abi.h"
#include "compiler/emit/constant_code.h"
#include "compiler/emit/control_code.h"
#include "compiler/emit/frame_code.h"
#include "compiler/emit/function_code.h"
#include "compiler/emit/index_limits.h"
#include "compiler/emit/link_code.h"
#include "compiler/emit/signature.h"

namespace plait::compiler {
namespace {

void store_executable(vm::ModuleBuilder& builder, Executable executable) {
  auto entry = std::make_unique<schema::ExecutableT>();
  entry->format = std::move(executable.format);
  entry->architecture = std::move(executable.architecture);
  entry->features = std::move(executable.features);
  entry->abi_version = kKernelAbiVersion;
  entry->segment = static_cast<uint32_t>(builder.segment("kernels", std::move(executable.image)));
  entry->kernels = std::move(executable.kernels);
  entry->checks = std::move(executable.checks);
  entry->threads = std::move(executable.threads);
  builder.program().executables.push_back(std::move(entry));
}

void declare_device(ModuleCode& module, const DeviceSpec& spec, std::span<const int> executables) {
  auto& devices = module.builder.program().devices;
  auto entry = std::make_unique<schema::LogicalDeviceT>();
  entry->spec = spec.to_string();
  entry->executables.assign(executables.begin(), executables.end());
  ModuleCode::Device& device = module.devices.emplace_back();
  if (!executables.empty()) {
    device.chosen = module.call_at_load(HalImport::kExecutableChosen, {devices.size()})[0];
    device.executable =
        module.call_at_load(HalImport::kExecutableLoad, {devices.size(), device.chosen})[0];
  }
  devices.push_back(std::move(entry));
}

}  // namespace

vm::ModuleImage emit_module(ir::Program program, std::span<const DeviceSpec> devices,
                            std::span<const Schedule> schedules, std::span<const MemoryPlan> plans,
                            std::span<const Derivation> derivations, Kernels kernels,
                            const Profile& profile) {
  const IndexLimits limits(program);
  const ir::ProgramEffects effects(program);
  ModuleCode module;
  module.destinations = find_destinations(program);
  declare_links(module, program, limits);
  schema::ProgramT& description = module.builder.program();
  for (const auto& [key, value] : program.metadata) {
    auto& property = *description.metadata.emplace_back(std::make_unique<schema::PropertyT>());
    property.key = key;
    property.value = value;
  }
  for (Executable& executable : kernels.executables) {
    store_executable(module.builder, std::move(executable));
  }
  for (size_t device = 0; device < devices.size(); ++device) {
    declare_device(module, devices[device], kernels.executables_of[device]);
  }

  std::vector<std::shared_ptr<const ir::Function>> functions;
  for (ir::Function& function : program.functions) {
    functions.push_back(std::make_shared<const ir::Function>(std::move(function)));
    declare_function(module, *functions.back());
  }
  ConstantCode constant_code(module);
  std::vector<std::vector<LoadedConstants>> constants(functions.size());
  const auto emit = [&](size_t index) {
    if (functions[index]->linkage == ir::Linkage::kImported) {
      return emit_import(module, *functions[index]);
    }

    std::ranges::move(constant_code.load(functions[index], plans[index]),
                      std::back_inserter(constants[index]));
    if (!functions[index]->is_straight()) {
      return emit_control(module, *functions[index], constants[index]);
    }
    emit_function(module, {*functions[index], schedules[index], plans[index],
                           kernels.launches[index], constants[index]});
  };

  // Derivations come first, while there is most room for their parameters.
  const size_t own = functions.size() - derivations.size();
  for (size_t index = 0; index < derivations.size(); ++index) {
    const Derivation& derivation = derivations[index];
    emit(own + index);
    const vm::Function code = module.functions.at(functions[own + index]->name)->id();
    std::ranges::move(constant_code.derive(derivation, *functions[derivation.function], code),
                      std::back_inserter(constants[derivation.function]));
  }
  size_t steps = 0;
  for (size_t index = 0; index < own; ++index) {
    emit(index);
    const ir::Function& function = *functions[index];
    const auto describe = [&](int first_step) {
      return std::make_unique<schema::SignatureT>(
          describe_work(function, schedules[index], plans[index], profile, first_step));
    };
    if (function.linkage == ir::Linkage::kExported) {
      describe_interface(*description.signatures.emplace_back(describe(0)), function, limits);
      describe_effects(*description.signatures.back(), effects.of(function.name), module);
    }
    if (module.called.contains(function.name) && function.linkage != ir::Linkage::kImported) {
      steps += description.parts.emplace_back(describe(static_cast<int>(steps)))->steps.size();
    }
  }
  module.initializer.return_values({});
  return std::move(module.builder).finish();
}

}  // namespace plait::compiler
