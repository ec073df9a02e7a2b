#include "compiler/pipeline/apply_plan.h"

#include <fmt/format.h>

#include "base/text.h"
#include "compiler/plan/carry_over.h"
#include "compiler/plan/obey.h"
#include "compiler/plan/report.h"
#include "compiler/plan/shardings.h"

namespace plait::compiler {
namespace {

// For the pins or the shardings of another release's plan that match nothing. They leave the
// record, which this release will hold to its own rules.
template <typename Entry>
void pass_over(Compilation& c, const Plan& plan, std::string_view key,
               std::vector<Entry> Plan::* entries, std::span<const std::string> patterns) {
  for (const std::string& pattern : patterns) {
    c.note(fmt::format("The plan is from Plait {}, and its {}[{}] now matches no work.",
                       printable(plan.release), key, quote(pattern)));
    if (!c.record) continue;
    std::erase_if((*c.record).*entries, [&](const Entry& it) { return it.pattern == pattern; });
  }
}

}  // namespace

void start_plan(Compilation& c) {
  const Options& options = c.options;
  if (!options.plan_output.empty()) {
    c.record = {
        .model = fingerprint_of(c.program), .devices = c.devices, .flags = flags_of(options)};
    std::vector<std::string>& ranges = c.record->dimensions.emplace();
    for (const DimensionRange& range : options.dimensions) ranges.push_back(range.to_string());
  }
  if (!options.plan) return;
  const Plan& plan = *options.plan;
  if (c.record) {
    c.record->pins = plan.pins;
    c.record->shardings = plan.shardings;
  }
  apply_pins(plan, c.devices, c.program);
  pass_over(c, plan, "shardings", &Plan::shardings, apply_shardings(plan, c.devices, c.program));
}

void check_pins(Compilation& c) {
  if (const std::optional<Plan>& plan = c.options.plan)
    pass_over(c, *plan, "pins", &Plan::pins, require_pinned_work(*plan, c.program));
}

void place_as_listed(Compilation& c, const Plan& plan) {
  const bool is_carried_over =
      plan.is_from_other_release() && !lists_dispatches_of(plan, c.devices, c.program);
  if (is_carried_over) {
    carry_over_dispatches(plan, c.devices, c.program);
    c.note(fmt::format(
        "The plan is from Plait {}, which formed other dispatches. Its nodes keep their devices.",
        printable(plan.release)));
  } else {
    apply_dispatches(plan, c.devices, c.program);
  }
  if (!c.record) return;
  const bool is_unedited = plan.is_unedited();
  for (size_t index = 0; index < c.program.functions.size(); ++index) {
    const ir::Function& function = c.program.functions[index];
    std::vector<std::string> reasons;
    if (is_carried_over) {
      reasons.resize(ir::dispatches_of(function).size(), "where the plan has its nodes");
    } else {
      for (const Plan::Dispatch& dispatch : plan.functions.value()[index].dispatches)
        reasons.push_back(is_unedited ? dispatch.why : "listed in the plan");
    }
    list_dispatches(function, reasons, c.profile, *c.record);
  }
}

}  // namespace plait::compiler
