#include "compiler/passes/sharding/shard_program.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/control.h"
#include "compiler/ir/effects.h"
#include "compiler/ir/excerpt.h"
#include "compiler/ir/interpreter.h"
#include "compiler/passes/outline.h"
#include "compiler/passes/sharding/distribution.h"
#include "compiler/passes/sharding/exchanges.h"
#include "compiler/passes/sharding/shard.h"

namespace plait::compiler {
namespace {

using ir::ValueId;
using Form = ir::Call::Form;

std::vector<ir::TensorType> handed_types(const std::optional<Handover>& handover,
                                         const ir::TensorType& whole) {
  return handover ? handover->types_for(whole) : std::vector{whole};
}

ir::Data box_of_data(const ir::Global& global, const Box& box) {
  ir::Function cutter;
  const ValueId whole =
      cutter.add({.kind = ir::OpKind::kConstant, .type = global.type, .data = global.data.value()});
  const ValueId part = cutter.add({.type = {global.type.element, shape_of_box(box)},
                                   .body = cutter.load(whole, points_of_box(box))});
  return ir::evaluate_constant(cutter, part);
}

class ProgramSharder {
 public:
  ProgramSharder(ir::Program& program, int device_count)
      : program_(program),
        device_count_(device_count),
        handovers_(choose_handovers(program, device_count)) {
    for (const ir::Function& function : program.functions)
      numbers_.emplace(function.name, numbers_.size());
    for (const ir::Global& global : program.globals) global_names_.insert(global.name);
  }

  void run(std::span<const int> on_host) {
    for (size_t number = 0; number < handovers_.globals.size(); ++number) split_global(number);
    for (size_t number = 0; number < program_.functions.size(); ++number) {
      ir::Function& function = program_.functions[number];
      if (function.is_straight()) {
        shard(function, device_count_, handovers_.functions[number], on_host);
      } else if (function.linkage != ir::Linkage::kImported) {
        rebuild(function, handovers_.functions[number]);
      }
    }
    order_globals();
    std::ranges::move(converters_, std::back_inserter(program_.functions));
  }

 private:
  // The new values that stand for an old one.
  struct Bundle {
    std::optional<Handover> handover;
    std::vector<ValueId> tensors;
  };

  void split_global(size_t number) {
    const std::optional<Handover>& handover = handovers_.globals[number];
    const ir::Global whole = program_.globals[number];
    std::vector<std::string>& names = stand_ins_.emplace_back();
    if (!handover) return names.push_back(whole.name);
    const Distribution grid = distribution_of({.type = whole.type}, handover->sharding, 1);
    for (const ir::TensorType& type : handover->types_for(whole.type)) {
      const int piece = static_cast<int>(names.size()) - (handover->gives_extents ? 1 : 0);
      std::string name = whole.name + (piece < 0 ? ".extents" : fmt::format(".piece{}", piece));
      while (!global_names_.insert(name).second) name += '_';
      ir::Global& made = program_.globals.emplace_back(names.emplace_back(name), type);
      if (whole.data && piece >= 0)
        made.data = box_of_data(whole, grid.box_of(piece, whole.type.shape));
    }
    ir::Global& global = program_.globals[number];
    global.data.reset();
    global.sharding = handover->sharding;
    global.pieces = names;
    if (handover->gives_extents) std::ranges::rotate(global.pieces, global.pieces.begin() + 1);
  }

  // Each piece goes before its whole, and the rest keep their order.
  void order_globals() {
    std::vector<ir::Global> ordered;
    auto piece = program_.globals.begin() + std::ssize(handovers_.globals);
    for (size_t number = 0; number < handovers_.globals.size(); ++number) {
      for (size_t i = 0; handovers_.globals[number] && i < stand_ins_[number].size(); ++i)
        ordered.push_back(std::move(*piece++));
      ordered.push_back(std::move(program_.globals[number]));
    }
    program_.globals = std::move(ordered);
  }

  // Of a function with control flow, which has no work of its own.
  void rebuild(ir::Function& function, const Handovers& own) {
    source_ = function;
    function.ops.clear();
    function.outputs.clear();
    target_ = &function;
    bundles_.assign(source_.ops.size(), {});
    size_t inputs = 0;
    for (ValueId value = 0; value < std::ssize(source_.ops); ++value) {
      ir::Op op = source_.ops[value];
      if (op.kind == ir::OpKind::kInput) {
        bundles_[value] = {receive(op, own.inputs[inputs++])};
      } else if (op.uses_global()) {
        use_global(value);
      } else if (!ir::callees_of(op).empty()) {
        call(value);
      } else if (op.kind != ir::OpKind::kResult) {
        op.renumber([&](ValueId operand) { return tensors_of(operand, std::nullopt)[0]; });
        bundles_[value] = {{std::nullopt, {function.add(std::move(op))}}};
      }
    }
    for (size_t i = 0; i < source_.outputs.size(); ++i) {
      const auto& [name, value] = source_.outputs[i];
      for (const ValueId tensor : tensors_of(value, own.outputs[i]))
        function.outputs.push_back({name, tensor});
    }
  }

  // Adds an input or a result like `op` for each tensor.
  Bundle receive(ir::Op op, const std::optional<Handover>& handover) {
    Bundle bundle = {handover};
    for (ir::TensorType& type : handed_types(handover, op.type)) {
      op.type = std::move(type);
      bundle.tensors.push_back(target_->add(op));
    }
    return bundle;
  }

