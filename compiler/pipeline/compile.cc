#include "compiler/pipeline/compile.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/emit/emit.h"
#include "compiler/pipeline/apply_plan.h"
#include "compiler/pipeline/budgets.h"
#include "compiler/pipeline/exported_weights.h"
#include "compiler/pipeline/output_files.h"
#include "compiler/pipeline/run_pass.h"
#include "compiler/plan/drawing.h"
#include "compiler/plan/report.h"
#include "compiler/plan/summary.h"

namespace plait::compiler {
namespace {

// What a module needs besides the scheduled program.
struct Lowered {
  // The program's own functions come first, and those of the derivations follow.
  size_t own_functions = 0;
  std::vector<Derivation> derivations;
  Kernels kernels;
};

// Sends the derivations' functions through the whole pipeline, and appends them to the program.
void append_derivations(Compilation& c, std::span<const Derivation> derivations) {
  if (derivations.empty()) return;
  Options options = {.devices = c.devices};
  for (DeviceSpec& device : options.devices) device.budget.reset();
  Compilation inner(options);
  for (size_t index = 0; index < derivations.size(); ++index) {
    inner.program.functions.push_back(
        function_of(derivations[index], c.program, fmt::format("$derive{}", index)));
  }
  run_each(inner, pipeline());
  for (ir::Function& function : inner.program.functions) function.linkage = ir::Linkage::kPrivate;
  std::ranges::move(inner.program.functions, std::back_inserter(c.program.functions));
  std::ranges::move(inner.schedules, std::back_inserter(c.schedules));
  std::ranges::move(inner.plans, std::back_inserter(c.plans));
}

// If only a plan is wanted, the kernels get their launches and their scratch, but no code.
Lowered generate_code(Compilation& c) {
  const Options& options = c.options;
  Lowered lowered = {.own_functions = c.program.functions.size()};
  run_stage(c, options.plan_only ? "size-scratch" : "generate-code", [&] {
    if (options.plan_only) {
      lowered.kernels = plan_launches(c.program, c.schedules, c.devices, options.chooser);
    } else {
      lowered.derivations = plan_derivations(c.program, c.plans);
      append_derivations(c, lowered.derivations);
      const auto progress = [&](int done, int all) {
        report_progress(c, fmt::format("generate-code, kernel {} of {}", done, all));
      };
      lowered.kernels = generate_kernels(c.program, c.schedules, c.devices, options.chooser,
                                         options.dump_folder, progress);
    }
    check_scratch(c, lowered.kernels, lowered.own_functions);
  });
  return lowered;
}

// The pipeline: each pass of pass_table.cc in its order, and then the kernels. Only then is the
// need for memory known, so a broken budget leads back to one of the two choices that `auto` made.
Lowered lower(Compilation& c) {
  Lowered lowered;
  run_each(c, passes_before("choose-shardings"));
  retry_with_whole_ops(c, [&] {
    run_each(c, passes_between("choose-shardings", "place"));
    retry_with_more_room(c, [&] {
      run_each(c, passes_from("place"));
      lowered = generate_code(c);
    });
  });
  return lowered;
}

// Uses up the program.
vm::ModuleImage emit(Compilation& c, Lowered lowered) {
  if (c.options.on_cpu_needs)
    c.options.on_cpu_needs(describe_cpu_needs(lowered.kernels, c.devices));
  std::vector<std::string> flags = flags_of(c.options);
  for (const DimensionRange& range : c.options.dimensions)
    flags.push_back("--dim=" + range.to_string());
  c.program.metadata.emplace_back("plait.version", PLAIT_VERSION);
  c.program.metadata.emplace_back("plait.flags", fmt::to_string(fmt::join(flags, " ")));
  vm::ModuleImage image;
  run_stage(c, "emit", [&] {
    image = emit_module(std::move(c.program), c.devices, c.schedules, c.plans, lowered.derivations,
                        std::move(lowered.kernels), c.profile);
  });
  return image;
}

// Writes and draws the plan, as far as the options ask for that.
void describe_plan(const Compilation& c, const Lowered& lowered, OutputFiles& files) {
  const std::span schedules(c.schedules.data(), lowered.own_functions);
  if (files.plan)
    files.plan->append(plan_text(c.record.value(), c.program, schedules, c.plans, c.profile));
  if (files.drawing) files.drawing->append(draw_schedules(c.program, schedules, c.devices));
}

void write_with_progress(const Compilation& c, const vm::ModuleImage& image, AtomicFile& file) {
  constexpr int kReportEveryBits = 24;
  vm::write_module(image, [&](std::span<const std::byte> bytes) {
    const uint64_t before = file.size();
    file.append(bytes);
    if (file.size() >> kReportEveryBits == before >> kReportEveryBits) return;
    report_progress(c, fmt::format("write, {}", format_size(static_cast<int64_t>(file.size()))));
  });
}

}  // namespace

vm::ModuleImage compile(ir::Program program, const Options& options) {
  Compilation c(options);
  run_import(c, [&] { return std::move(program); });
  start_plan(c);
  return emit(c, lower(c));
}

void compile_file(const std::string& input, const std::string& output, const Options& options,
                  std::string_view stop_after) {
  const bool stops = !stop_after.empty();
  std::span<const Pass> until_stop;
  if (stops && stop_after != kImport)
    until_stop = {pipeline().data(), &find_pass(std::string(stop_after)) + 1};
  if (stops && !(options.plan_output.empty() && options.drawing_output.empty()))
    reject("a plan is written or drawn only with a module, and not with --stop-after");
  Compilation c(options);
  OutputFiles files(input, output, options);

  run_import(c, [&] { return import_program(input, options); });
  start_plan(c);
  files.protect_weights_of(c.program);
  std::optional<ExportedWeights> weights;
  if (options.exported_parameters) weights.emplace(c.program, options.exported_parameters->scope);
  c.unread = UnreadWeights(c.program, input, options.unread);

  vm::ModuleImage image;
  try {
    if (stops) {
      run_each(c, until_stop);
      c.unread.restore(c.program);
    } else {
      Lowered lowered = lower(c);
      describe_plan(c, lowered, files);
      image = emit(c, std::move(lowered));
    }
  } catch (const Error& error) {
    throw error.at(input);
  }
  run_stage(c, "write", [&] {
    AtomicFile& file = files.module.value();
    stops ? file.append(text_of(c)) : write_with_progress(c, image, file);
    if (weights) weights->write(files.parameters.value());
    files.commit();
  });
}

std::string plan_file(const std::string& input, Options options) {
  options.plan_only = true;
  Compilation c(options);
  OutputFiles files(input, "", options);

  run_import(c, [&] { return import_program(input, options); });
  options.unread =
      std::max(options.unread, lacks_weights(c.program) ? Unread::kExternal : Unread::kLarge);
  start_plan(c);
  files.protect_weights_of(c.program);
  c.unread = UnreadWeights(c.program, input, options.unread);

  Lowered lowered;
  try {
    lowered = lower(c);
  } catch (const Error& error) {
    throw error.at(input);
  }
  std::string summary;
  run_stage(c, "write", [&] {
    describe_plan(c, lowered, files);
    summary = summarise_plan(c.program, c.schedules, c.plans, c.devices, c.profile, c.mesh);
    files.commit();
  });
  return summary;
}

std::vector<PassInfo> list_passes() {
  std::vector<PassInfo> passes;
  for (const Pass& pass : pipeline()) passes.push_back(pass.info);
  return passes;
}

std::string run_passes(ir::Program program, std::span<const std::string> passes,
                       const Options& options) {
  Compilation c(options);
  run_import(c, [&] { return std::move(program); });
  start_plan(c);
  for (const std::string& name : passes) run_each(c, {&find_pass(name), 1});
  return text_of(c);
}

}  // namespace plait::compiler
