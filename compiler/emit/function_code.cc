#include "compiler/emit/function_code.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "compiler/emit/frame_code.h"
#include "compiler/ir/text.h"
#include "compiler/schedule/input_window.h"
#include "compiler/schedule/memory_plan.h"

namespace plait::compiler {
namespace {

// Where a value's elements start.
struct Address {
  vm::Reference buffer;
  vm::Operand offset = 0;
};

// The binding table of one partition, which grows as its commands are recorded.
class BindingTable {
 public:
  int64_t slot(vm::Reference buffer) { return enter(buffer, slots_, buffers_); }

  // As base/hal_abi.h has it: the number itself, or the complement of its position.
  int64_t operand(const vm::Operand& number) {
    if (const auto* held = std::get_if<vm::Register>(&number)) {
      return ~enter(*held, positions_, integers_);
    }
    if (std::get<int64_t>(number) >= 0) return std::get<int64_t>(number);
    integers_.push_back(number);
    return ~(std::ssize(integers_) - 1);
  }

  void append_to(vm::Operands& arguments) const {
    arguments.insert(arguments.end(), buffers_.begin(), buffers_.end());
    arguments.insert(arguments.end(), integers_.begin(), integers_.end());
  }

 private:
  using Positions = std::map<int32_t, int64_t>;  // By register.

  static int64_t enter(vm::Register value, Positions& positions, vm::Operands& entries) {
    const auto [entry, is_new] = positions.emplace(value.index, std::ssize(entries));
    if (is_new) entries.emplace_back(value);
    return entry->second;
  }

  vm::Operands buffers_;
  vm::Operands integers_;
  Positions slots_;
  Positions positions_;
};

class FunctionCode {
 public:
  FunctionCode(ModuleCode& module, const PlannedFunction& planned)
      : module_(module),
        function_(planned.function),
        schedule_(planned.schedule),
        plan_(planned.plan),
        launches_(planned.launches),
        frame_(module, function_),
        code_(frame_.code()),
        dimensions_(frame_.dimensions()),
        arenas_(schedule_.device_count) {}

  // Whatever can fail comes before the first submission.
  void emit(std::span<const LoadedConstants> constants) {
    read_inputs();
    for (const ir::Op& op : function_.ops) {
      if (op.kind == ir::OpKind::kRequire) frame_.require(op);
    }
    check_extents();
    find_constants(constants);
    allocate();
    if (module_.called.contains(function_.name)) {
      call(HalImport::kEnterPart, {module_.builder.program().parts.size()});
    }
    for (const Step& step : schedule_.steps) {
      fences_.push_back(step.kind == Step::Kind::kExecute    ? execute(step)
                        : step.kind == Step::Kind::kTransfer ? transfer(step)
                                                             : collective(step));
    }
    return_outputs();
  }

 private:
  std::vector<vm::Register> call(HalImport callee, vm::Operands arguments) {
    return module_.call(code_, callee, std::move(arguments));
  }
  // Carries an object from the initializer to each call.
  vm::Reference keep(const std::string& name, vm::Reference object) {
    const vm::Global global =
        module_.builder.global(fmt::format("{}.{}", function_.name, name), vm::Kind::Reference);
    module_.initializer.store(global, object);
    return code_.load(global);
  }

  void read_inputs() {
    for (const auto& [input, tensor] : frame_.enter()) {
      const std::vector<vm::Register> place = call(HalImport::kTensorBuffer, {tensor});
      addresses_[{input, kHostDevice}] = {place[0], place[1]};
    }
  }

  // The memory plan and the kernels take it for granted that no extent wraps or is negative.
  void check_extents() {
    const auto refuse_overflow = [&](const ir::Expr& extent) {
      if (extent.interval().max == INT64_MAX) dimensions_.size(extent);
    };
    ir::ExprMap<bool> checked;
    for (ir::ValueId value = 0; value < std::ssize(function_.ops); ++value) {
      ir::Shape extents = function_.ops[value].points();
      std::ranges::copy(function_.ops[value].type.shape, std::back_inserter(extents));
      if (const auto& reduction = function_.ops[value].reduction) {
        std::ranges::for_each(reduction->extents, refuse_overflow);
      }
      for (const ir::Expr& extent : extents) {
        refuse_overflow(extent);
        const ir::Expr valid =
            extent.interval().min >= 0 ? ir::boolean(true) : ir::less_equal(0, extent);
        if (ir::is_true(valid) || !checked.emplace(extent, true).second) continue;
        code_.check(dimensions_.value(valid),
                    fmt::format("{} would have the negative extent {{}}, which is {}",
                                quote(value_label(function_, value)), ir::to_string(extent)),
                    {dimensions_.value(extent)});
      }
    }
  }