  void call(ValueId value) {
    ir::Op op = source_.ops[value];
    const Handovers& callee = handovers_.functions[numbers_.at(op.call.callee)];
    const std::vector<ValueId> passed = std::exchange(op.call.tensors, {});
    for (size_t i = 0; i < passed.size(); ++i)
      std::ranges::copy(tensors_of(passed[i], callee.inputs[i]),
                        std::back_inserter(op.call.tensors));
    target_->add(std::move(op));
    for (const ValueId result : ir::results_of(source_, value))
      bundles_[result] = {receive(source_.ops[result], callee.outputs[result - value - 1])};
  }

  void use_global(ValueId value) {
    const ir::Op& op = source_.ops[value];
    const size_t global = ir::find_global(program_, op.call.callee);
    const std::optional<Handover>& handover = handovers_.globals[global];
    std::vector<ValueId> stored;
    std::vector<ir::TensorType> loaded;
    std::vector<ir::TensorType> first;
    if (op.is(Form::kStore)) stored = tensors_of(op.call.tensors[0], handover);
    if (op.is(Form::kLoad)) {
      loaded = handed_types(handover, source_.ops[value + 1].type);
      if (!op.details.empty()) first = handed_types(handover, {.shape = op.details});
      bundles_[value + 1] = {{handover}};
    }
    for (size_t piece = 0; piece < stand_ins_[global].size(); ++piece) {
      ir::Op use = op;
      use.call.callee = stand_ins_[global][piece];
      if (!stored.empty()) use.call.tensors = {stored[piece]};
      if (!first.empty()) use.details = first[piece].shape;
      target_->add(std::move(use));
      if (loaded.empty()) continue;
      ir::Op result = source_.ops[value + 1];
      result.type = loaded[piece];
      bundles_[value + 1][0].tensors.push_back(target_->add(std::move(result)));
    }
  }

  // Those of the bundle that serve as `wanted`, or none.
  std::vector<ValueId> part_of(const Bundle& bundle, const std::optional<Handover>& wanted,
                               const ir::Op& op) const {
    const std::optional<Handover>& own = bundle.handover;
    if (!own) return wanted ? std::vector<ValueId>() : bundle.tensors;
    const auto pieces = bundle.tensors.begin() + (own->gives_extents ? 1 : 0);
    const Distribution grid = distribution_of(op, own->sharding, device_count_);
    if (!wanted) {
      if (grid.box_of(0, op.type.shape) == box_over(op.type.shape)) return {*pieces};
    } else if (grid == distribution_of(op, wanted->sharding, device_count_)) {
      if (!wanted->gives_extents) return {pieces, bundle.tensors.end()};
      if (own->gives_extents) return bundle.tensors;
    }
    return {};
  }

  std::vector<ValueId> tensors_of(ValueId value, const std::optional<Handover>& wanted) {
    for (const Bundle& bundle : bundles_[value]) {
      std::vector<ValueId> tensors = part_of(bundle, wanted, source_.ops[value]);
      if (!tensors.empty()) return tensors;
    }
    std::string name;
    for (size_t number = converters_.size(); name.empty() || !numbers_.emplace(name, 0).second;)
      name = fmt::format("{}.handover{}", source_.name, number++);
    const ir::Excerpt nothing = {.results = {.tensors = {value}}};
    const ir::Interface arguments = nothing.captures(source_);
    const Bundle& made = bundles_[value][0];
    shard(converters_.emplace_back(nothing.extract(source_, name, arguments)), device_count_,
          {{made.handover}, {wanted}});
    target_->add({.kind = ir::OpKind::kCall,
                  .details = arguments.dimensions,
                  .call = {.callee = name, .tensors = made.tensors}});
    const ir::Op& op = source_.ops[value];
    return bundles_[value]
        .emplace_back(
            receive({.kind = ir::OpKind::kResult, .name = op.name, .type = op.type}, wanted))
        .tensors;
  }

  ir::Program& program_;
  const int device_count_;
  const ProgramHandovers handovers_;
  std::map<std::string, size_t> numbers_;  // Of the functions.
  std::set<std::string> global_names_;
  std::vector<std::vector<std::string>> stand_ins_;  // For each old global, as its bundle goes.
  std::vector<ir::Function> converters_;

  // The function that is being rebuilt. Each of its values has a bundle as it was made, and one for
  // each other way in which it has been wanted.
  ir::Function source_;
  ir::Function* target_ = nullptr;
  std::vector<std::vector<Bundle>> bundles_;
};

}  // namespace

bool has_shardings(const ir::Program& program) {
  return std::ranges::any_of(program.functions,
                             [](const ir::Function& it) { return has_shardings(it); }) ||
         std::ranges::any_of(program.globals,
                             [](const ir::Global& it) { return it.sharding && it.pieces.empty(); });
}

void shard_program(ir::Program& program, int device_count, std::span<const int> on_host) {
  if (!has_shardings(program)) return;
  if (device_count > 1) {
    const auto is_outlined = [](const ir::Function& function) {
      return function.is_straight() || std::ranges::none_of(function.ops, &ir::Op::runs_on_device);
    };
    if (!std::ranges::all_of(program.functions, is_outlined)) outline(program);
    ProgramSharder(program, device_count).run(on_host);
  }
  for (ir::Function& function : program.functions) {
    for (ir::Op& op : function.ops) op.sharding.reset();
  }
  for (ir::Global& global : program.globals) {
    if (global.pieces.empty()) global.sharding.reset();
  }
}

}  // namespace plait::compiler
