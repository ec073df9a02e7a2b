#include "compiler/emit/control_code.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "compiler/emit/frame_code.h"
#include "compiler/emit/link_code.h"
#include "compiler/emit/scalar_loop_code.h"
#include "compiler/ir/control.h"
#include "compiler/ir/draw.h"

namespace plait::compiler {
namespace {

// A tensor of up to this size comes to the host whole, so that its elements cost one wait.
constexpr int64_t kMostFetchedBytes = 1024;

class ControlCode {
 public:
  ControlCode(ModuleCode& module, const ir::Function& function)
      : module_(module),
        function_(function),
        frame_(module, function),
        code_(frame_.code()),
        done_(code_.argument(0)),
        has_lanes_(std::ranges::any_of(function.ops, [&](const ir::Op& op) {
          return op.kind == ir::OpKind::kCall && pin_of(op).has_value();
        })) {}

  void emit(std::span<const LoadedConstants> constants) {
    for (const auto& [input, tensor] : frame_.enter()) held_[input] = {tensor, done_};
    std::ranges::for_each(constants, [&](const LoadedConstants& loaded) { hold(loaded); });
    const std::vector<std::vector<ir::ValueId>> users = function_.users();
    const std::vector<bool> returned = function_.returned();
    for (ir::ValueId value = 0; value < std::ssize(function_.ops); ++value) {
      const ir::Op& op = function_.ops[value];
      PLAIT_ASSERT(!op.runs_on_device());
      if (op.kind == ir::OpKind::kRequire) frame_.require(op);
      if (op.kind == ir::OpKind::kRead) read(op);
      if (op.kind == ir::OpKind::kCall) op.uses_global() ? use_global(value) : call(value);
      if (op.is_tensor() && users[value].empty() && !returned[value]) release(value);
      for (const ir::ValueId operand : op.operands()) {
        if (users[operand].back() == value && !returned[operand]) release(operand);
      }
    }
    vm::Operands results = {settle()};
    for (const ir::Expr& dimension : function_.returned_dimensions) {
      results.push_back(value_of(dimension));
    }
    for (const ir::Output& output : function_.outputs) {
      results.emplace_back(held_.at(output.value).tensor);
    }
    code_.return_values(results);
  }

 private:
  using Registers = std::vector<vm::Register>;

  // Bytes that the host can read.
  struct Fetched {
    vm::Reference buffer;
    vm::Int offset;
  };

  struct Held {
    vm::Reference tensor;
    vm::Reference ready;
    std::optional<Fetched> whole;
  };

  Registers hal(HalImport callee, vm::Operands arguments) {
    return module_.call(code_, callee, std::move(arguments));
  }
  vm::Operand value_of(const ir::Expr& dimension) { return frame_.dimensions().value(dimension); }

  // The initializer makes their tensors.
  void hold(const LoadedConstants& loaded) {
    for (const auto& [value, offset] : loaded.entries) {
      const ir::TensorType& type = function_.ops[value].type;
      vm::Operands arguments = {loaded.buffer, offset, static_cast<int>(type.element)};
      for (const ir::Expr& extent : type.shape) arguments.push_back(value_of(extent));
      const vm::Global global =
          module_.builder.global(function_.name + "." + loaded.name, vm::Kind::Reference);
      module_.initializer.store(
          global, module_.call_at_load(HalImport::kTensorCreate, std::move(arguments))[0]);
      held_[value] = {code_.load(global), done_};
    }
  }

  void release(ir::ValueId value) {
    const Held& held = held_.at(value);
    code_.drop(held.tensor);
    if (held.whole) code_.drop(held.whole->buffer);
  }

  Fetched fetch(const Held& held, const vm::Operand& start, int64_t bytes) {
    const Registers place = hal(HalImport::kTensorBuffer, {held.tensor});
    const vm::Register offset = code_.compute(vm::Opcode::kAdd, {place[1], start});
    const Registers moved = hal(HalImport::kTransfer, {kHostDevice, kAnyQueue, held.ready, place[0],
                                                       offset, nullptr, 0, bytes});
    code_.drop(place[0]);
    hal(HalImport::kAwait, {moved[2]});
    return {moved[0], moved[1]};
  }

