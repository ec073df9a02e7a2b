#include "compiler/ir/effects.h"

#include <algorithm>
#include <deque>
#include <tuple>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "compiler/ir/control.h"
#include "compiler/ir/text.h"

namespace plait::ir {
namespace {

// Returns whether any was new.
bool add_effects(Effects& all, const Effects& more) {
  const auto extent = [&] {
    return std::tuple(all.globals.size(), all.changes_globals, all.checks, all.imports.size());
  };
  const auto before = extent();
  all.globals.insert(more.globals.begin(), more.globals.end());
  all.changes_globals |= more.changes_globals;
  all.checks |= more.checks;
  all.imports.insert(more.imports.begin(), more.imports.end());
  return extent() != before;
}

bool stores_what_was_loaded(const Function& function, const Op& store) {
  const ValueId value = store.call.tensors[0];
  if (function.ops[value].kind != OpKind::kResult) return false;
  const Op& origin = function.ops[value - 1];
  return origin.is(Call::Form::kLoad) && origin.call.callee == store.call.callee;
}

void check_access(const Function& function, ValueId value, const Global& global) {
  const Op& op = function.ops[value];
  if (!global.pieces.empty()) reject("global {} is in pieces", quote(global.name));
  const bool loads = op.is(Call::Form::kLoad);
  const bool stores = op.is(Call::Form::kStore);
  const size_t dimensions = loads ? global.type.shape.size() : stores ? 0 : 1;
  if (results_of(function, value).size() != (loads ? 1 : 0) || !op.defines.empty() ||
      op.call.tensors.size() != (stores ? 1 : 0)) {
    reject("only a load has a result, and only a store takes a tensor");
  }
  if (loads || stores) {
    const TensorType& type = function.ops[loads ? value + 1 : op.call.tensors[0]].type;
    if (type.element != global.type.element || type.rank() != global.type.rank()) {
      reject("global {} has {} elements and rank {}, so it cannot be {}", quote(global.name),
             name_of(global.type.element), global.type.rank(), to_string(type));
    }
  } else if (global.type.rank() == 0) {
    reject("global {} has no axis to extend", quote(global.name));
  }
  if (op.details.size() != dimensions && !(loads && op.details.empty())) {
    reject("global {} needs {} extents here, not {}", quote(global.name), dimensions,
           op.details.size());
  }
}

void check_initial_value(const Global& global) {
  int64_t bytes = size_of(global.type.element);
  for (const Expr& extent : global.type.shape) {
    if (extent.as_integer().value_or(-1) < 0 ||
        __builtin_mul_overflow(bytes, *extent.as_integer(), &bytes)) {
      reject("cannot start with the shape {}", to_string(global.type.shape));
    }
  }
  if (global.data && bytes != std::ssize(global.data->bytes())) {
    reject("has {} bytes, but {} takes {}", global.data->bytes().size(), to_string(global.type),
           bytes);
  }
}

// `free` has the earlier globals that are whole, and are no piece yet.
void check_pieces(const Global& global, std::map<std::string, const Global*>& free) {
  const Sharding& sharding = global.sharding.value();
  check_sharding(sharding, global.type.rank());
  const size_t count = sharding.devices.size();
  if (!global.pieces.empty() && global.pieces.size() != count && global.pieces.size() != count + 1)
    reject("is sharded into {} pieces, but names {}", count, global.pieces.size());
  for (size_t number = 0; number < global.pieces.size(); ++number) {
    const std::string& name = global.pieces[number];
    const auto piece = free.extract(name);
    if (!piece) reject("needs its piece {} to come before it, and to be no other's", quote(name));
    const TensorType& type = piece.mapped()->type;
    if (type.element != (number < count ? global.type.element : ElementType::kBool) ||
        type.rank() != global.type.rank() + (number < count ? 0 : 1)) {
      reject("cannot have the piece {}, which is {}", quote(name), to_string(type));
    }
  }
}

}  // namespace

ProgramEffects::ProgramEffects(const Program& program) {
  std::unordered_map<const Effects*, std::vector<Effects*>> callers;
  std::deque<const Effects*> changed;
  for (const Function& function : program.functions) {
    Effects& effects = functions_[function.name];
    if (function.linkage == Linkage::kImported) effects.imports = {function.name};
    for (ValueId value = 0; value < std::ssize(function.ops); ++value) {
      const Op& op = function.ops[value];
      effects.checks |= op.kind == OpKind::kRequire;
      if (op.uses_global()) add_effects(effects, of(function, value));
      for (const std::string& callee : callees_of(op))
        callers[&functions_[callee]].push_back(&effects);
    }
    changed.push_back(&effects);
  }
  for (; !changed.empty(); changed.pop_front()) {
    for (Effects* caller : callers[changed.front()]) {
      if (caller != changed.front() && add_effects(*caller, *changed.front()))
        changed.push_back(caller);
    }
  }
}

Effects ProgramEffects::of(const Function& function, ValueId value) const {
  const Op& op = function.ops[value];
  if (op.uses_global()) {
    const bool changes = op.is(Call::Form::kStore) ? !stores_what_was_loaded(function, op)
                                                   : op.is(Call::Form::kExtend);
    return {.globals = {op.call.callee}, .changes_globals = changes};
  }
  Effects effects;
  for (const std::string& callee : callees_of(op)) add_effects(effects, of(callee));
  return effects;
}

size_t find_global(const Program& program, const std::string& name) {
  const auto found = std::ranges::find(program.globals, name, &Global::name);
  if (found != program.globals.end()) return found - program.globals.begin();
  fail(ErrorCode::kNotFound, "there is no global {}", quote(name));
}

std::optional<BadGlobal> find_bad_global(const Program& program) {
  std::set<std::string> names;
  std::map<std::string, const Global*> free;
  for (size_t number = 0; number < program.globals.size(); ++number) {
    const Global& global = program.globals[number];
    try {
      if (!names.insert(global.name).second) reject("is defined twice");
      check_initial_value(global);
      if (global.sharding) check_pieces(global, free);
    } catch (const Error& error) {
      return BadGlobal{number, fmt::format("global {} {}", quote(global.name), error.what())};
    }
    if (global.pieces.empty()) free[global.name] = &global;
  }
  return std::nullopt;
}

std::optional<Violation> find_bad_access(const Function& function, const Program& program) {
  for (ValueId value = 0; value < std::ssize(function.ops); ++value) {
    const Op& op = function.ops[value];
    if (!op.uses_global()) continue;
    try {
      check_access(function, value, program.globals[find_global(program, op.call.callee)]);
    } catch (const Error& error) {
      return Violation{value, error.what()};
    }
  }
  return std::nullopt;
}

}  // namespace plait::ir
