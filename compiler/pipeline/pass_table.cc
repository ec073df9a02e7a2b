#include "compiler/pipeline/pass_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/passes/assign_ownership.h"
#include "compiler/passes/form_dispatches.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/keep_state.h"
#include "compiler/passes/lay_out.h"
#include "compiler/passes/narrow_weights.h"
#include "compiler/passes/normalise_attention.h"
#include "compiler/passes/order_writes.h"
#include "compiler/passes/outline.h"
#include "compiler/passes/pack.h"
#include "compiler/passes/sharding/bind_weights.h"
#include "compiler/passes/sharding/shard_program.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/split_reductions.h"
#include "compiler/passes/store_back.h"
#include "compiler/passes/tabulate.h"
#include "compiler/passes/trim.h"
#include "compiler/passes/winograd.h"
#include "compiler/pipeline/apply_plan.h"
#include "compiler/pipeline/budgets.h"
#include "compiler/pipeline/choose_shardings.h"
#include "compiler/plan/report.h"
#include "compiler/schedule/broadcast.h"
#include "compiler/schedule/memory_plan.h"
#include "compiler/schedule/partition.h"
#include "compiler/schedule/separate_outputs.h"

namespace plait::compiler {
namespace {

template <void (&kChange)(ir::Program&)>
void change_program(Compilation& c) {
  kChange(c.program);
}

// Those with control flow have no tensor work of their own, once they are outlined.
template <auto kChange>
void change_functions(Compilation& c) {
  for (ir::Function& function : c.program.functions) {
    if (!function.is_straight()) continue;
    if constexpr (std::is_invocable_v<decltype(kChange), ir::Function&>) {
      kChange(function);
    } else {
      kChange(function, c);
    }
  }
}

void require_no_dispatches(const ir::Function& function) {
  if (std::ranges::any_of(function.ops, [](const ir::Op& op) { return op.dispatch.has_value(); })) {
    reject("this pass needs a program without dispatches; \"simplify\" dissolves them");
  }
}

template <void (&kChange)(ir::Function&)>
void before_dispatches(ir::Function& function) {
  require_no_dispatches(function);
  kChange(function);
}

Copying copying_of(const Compilation& c) {
  return c.options.copy_before_write ? Copying::kAlways : Copying::kWhereNeeded;
}

void assign_program_ownership(Compilation& c) { assign_ownership(c.program, copying_of(c)); }

void order_function_writes(ir::Function& function, const Compilation& c) {
  require_no_dispatches(function);
  order_writes(function, copying_of(c));
}

void form_function_dispatches(ir::Function& function, const Compilation& c) {
  form_dispatches(function, c.has_budgets() ? Twins::kApart : Twins::kTogether);
}

void bind_sharded_weights(Compilation& c) {
  if (c.device_count() > 1 && has_shardings(c.program)) bind_weights(c.program);
}

void shard_functions(Compilation& c) {
  std::vector<int> on_host;
  for (int device = 0; device < c.device_count(); ++device) {
    const DeviceSpec& spec = c.devices[device];
    if (spec.kinds.size() == 1 && spec.kinds[0] == "cpu" && !spec.private_memory.value_or(false))
      on_host.push_back(device);
  }
  shard_program(c.program, c.device_count(), on_host);
}

void simplify_functions(Compilation& c) {
  change_functions<simplify>(c);
  check_pins(c);
}

void keep_requested_state(Compilation& c) {
  applying_flag(c.options, "--state", [&] {
    for (const std::string& note : keep_state(c.program, c.options.state)) c.note("State " + note);
  });
}

void place_functions(Compilation& c) {
  const Plan* plan = c.listing_plan();
  c.seems_to_fit = plan == nullptr;
  if (plan != nullptr) return place_as_listed(c, *plan);
  Goal goal = c.goal();
  for (ir::Function& function : c.program.functions) {
    std::vector<std::string> reasons;
    if (function.is_straight()) {
      for (const Reason reason : place(function, c.profile, c.options.placement, goal)) {
        const bool is_piece = reason == Reason::kPinned && !c.mesh.empty();
        reasons.emplace_back(describe(is_piece ? Reason::kPiece : reason));
      }
      c.seems_to_fit &= is_within_budgets(function, c.profile, goal);
      if (c.has_budgets() && &function != &c.program.functions.back())
        deduct_constants(function, c.profile, goal);
    }
    if (c.record) list_dispatches(function, reasons, c.profile, *c.record);
  }
}

// An op that has no device yet counts as the first one's.
OpChoices choices_in(std::string_view pass, const ir::Function& function, const Compilation& c) {
  return [pass, &function, &c](ir::ValueId value) {
    const ir::Op& op = function.ops[value];
    const Target& target = c.layouts[op.device.value_or(0) % c.device_count()];
    const std::string& label = op.sources.empty() ? op.name : op.sources[0];
    return Choices(c.options.chooser, {pass, target.name(), function, {&value, 1}, label});
  };
}

void split_function_reductions(ir::Function& function, const Compilation& c) {
  require_no_dispatches(function);
  split_reductions(function, choices_in("split-reductions", function, c));
}

// Placement has filled a budget with the weights as they are.
bool allows_winograd(const DeviceSpec& device, const Options& options) {
  return !options.no_winograd && !device.budget && device.kinds.size() == 1 &&
         device.kinds[0] == "cpu";
}

// Winograd gains more, and would magnify the rounding. But a budget needs small weights most.
void narrow_function(ir::Function& function, const Compilation& c) {
  const bool keeps_winograd =
      std::ranges::any_of(c.devices,
                          [&](const auto& d) { return allows_winograd(d, c.options); }) &&
      !c.has_budgets();
  const auto is_exempt = [&](const ir::Op& op) {
    return keeps_winograd && suits_winograd(function, op);
  };
  require_no_dispatches(function);
  const ElementType weights = c.options.weights.value_or(ElementType::kF32);
  if (is_narrow(c.options.arithmetic)) multiply_in_bf16(function, is_exempt);
  keep_weights_narrow(function, size_of(weights), is_exempt);
  if (is_narrow(weights)) narrow_weights(function, weights, is_exempt);
}

void use_winograd_where_allowed(ir::Function& function, const Compilation& c) {
  std::vector<bool> allowed;
  for (const DeviceSpec& device : c.devices) allowed.push_back(allows_winograd(device, c.options));
  use_winograd(function, allowed, choices_in("winograd", function, c));
}

void pack_function(ir::Function& function, const Compilation& c) {
  require_devices(function, c.device_count());
  pack(function, c.layouts);
}

void broadcast_in_function(ir::Function& function, const Compilation& c) {
  require_devices(function, c.device_count());
  use_broadcasts(function, c.profile);
}

void partition_functions(Compilation& c) {
  for (const ir::Function& function : c.program.functions) {
    c.schedules.push_back(function.is_straight() ? partition(function, c.device_count())
                                                 : Schedule{.device_count = c.device_count()});
  }
}

void plan_functions(Compilation& c) {
  if (c.schedules.size() != c.program.functions.size()) {
    reject("the pass \"plan-memory\" must come right after \"partition\"");
  }
  c.unread.restore(c.program);
  for (size_t index = 0; index < c.schedules.size(); ++index) {
    c.plans.push_back(plan_memory(c.program.functions[index], c.schedules[index]));
  }
  check_budgets(c, c.plans.size());
}

// The pipeline, from top to bottom. Code generation follows, in compile.cc.
// clang-format off
constexpr Pass kPasses[] = {
    {{"keep-state", "Turns the inputs and outputs that --state pairs into globals."},
     keep_requested_state},
    {{"bind-weights", "Moves weights into the functions that they are passed to, to be split there."},
     bind_sharded_weights},
    {{"outline", "Moves the tensor work between calls and reads into functions of its own."},
     change_program<outline>},
    {{"store-back", "Follows each load of a global with a store, so that it can change in place."},
     change_program<store_back>},
    {{"choose-shardings", "Splits the data or the weights among devices, if `auto` expects a gain."},
     choose_shardings},
    {{"shard", "Splits sharded ops into a pinned piece for each device."},
     shard_functions},
    {{"simplify", "Folds constants, merges equal ops and drops unused ones."},
     simplify_functions},
    {{"trim", "Shrinks values to the parts that are read."},
     change_functions<before_dispatches<trim>>},
    {{"fuse", "Substitutes ops into their users."},
     change_functions<before_dispatches<fuse>>},
    {{"lay-out", "Orders the axes of intermediate values."},
     change_functions<before_dispatches<lay_out>>},
    {{"normalise-attention", "Brings each attention into the form that runs in one pass."},
     change_functions<before_dispatches<normalise_attention>>},
    {{"split-reductions", "Does long reductions to few elements in two steps."},
     change_functions<split_function_reductions>},
    {{"tabulate", "Writes out small operands that would be read unevenly."},
     change_functions<before_dispatches<tabulate>>},
    {{"narrow", "Keeps weights narrow, or rounds them as --weights or --arithmetic asks."},
     change_functions<narrow_function>},
    {{"assign-ownership", "Hands tensors over to the calls and loops that write them."},
     assign_program_ownership},
    {{"separate-outputs", "Copies outputs that are inputs, constants or repeats."},
     change_functions<separate_outputs>},
    {{"order-writes", "Lets updates write in place, or else gives them copies."},
     change_functions<order_function_writes>},
    {{"form-dispatches", "Groups ops into kernel launches."},
     change_functions<form_function_dispatches>},
    {{"place", "Gives each dispatch a device."},
     place_functions},
    {{"winograd", "Does convolutions on CPUs with fewer products."},
     change_functions<use_winograd_where_allowed>},
    {{"pack", "Rearranges the operands of matrix products for their device."},
     change_functions<pack_function>},
    {{"broadcast", "Sends a value to all the pieces of an op at once."},
     change_functions<broadcast_in_function>},
    {{"partition", "Groups dispatches into command buffers, with transfers and waits."},
     partition_functions},
    {{"plan-memory", "Lays out each device's arena and constants, and checks budgets."},
     plan_functions, /*keeps_schedules=*/true},
};
// clang-format on

}  // namespace

void Pass::apply(Compilation& c) const {
  if (!keeps_schedules) c.schedules.clear();
  c.plans.clear();
  run(c);
}

std::span<const Pass> pipeline() { return kPasses; }

const Pass& find_pass(std::string name) {
  std::ranges::replace(name, '_', '-');
  std::vector<std::string> names;
  for (const Pass& pass : kPasses) {
    if (pass.info.name == name) return pass;
    names.emplace_back(pass.info.name);
  }
  fail(ErrorCode::kNotFound, "there is no pass {}{}; the passes are {}", quote(name),
       suggestion(name, names), fmt::join(names, ", "));
}

std::span<const Pass> passes_before(const std::string& end) {
  return {std::begin(kPasses), &find_pass(end)};
}

std::span<const Pass> passes_between(const std::string& first, const std::string& end) {
  return {&find_pass(first), &find_pass(end)};
}

std::span<const Pass> passes_from(const std::string& first) {
  return {&find_pass(first), std::end(kPasses)};
}

}  // namespace plait::compiler