  void read(const ir::Op& op) {
    using enum vm::Opcode;
    Held& held = held_.at(op.body.id());
    const ir::TensorType& type = function_.ops[op.body.id()].type;
    const int64_t size = size_of(type.element);
    const vm::Operand start = value_of(ir::flatten_index(type.shape, op.body.operands()) * size);
    const int64_t bytes = type.bytes().as_integer().value_or(INT64_MAX);
    if (bytes <= kMostFetchedBytes && !held.whole) held.whole = fetch(held, 0, bytes);
    Fetched place = held.whole ? *held.whole : fetch(held, start, size);
    if (held.whole) place.offset = code_.compute(kAdd, {place.offset, start});
    vm::Register element = hal(HalImport::kLoadInteger,
                               {place.buffer, place.offset, static_cast<int>(type.element)})[0];
    if (!held.whole) code_.drop(place.buffer);

    const auto [min, max] = op.defines[0].interval();
    if (type.element == ElementType::kU64) {
      element = code_.compute(kSelect, {code_.compute(kLess, {element, 0}), max, element});
    }
    frame_.define(op.defines[0], code_.compute(kMin, {code_.compute(kMax, {element, min}), max}));
  }

  // Like the results of a call.
  Registers draw() {
    Registers results = hal(HalImport::kDraw, {});
    results.insert(results.begin(), done_);
    return results;
  }

  bool is_imported(const std::string& callee) const { return module_.imports.contains(callee); }

  // The device of a pinned call of an import.
  std::optional<int> pin_of(const ir::Op& call) const {
    const auto imported = [&](const std::string& callee) { return is_imported(callee); };
    if (!call.device || std::ranges::none_of(ir::callees_of(call), imported)) return std::nullopt;
    return *call.device % static_cast<int>(module_.devices.size());
  }

  // Where imports are pinned, each device has a lane of calls, which wait only for the one before
  // and for their arguments. A call in a lane writes nothing that others may read.
  std::optional<int> lane_of(const ir::Op& call) const {
    if (!has_lanes_ || !call.is(ir::Call::Form::kOnce) || is_draw(call)) return std::nullopt;
    if (is_imported(call.call.callee)) return pin_of(call);
    const ir::Function& callee = *module_.sources.at(call.call.callee);
    const auto work = std::ranges::find_if(callee.ops, &ir::Op::runs_on_device);
    if (!callee.is_straight() || work == callee.ops.end() ||
        std::ranges::any_of(callee.ops, &ir::Op::consumed)) {
      return std::nullopt;
    }
    return work->device;
  }

  vm::Reference join(vm::Operands fences) {
    if (fences.size() == 1) return std::get<vm::Register>(fences[0]);
    return hal(HalImport::kJoin, std::move(fences))[0];
  }

  vm::Reference enter_lane(int lane, const ir::Op& call) {
    vm::Operands fences = {lanes_.try_emplace(lane, done_).first->second};
    for (const ir::ValueId tensor : call.call.tensors) {
      const auto maker = made_in_lanes_.find(tensor);
      if (maker == made_in_lanes_.end() || maker->second == lane) continue;
      fences.emplace_back(held_.at(tensor).ready);
    }
    return join(std::move(fences));
  }

  // Ends the lanes, and gives a fence for all the work so far.
  vm::Reference settle() {
    vm::Operands fences;
    for (const auto& [lane, fence] : std::exchange(lanes_, {})) fences.emplace_back(fence);
    made_in_lanes_.clear();
    if (!fences.empty()) done_ = join(std::move(fences));
    return done_;
  }

  Registers invoke(const ir::Op& op, const std::string& callee, vm::Operands arguments) {
    if (is_imported(callee)) arguments.emplace_back(link_of(module_, callee, pin_of(op)));
    return code_.call(module_.functions.at(callee)->id(), arguments);
  }

  void hand_over(std::span<const vm::Register> from, std::span<const vm::Register> to) {
    for (size_t i = 0; i < from.size(); ++i) {
      code_.move(to[i], from[i]);
      if (from[i].kind == vm::Kind::Reference) code_.drop(from[i]);
    }
  }

  Registers branch(const ir::Op& op, const vm::Operands& arguments) {
    const vm::Label otherwise = code_.new_label();
    const vm::Label end = code_.new_label();
    code_.jump_unless(value_of(op.body), otherwise);
    Registers results = invoke(op, op.call.callee, arguments);
    code_.jump(end);
    code_.place(otherwise);
    hand_over(invoke(op, op.call.otherwise, arguments), results);
    code_.place(end);
    return results;
  }

  // Whether it, or anything that it calls, may give a device work.
  bool may_submit(const std::string& callee) const {
    std::set<std::string> seen = {callee};
    for (std::vector<std::string> pending = {callee}; !pending.empty();) {
      const ir::Function& function = *module_.sources.at(pending.back());
      pending.pop_back();
      if (function.linkage == ir::Linkage::kImported) return true;
      for (const ir::Op& op : function.ops) {
        if (op.runs_on_device() || op.uses_global()) return true;
        for (const std::string& name : ir::callees_of(op)) {
          if (seen.insert(name).second) pending.push_back(name);
        }
      }
    }
    return false;
  }

