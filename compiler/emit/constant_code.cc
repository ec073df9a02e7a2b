#include "compiler/emit/constant_code.h"

#include <algorithm>
#include <array>

#include "base/kernel_abi.h"
#include "base/text.h"
#include "compiler/ir/identity.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/text.h"
#include "vm/file_layout.h"

namespace plait::compiler {
namespace {

vm::Segment store_pool(vm::ModuleBuilder& builder, std::shared_ptr<const ir::Function> function,
                       const ConstantPool& pool) {
  const auto source = [function = std::move(function), pool](const vm::ByteSink& sink) {
    static constexpr std::array<std::byte, kBufferAlignment> kPadding = {};
    int64_t written = 0;
    const auto write = [&](std::span<const std::byte> bytes) {
      written += std::ssize(bytes);
      sink(bytes);
    };
    const auto pad_to = [&](int64_t offset) {
      PLAIT_ASSERT(offset >= written && offset - written <= kBufferAlignment);
      write(std::span(kPadding).first(offset - written));
    };
    for (const auto& [value, offset] : pool.entries) {
      pad_to(offset);
      ir::stream_constant(*function, value, write);
    }
    pad_to(pool.bytes);
  };
  return builder.segment(vm::kWeightsSegment, pool.bytes, source);
}

}  // namespace

int64_t ConstantCode::declare(const ir::Op& parameter) {
  auto& table = module_.builder.program().parameters;
  const auto [known, is_new] =
      declared_.try_emplace(parameter.parameter, std::ssize(table), parameter.type);
  const auto& [index, type] = known->second;
  if (type != parameter.type) {
    reject("the parameter {} is both {} and {}", quote(parameter.parameter.name),
           ir::to_string(type), ir::to_string(parameter.type));
  }
  if (!is_new) return index;
  schema::ParameterT& entry = *table.emplace_back(std::make_unique<schema::ParameterT>());
  entry.scope = parameter.parameter.scope;
  entry.name = parameter.parameter.name;
  entry.element_type = static_cast<uint8_t>(type.element);
  for (const ir::Expr& extent : type.shape) entry.shape.push_back(*extent.as_integer());
  return index;
}

void ConstantCode::load_stored(const std::shared_ptr<const ir::Function>& function,
                               const ConstantPool& pool, std::span<const std::string> keys,
                               std::vector<LoadedConstants>& loaded) {
  const auto is_usable = [&](const auto& place) {
    return std::ranges::all_of(pool.devices, [&](int device) {
      return place.second.first == stored_.size() ||
             stored_[place.second.first].buffers.contains(device);
    });
  };
  ConstantPool fresh;
  std::map<size_t, std::vector<ConstantPool::Entry>> entries;
  for (size_t index = 0; index < pool.entries.size(); ++index) {
    const auto [value, offset] = pool.entries[index];
    const auto [first, end] = places_.equal_range(keys[value]);
    auto place = std::find_if(first, end, is_usable);
    if (place == end) {
      place = places_.insert({keys[value], {stored_.size(), fresh.bytes}});
      fresh.entries.push_back({value, fresh.bytes});
      fresh.bytes +=
          (index + 1 < pool.entries.size() ? pool.entries[index + 1].offset : pool.bytes) - offset;
    }
    entries[place->second.first].push_back({value, place->second.second});
  }
  if (!fresh.entries.empty()) {
    const vm::Segment segment = store_pool(module_.builder, function, fresh);
    stored_.push_back({fmt::format("constants{}", stored_.size())});
    for (const int device : pool.devices) {
      stored_.back().buffers[device] =
          module_.call_at_load(HalImport::kConstant, {device, segment})[0];
    }
  }
  for (const auto& [index, list] : entries) {
    for (const int device : pool.devices) {
      loaded.push_back({stored_[index].name, device, stored_[index].buffers.at(device), list});
    }
  }
}

std::vector<LoadedConstants> ConstantCode::load(const std::shared_ptr<const ir::Function>& function,
                                                const MemoryPlan& plan) {
  const std::vector<std::string> keys = ir::constant_keys(*function);
  std::vector<LoadedConstants> loaded;
  for (const ConstantPool& pool : plan.pools) {
    if (!pool.from_parameters) {
      load_stored(function, pool, keys, loaded);
      continue;
    }
    for (const ConstantPool::Entry& entry : pool.entries) {
      if (function->ops[entry.value].precomputed) continue;
      const int64_t index = declare(function->ops[entry.value]);
      for (const int device : pool.devices) {
        const auto [place, is_new] = loaded_.try_emplace({index, device});
        if (is_new) place->second = module_.call_at_load(HalImport::kParameter, {device, index})[0];
        loaded.push_back(
            {fmt::format("parameter{}", index), device, place->second, {{entry.value}}});
      }
    }
  }
  return loaded;
}

vm::Reference ConstantCode::tensor_of(const ir::Op& parameter, int device) {
  const vm::Reference buffer =
      module_.call_at_load(HalImport::kParameter, {device, declare(parameter)})[0];
  vm::Operands arguments = {buffer, 0, static_cast<int>(parameter.type.element)};
  for (const ir::Expr& extent : parameter.type.shape) arguments.emplace_back(*extent.as_integer());
  const vm::Reference tensor = module_.call_at_load(HalImport::kTensorCreate, arguments)[0];
  module_.initializer.drop(buffer);
  return tensor;
}

std::vector<LoadedConstants> ConstantCode::derive(const Derivation& derivation,
                                                  const ir::Function& source, vm::Function code) {
  vm::FunctionBuilder& initializer = module_.initializer;
  const auto key_of = [&](ir::ValueId value) {
    return sharing_keys_.try_emplace({derivation.function, value}, std::ssize(sharing_keys_))
        .first->second;
  };
  const auto share = [&](ir::ValueId value, const vm::Operand& own) -> vm::Reference {
    return module_.call_at_load(HalImport::kShareDerived,
                                {derivation.device, key_of(value), own})[0];
  };

  const vm::Label compute = initializer.new_label();
  const vm::Label done = initializer.new_label();
  std::vector<LoadedConstants> loaded;
  for (const ir::ValueId value : derivation.results) {
    const vm::Reference shared = share(value, nullptr);
    loaded.push_back(
        {fmt::format("derived{}", key_of(value)), derivation.device, shared, {{value}}});
    initializer.jump_if(initializer.compute(vm::Opcode::kEqualRef, {shared, nullptr}), compute);
  }
  initializer.jump(done);

  initializer.place(compute);
  vm::Operands arguments = {nullptr};
  std::vector<vm::Reference> temporaries;
  for (const ir::ValueId value : derivation.parameters) {
    arguments.emplace_back(
        temporaries.emplace_back(tensor_of(source.ops[value], derivation.device)));
  }
  const std::vector<vm::Register> results = initializer.call(code, std::move(arguments));
  module_.call_at_load(HalImport::kAwait, {results[0]});
  for (size_t index = 0; index < loaded.size(); ++index) {
    const vm::Reference own =
        module_.call_at_load(HalImport::kTensorBuffer, {results[index + 1]})[0];
    initializer.move(loaded[index].buffer, share(derivation.results[index], own));
    temporaries.insert(temporaries.end(), {results[index + 1], own});
  }
  for (const vm::Reference temporary : temporaries) initializer.drop(temporary);
  initializer.place(done);
  return loaded;
}

}  // namespace plait::compiler