  void find_constants(std::span<const LoadedConstants> constants) {
    for (const LoadedConstants& loaded : constants) {
      const vm::Reference buffer =
          keep(fmt::format("{}.device{}", loaded.name, loaded.device), loaded.buffer);
      for (const auto& [value, offset] : loaded.entries) {
        addresses_[{value, loaded.device}] = {buffer, offset};
      }
    }
  }

  vm::Operand bytes_of(ir::ValueId value) {
    return dimensions_.size(function_.ops[value].type.bytes());
  }

  void allocate() {
    for (int device = 0; device < schedule_.device_count; ++device) {
      const Arena& arena = plan_.arenas[device];
      if (arena.offsets.empty()) continue;
      arenas_[device] = call(HalImport::kAllocate, {device, dimensions_.size(arena.bytes)})[0];
    }
    for (const Step& step : schedule_.steps) {
      for (const ir::ValueId value : allocated_apart(function_, schedule_, plan_, step)) {
        const auto output = module_.destinations.find({function_.name, value});
        const int device = device_of(function_.ops[value]);
        addresses_[{value, device}] = {
            output != module_.destinations.end()
                ? call(HalImport::kOutput, {device, bytes_of(value), output->second})[0]
                : call(HalImport::kAllocate, {device, bytes_of(value)})[0]};
      }
    }
  }

  Address address_of(ir::ValueId value, int device) {
    if (const auto found = addresses_.find({value, device}); found != addresses_.end()) {
      return found->second;
    }
    // No offset overflows, since the arena's size did not.
    return {arenas_[device], dimensions_.value(plan_.arenas[device].offsets.at(value))};
  }

  // Where the value is made, or where it was given.
  Address origin_of(ir::ValueId value) {
    const ir::Op& op = function_.ops[value];
    return address_of(value, op.kind == ir::OpKind::kInput ? kHostDevice : device_of(op));
  }

  // With no steps, this is the caller's fence.
  vm::Reference fence_after(std::span<const int> steps) {
    if (steps.empty()) return code_.argument(0);
    if (steps.size() == 1) return fences_[steps[0]];
    vm::Operands fences;
    for (const int step : steps) fences.emplace_back(fences_[step]);
    return call(HalImport::kJoin, std::move(fences))[0];
  }

  vm::Reference transfer(const Step& step) {
    const Address source = origin_of(step.value);
    // Inputs, and what is to be updated, get memory only if they turn out to be copied.
    const bool is_apart = !plan_.arenas[step.device].offsets.contains(step.value);
    const Address target = is_apart ? Address() : address_of(step.value, step.device);
    vm::Operands arguments = {
        step.device,   kAnyQueue,           fence_after(step.waits),
        source.buffer, source.offset,       is_apart ? vm::Operand(nullptr) : target.buffer,
        target.offset, bytes_of(step.value)};
    const ir::Op& op = function_.ops[step.value];
    const std::optional<IndexRange> window =
        op.kind == ir::OpKind::kInput
            ? input_window(function_, step.value, users_[step.value], step.device)
            : std::nullopt;
    if (window) {
      for (const ir::Expr& elements : {window->begin, window->count()})
        arguments.push_back(dimensions_.value(elements * size_of(op.type.element)));
    }
    const std::vector<vm::Register> results =
        call(window ? HalImport::kTransferPart : HalImport::kTransfer, std::move(arguments));
    addresses_[{step.value, step.device}] = {results[0], results[1]};
    return results[2];
  }

  vm::Reference channel_among(std::span<const ir::Party> parties) {
    std::vector<int> devices;
    for (const ir::Party& party : parties) devices.push_back(party.device);
    auto known = module_.channels.find(devices);
    if (known == module_.channels.end()) {
      const vm::Global global = module_.builder.global(
          fmt::format("channel{}", module_.channels.size()), vm::Kind::Reference);
      module_.initializer.store(
          global, module_.call_at_load(HalImport::kChannel, {devices.begin(), devices.end()})[0]);
      known = module_.channels.emplace(devices, global).first;
    }
    return code_.load(known->second);
  }

  vm::Reference collective(const Step& step) {
    const ir::Op& op = function_.ops[step.value];
    const ir::Collective& how = op.collective.value();
    const std::vector<ir::Party>& parties = schedule_.collectives.at(step.value);
    vm::Operands arguments = {
        channel_among(parties),
        fence_after(step.waits),
        static_cast<int>(how.kind),
        static_cast<int>(how.combiner),
        static_cast<int>(function_.ops[how.sources[0]].type.element),
        std::ranges::find(parties, how.sources[0], &ir::Party::source) - parties.begin()};
    for (size_t place = 0; place < parties.size(); ++place) {
      const auto& [device, source, result] = parties[place];
      ir::Expr width = 0;
      if (source == ir::Party::kNothing) {
        arguments.insert(arguments.end(), {vm::Operand(nullptr), 0});
      } else {
        const Address sent = address_of(source, device);
        arguments.insert(arguments.end(), {sent.buffer, sent.offset});
        const std::span<const ir::Expr> shape = function_.ops[source].type.shape;
        width = ir::element_count(shape.subspan(how.scatters() ? 1 : 0));
      }
      const Address target = address_of(result, device);
      arguments.insert(arguments.end(),
                       {target.buffer, target.offset, dimensions_.size(width),
                        dimensions_.value(how.scatters() ? op.details[place] : 1)});
    }
    return call(HalImport::kCollective, std::move(arguments))[0];
  }