  // Gives what a call would.
  Registers scalar_loop(const ir::Op& op, const ir::Function& body) {
    Registers arguments;
    for (const ir::Expr& dimension : op.details) {
      arguments.push_back(code_.compute(vm::Opcode::kMove, {value_of(dimension)}));
    }
    const vm::Label end = code_.new_label();
    code_.jump_unless(value_of(op.body), end);
    emit_scalar_loop(module_, code_, body, arguments);
    code_.place(end);
    arguments.resize(op.defines.size());
    arguments.insert(arguments.begin(), done_);
    return arguments;
  }

  Registers loop(const ir::Op& op, size_t tensors, vm::Operands arguments) {
    const ir::Function& body = *module_.sources.at(op.call.callee);
    if (is_scalar(body)) return scalar_loop(op, body);
    Registers carried;
    const auto carry = [&](size_t position) {
      carried.push_back(code_.new_register(*arguments[position].kind()));
      code_.move(carried.back(), std::exchange(arguments[position], carried.back()));
    };
    for (size_t i = 0; i <= op.defines.size(); ++i) carry(i);
    for (size_t i = 0; i < tensors; ++i) carry(1 + op.details.size() + i);

    const vm::Label top = code_.new_label();
    const vm::Label end = code_.new_label();
    const vm::Reference earlier = code_.new_register(vm::Kind::Reference);
    code_.jump_unless(value_of(op.body), end);
    code_.place(top);
    if (may_submit(body.name)) {
      // Each trip that is submitted holds its memory, so only a few may be.
      hal(HalImport::kAwait, {earlier});
      code_.move(earlier, carried[0]);
    }
    Registers next = invoke(op, op.call.callee, arguments);
    const vm::Register again = next[1];
    next.erase(next.begin() + 1);
    hand_over(next, carried);
    code_.jump_if(again, top);
    code_.place(end);
    return carried;
  }

  void use_global(ir::ValueId value) {
    const ir::Op& op = function_.ops[value];
    settle();
    vm::Operands arguments = {module_.globals.at(op.call.callee)};
    for (const ir::Expr& dimension : op.details) arguments.push_back(value_of(dimension));
    if (op.is(ir::Call::Form::kStore)) {
      hal(HalImport::kStateStore, {arguments[0], held_.at(op.call.tensors[0]).tensor});
    } else if (op.is(ir::Call::Form::kExtend)) {
      done_ = hal(HalImport::kStateExtend, {arguments[0], arguments[1], done_})[0];
    } else {
      const vm::Reference tensor = hal(HalImport::kStateLoad, std::move(arguments))[0];
      held_[value + 1] = {tensor, done_};
      frame_.bind(function_.ops[value + 1].type.shape, tensor, "global " + quote(op.call.callee));
    }
  }

  void call(ir::ValueId value) {
    const ir::Op& op = function_.ops[value];
    const std::optional<int> lane = lane_of(op);
    vm::Operands arguments = {lane ? enter_lane(*lane, op) : settle()};
    for (const ir::Expr& dimension : op.details) arguments.push_back(value_of(dimension));
    for (const ir::ValueId tensor : op.call.tensors) {
      arguments.emplace_back(held_.at(tensor).tensor);
    }
    const auto tensors = ir::results_of(function_, value);
    const Registers results =
        is_draw(op)                               ? draw()
        : op.call.form == ir::Call::Form::kOnce   ? invoke(op, op.call.callee, arguments)
        : op.call.form == ir::Call::Form::kBranch ? branch(op, arguments)
                                                  : loop(op, tensors.size(), arguments);

    const std::string place =
        op.sources.empty() ? "function " + quote(op.call.callee) : quote(op.sources[0]);
    (lane ? lanes_.at(*lane) : done_) = results[0];
    size_t position = 0;
    for (const ir::Expr& symbol : op.defines) {
      ++position;
      frame_.bind(symbol, results[position], fmt::format("{}: dimension {}", place, position - 1));
    }
    for (const ir::ValueId result : tensors) {
      held_[result] = {results[++position], results[0]};
      if (lane) made_in_lanes_[result] = *lane;
      frame_.bind(function_.ops[result].type.shape, results[position],
                  fmt::format("{}: result {}", place, result - value - 1));
    }
  }

  ModuleCode& module_;
  const ir::Function& function_;
  FrameCode frame_;
  vm::FunctionBuilder& code_;

  vm::Reference done_;  // Covers all the work before that of the lanes.
  const bool has_lanes_;
  std::map<int, vm::Reference> lanes_;  // By device, the end of its latest call.
  std::map<ir::ValueId, int> made_in_lanes_;
  std::map<ir::ValueId, Held> held_;
};

}  // namespace

void emit_control(ModuleCode& module, const ir::Function& function,
                  std::span<const LoadedConstants> constants) {
  ControlCode(module, function).emit(constants);
}

}  // namespace plait::compiler
