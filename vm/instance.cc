#include "vm/instance.h"

#include <algorithm>
#include <bit>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "vm/chaining.h"

namespace plait::vm {
namespace {

NativeFunction resolve(const Module& module, const schema::ImportT& import,
                       std::span<const NativeFunction> natives) {
  const auto found = std::ranges::find(natives, import.name, &NativeFunction::name);
  if (found == natives.end()) {
    std::vector<std::string> names;
    for (const NativeFunction& native : natives) names.emplace_back(native.name);
    fail(ErrorCode::kNotFound, "{}: imports {}, which nothing provides{}", module.name(),
         quote(import.name), suggestion(import.name, names));
  }
  if (found->type != import.type) {
    reject("{}: imports {} with type \"{}\", but its type is \"{}\"", module.name(),
           quote(import.name), import.type, found->type);
  }
  return *found;
}

}  // namespace

Instance::Instance(Ref<Module> module, std::span<const NativeFunction> natives)
    : module_(std::move(module)), initialized_(module_->contents().initializer < 0) {
  const schema::ModuleT& contents = module_->contents();
  for (const auto& import : contents.imports) {
    imports_.push_back(resolve(*module_, *import, natives));
  }
  for (size_t i = 0; i < contents.strings.size(); ++i) {
    strings_.emplace_back(make_ref<StringObject>(module_, i));
  }
  for (size_t i = 0; i < contents.segments.size(); ++i) {
    segments_.emplace_back(make_ref<SegmentObject>(module_, i));
  }
  for (const auto& function : contents.functions) routines_.push_back(prepare(*function));
  for (const auto& global : contents.globals) {
    globals_.push_back({.kind = global->kind, .is_mutable = global->is_mutable});
  }
}

Instance::~Instance() {
  for (Variable& global : globals_) {
    if (global.kind == Kind::Reference) global.slot.hold(nullptr);
  }
}

Instance::Routine Instance::prepare(const schema::FunctionT& function) const {
  Routine routine = {.function = &function, .type = FunctionType::parse(function.type)};
  routine.code = chain_results(function.code);
  for (const schema::Constant& constant : function.constants) {
    routine.constants.push_back(value_of(constant));
  }
  std::ranges::reverse(routine.constants);
  for (int32_t i = 0; i < std::ssize(function.registers); ++i) {
    if (function.registers[i] == Kind::Reference) routine.reference_registers.push_back(i);
  }
  routine.argument_positions = grouped_positions(routine.type.arguments);
  routine.result_positions = grouped_positions(routine.type.results);
  return routine;
}

Slot Instance::value_of(const schema::Constant& constant) const {
  const int64_t bits = constant.bits();
  switch (constant.type()) {
    case schema::ConstantType::Integer: return {.integer = bits};
    case schema::ConstantType::Float: return {.real = std::bit_cast<double>(bits)};
    case schema::ConstantType::Null: return {.object = nullptr};
    case schema::ConstantType::String: return {.object = strings_[bits].get()};
    case schema::ConstantType::Segment: return {.object = segments_[bits].get()};
  }
  PLAIT_UNREACHABLE();
}

Slot Instance::load(int32_t global) {
  const Variable& variable = globals_[global];
  std::unique_lock lock(mutable_globals_, std::defer_lock);
  if (variable.is_mutable) lock.lock();
  if (variable.kind == Kind::Reference && variable.slot.object) variable.slot.object->retain();
  return variable.slot;
}

void Instance::store(int32_t global, Slot value) {
  Variable& variable = globals_[global];
  if (!variable.is_mutable && initialized_) {
    reject("{}: only the initializer may store to global {}", module_->name(),
           quote(module_->contents().globals[global]->name));
  }
  const bool counted = variable.kind == Kind::Reference;
  if (counted && value.object) value.object->retain();
  {
    const std::scoped_lock lock(mutable_globals_);
    std::swap(variable.slot, value);
  }
  // Outside the lock, because a destructor may do anything.
  if (counted) value.hold(nullptr);
}

}  // namespace plait::vm
