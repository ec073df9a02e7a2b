#include "compiler/pipeline/run_pass.h"

#include <fmt/format.h>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/text.h"
#include "compiler/ir/text.h"
#include "compiler/ir/verifier.h"
#include "compiler/pipeline/made_constants.h"
#include "compiler/schedule/verify_schedule.h"

namespace plait::compiler {
namespace {

void verify_all(const Compilation& c) {
  if (c.schedules.empty()) ir::verify(c.program);
  for (size_t index = 0; index < c.schedules.size(); ++index) {
    const ir::Function& function = c.program.functions[index];
    if (!function.is_straight()) continue;
    c.plans.empty() ? verify_schedule(function, c.schedules[index])
                    : verify_schedule(function, c.schedules[index], c.plans[index]);
  }
}

// Dumps before it verifies, so that a bad result can be read.
void run_checked(Compilation& c, std::string_view name, const std::function<void()>& pass) {
  run_stage(c, name, [&] {
    pass();
    if (!c.options.dump_folder.empty()) {
      AtomicFile file(fmt::format("{}/{:02}-{}.pir", c.options.dump_folder, c.passes_run, name));
      file.append(text_of(c));
      file.commit();
    }
    try {
      verify_all(c);
    } catch (const Error& error) {
      if (name == kImport) throw;
      throw Error(ErrorCode::kInternal, error.what());
    }
    check_made_constants(c.program);
  });
  ++c.passes_run;
}

}  // namespace

void run_import(Compilation& c, const std::function<ir::Program()>& read) {
  run_checked(c, kImport, [&] { c.program = read(); });
}

void run_each(Compilation& c, std::span<const Pass> passes) {
  for (const Pass& pass : passes) run_checked(c, pass.info.name, [&] { pass.apply(c); });
}

void run_stage(const Compilation& c, std::string_view name, const std::function<void()>& work) {
  report_progress(c, name);
  const auto start = std::chrono::steady_clock::now();
  try {
    work();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInternal) throw;
    throw error.at(fmt::format("a bug in Plait, in the pass \"{}\"", name));
  }
  if (c.options.on_pass_done)
    c.options.on_pass_done(name, std::chrono::steady_clock::now() - start);
}

void report_progress(const Compilation& c, std::string_view activity) {
  if (c.options.on_progress) c.options.on_progress(activity);
}

std::string text_of(const Compilation& c) {
  std::string text = ir::to_string(c.program);
  for (size_t index = 0; index < c.schedules.size(); ++index) {
    const ir::Function& function = c.program.functions[index];
    if (!function.is_straight()) continue;
    std::string notes = to_string(function, c.schedules[index]);
    if (!c.plans.empty()) notes += to_string(function, c.plans[index]);
    text += fmt::format("\n# The schedule of {}\n", quote(function.name));
    for (const std::string_view line : split(notes, '\n')) {
      if (!line.empty()) text += fmt::format("# {}\n", line);
    }
  }
  return text;
}

}  // namespace plait::compiler
