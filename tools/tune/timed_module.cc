#include "tools/tune/timed_module.h"

#include <algorithm>

#include "compiler/codegen/cpu_target.h"
#include "compiler/ir/text.h"

namespace plait::tools {
namespace {

compiler::Chooser watching_chooser(const Tuning& tuning, std::map<SiteId, SeenSite>& sites) {
  return [&](const compiler::Site& site) -> compiler::Policy {
    const SiteId id = SiteId::of(site);
    SeenSite& seen = sites[id];
    seen.is_kernel = site.step == compiler::Site::kKernel;
    seen.type = ir::to_string(site.function.ops[site.ops.back()].type);
    seen.labels.emplace(site.label);
    seen.choices.clear();
    const auto tuned = tuning.find(id);
    return [&seen, settings = tuned == tuning.end() ? Settings() : tuned->second](
               const compiler::Choice& choice) {
      seen.choices.push_back(choice);
      return settings.contains(choice.name) ? settings.at(choice.name) : choice.usual;
    };
  };
}

// Of the variants that have code, the one that the runtime picks here.
std::string running_variant(const DeviceSpec& device, const std::map<SiteId, SeenSite>& sites) {
  using compiler::CpuTarget;
  const CpuTarget host = CpuTarget::variants({}, {.bytes = true, .bf16 = true}).front();
  const auto is_present = [&](const std::string& feature) { return host.has(feature); };
  std::string least;
  // Which extensions a device takes depends on the program.
  for (const compiler::NarrowProducts products :
       {compiler::NarrowProducts{true, true}, {true, false}, {false, false}}) {
    for (const CpuTarget& variant : CpuTarget::variants(device.arch, products)) {
      const auto is_its = [&](const auto& site) {
        return site.second.is_kernel && site.first.target == variant.name;
      };
      if (std::ranges::none_of(sites, is_its)) continue;
      if (std::ranges::all_of(variant.features, is_present)) return variant.name;
      least = variant.name;
    }
  }
  return least;
}

}  // namespace

bool SeenSite::covers(const std::string& label) const {
  return labels.contains(label) ||
         (!is_kernel && labels.contains(label.substr(0, label.find(", "))));
}

double SeenSite::time_in(const DispatchTimes& times) const {
  double total = 0;
  for (const auto& [label, time] : times) total += covers(label) ? time : 0;
  return total;
}

TimedModule::TimedModule(const ir::Program& program, compiler::Options options,
                         const Tuning& tuning, const Workload& workload) {
  options.chooser = watching_chooser(tuning, sites_);
  image_ = vm::serialize_module(compiler::compile(program, options));
  const plait_module_options source = {
      .struct_size = sizeof source, .data = image_.data(), .size = image_.size()};
  module_ = create<plait_module>(plait_module_load, &source);
  check(plait_module_find_function(
      module_.get(), workload.function.empty() ? nullptr : workload.function.c_str(), &function_));
  const plait_context_options watched = {.struct_size = sizeof watched,
                                         .on_dispatch = Recorder::on_dispatch,
                                         .user_data = &recorder_,
                                         .on_operation = Recorder::on_operation};
  context_ = create<plait_context>(plait_context_create, module_.get(), &watched);
  find_hardware(options);
  std::erase_if(sites_, [&](const auto& site) { return !hardware_.contains(site.first.target); });

  ValueReader reader(options_for(*function_, {.fill_missing = true}));
  const Parameters parameters = parameters_of("input", {function_->inputs, function_->input_count});
  for (const HostTensor& input : reader.read_inputs(parameters, workload.inputs))
    inputs_.push_back(wrap(input));
  call();  // The first one is cold.
}

void TimedModule::find_hardware(const compiler::Options& options) {
  for (size_t index = 0; const DeviceSpec& device : compiler::logical_devices(options)) {
    const plait_device_info& bound = *plait_context_device(context_.get(), index++);
    const std::string kind = DeviceSpec::parse(bound.spec).kinds[0];
    hardware_[kind == "cpu" ? running_variant(device, sites_) : kind] = bound.description;
  }
}

DispatchTimes TimedModule::call() {
  check(plait_context_reset_state(context_.get()));
  recorder_.start();
  invoke(*context_, *function_, inputs_);

  DispatchTimes times;
  const Recording recording = recorder_.stop(context_.get());
  for (const auto& [id, operation] : recording.operations) {
    for (const Recording::Dispatch& dispatch : operation.dispatches)
      times[dispatch.name] += static_cast<double>(dispatch.end_ns - dispatch.start_ns);
  }
  return times;
}

}  // namespace plait::tools
