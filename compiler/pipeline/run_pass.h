// What happens around each pass: it is named, timed, dumped and verified.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "compiler/pipeline/pass_table.h"

namespace plait::compiler {

inline constexpr std::string_view kImport = "import";

// Makes what `read` gives the compilation's program. If that is not valid, the error is the user's.
void run_import(Compilation& c, const std::function<ir::Program()>& read);
// If one leaves something that is not valid, the error names it as a bug.
void run_each(Compilation& c, std::span<const Pass> passes);
// For the work after the passes, which is only named and timed.
void run_stage(const Compilation& c, std::string_view name, const std::function<void()>& work);

void report_progress(const Compilation& c, std::string_view activity);

// The program as .pir text. Its schedules, if it has any, follow in comments.
std::string text_of(const Compilation& c);

}  // namespace plait::compiler