  void record(vm::Reference commands, int device, int dispatch, const Launch& launch,
              BindingTable& table) {
    vm::Operands arguments = {commands,
                              module_.devices[device].executable,
                              module_.builder.string(schedule_.dispatches[dispatch].label),
                              launch.kernel,
                              table.operand(dimensions_.value(launch.workgroups)),
                              table.operand(dimensions_.size(launch.scratch_bytes))};
    for (const auto& argument : launch.arguments) {
      if (const auto* number = std::get_if<ir::Expr>(&argument)) {
        arguments.insert(arguments.end(), {kNoSlot, table.operand(dimensions_.value(*number))});
        continue;
      }
      const Address address = address_of(std::get<Launch::AddressOf>(argument).value, device);
      arguments.insert(arguments.end(),
                       {table.slot(address.buffer), table.operand(address.offset)});
    }
    module_.call_at_load(HalImport::kCommandsDispatch, std::move(arguments));
  }

  // Records the launches of the executable that is chosen at load. They all share one table, so a
  // call need not know which that was.
  void record(vm::Reference commands, const Step& step, BindingTable& table) {
    vm::FunctionBuilder& initializer = module_.initializer;
    for (const int executable : std::views::keys(launches_[step.dispatches[0]])) {
      const vm::Label next = initializer.new_label();
      initializer.emit(vm::Opcode::kJumpNotEqual, {},
                       {module_.devices[step.device].chosen, executable, next});
      for (const int dispatch : step.dispatches) {
        for (const Launch& launch : launches_[dispatch].at(executable)) {
          record(commands, step.device, dispatch, launch, table);
        }
      }
      initializer.place(next);
    }
  }

  vm::Reference execute(const Step& step) {
    for (const int dispatch : step.dispatches) {
      const ir::ValueId value = schedule_.dispatches[dispatch].ops[0];
      if (const std::optional<ir::Update>& update = function_.ops[value].update) {
        addresses_[{value, step.device}] = address_of(update->destination(), step.device);
      }
    }
    const vm::Reference commands =
        module_.call_at_load(HalImport::kCommandsCreate, {step.device})[0];
    BindingTable table;
    record(commands, step, table);
    module_.call_at_load(HalImport::kCommandsFinish, {commands});

    vm::Operands arguments = {step.device, kAnyQueue, fence_after(step.waits),
                              keep(fmt::format("step{}", fences_.size()), commands)};
    table.append_to(arguments);
    return call(HalImport::kExecute, std::move(arguments))[0];
  }

  void return_outputs() {
    std::vector<bool> awaited(schedule_.steps.size());
    for (const Step& step : schedule_.steps) {
      for (const int wait : step.waits) awaited[wait] = true;
    }
    std::vector<int> last_steps;
    for (int step = 0; step < std::ssize(awaited); ++step) {
      if (!awaited[step]) last_steps.push_back(step);
    }

    vm::Operands results = {fence_after(last_steps)};
    for (const ir::Output& output : function_.outputs) {
      const ir::Op& op = function_.ops[output.value];
      const Address address = origin_of(output.value);
      vm::Operands arguments = {address.buffer, address.offset, static_cast<int>(op.type.element)};
      for (const ir::Expr& extent : op.type.shape) arguments.push_back(dimensions_.value(extent));
      results.emplace_back(call(HalImport::kTensorCreate, std::move(arguments))[0]);
    }
    code_.return_values(results);
  }

  using Place = std::pair<ir::ValueId, int>;  // A value and a device.

  ModuleCode& module_;
  const ir::Function& function_;
  const Schedule& schedule_;
  const MemoryPlan& plan_;
  std::span<const Kernels::Launches> launches_;
  FrameCode frame_;
  vm::FunctionBuilder& code_;
  DimensionCode& dimensions_;

  const std::vector<std::vector<ir::ValueId>> users_ = function_.users();
  std::vector<vm::Reference> arenas_;
  // Of all but the values that lie at their own offset in an arena.
  std::map<Place, Address> addresses_;
  std::vector<vm::Reference> fences_;  // For each step so far.
};

}  // namespace

void emit_function(ModuleCode& module, const PlannedFunction& planned) {
  FunctionCode(module, planned).emit(planned.constants);
}

}  // namespace plait::compiler
