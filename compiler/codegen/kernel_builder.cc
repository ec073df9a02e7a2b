#include "compiler/codegen/kernel_builder.h"

#include <utility>

#include "base/kernel_abi.h"

namespace plait::compiler {

using ir::Expr;

namespace {

constexpr int64_t kVectorAccessBytes = 16;

}  // namespace

Range Range::whole(const Expr& extent) {
  int64_t multiple = 256;
  while (mod(extent, multiple).as_integer() != 0) multiple /= 2;
  return {0, extent, multiple};
}

std::vector<Range> whole_ranges(std::span<const Expr> variables) {
  std::vector<Range> ranges;
  for (const Expr& variable : variables) ranges.push_back(Range::whole(variable.operand(0)));
  return ranges;
}

KernelBuilder::KernelBuilder(Kind kind) {
  if (kind == Kind::kRoutine) return;
  kernel_.workgroup = local();
  kernel_.scratch = local();
}

Expr KernelBuilder::parameter() { return kernel_.parameters.emplace_back(local()); }

Expr KernelBuilder::use_threads(int count) {
  kernel_.threads = count;
  return kernel_.thread = local();
}

Expr KernelBuilder::subgroup_size() {
  if (!kernel_.subgroup_size) kernel_.subgroup_size = local();
  return kernel_.subgroup_size;
}

Expr KernelBuilder::hold(const Expr& value) {
  if (value.is_dimension()) return value;
  Expr holder = local(value.type());
  assign(holder, value);
  return holder;
}

Expr KernelBuilder::new_total(ir::Combiner combiner, ElementType type, int lanes) {
  Expr total = local(type, lanes);
  assign(total, identity_of(combiner, type));
  return total;
}

void KernelBuilder::accumulate(ir::Combiner combiner, const Expr& total, const Expr& term) {
  assign(total, ir::apply(scalar_op_of(combiner), {total, term}));
}

Expr KernelBuilder::combine_lanes(ir::Combiner combiner, const Expr& vector) {
  Expr result = local(vector.type());
  add(CombineLanes{result, vector, combiner});
  return result;
}

int KernelBuilder::shared(ElementType type, int64_t count) {
  kernel_.buffers.push_back({.type = type, .shared_count = count});
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

int KernelBuilder::buffer(ElementType type, const Expr& address) {
  note_symbols(address);
  kernel_.buffers.push_back({type, address});
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

int KernelBuilder::scratch(ElementType type, const Expr& count) {
  const int id = buffer(type, kernel_.scratch + scratch_bytes_);
  scratch_bytes_ =
      scratch_bytes_ + ceil_div(count * size_of(type), kBufferAlignment) * kBufferAlignment;
  return id;
}

Expr KernelBuilder::element(int buffer, const Expr& position) const {
  return ir::load(kernel_.buffers[buffer].type, buffer, {position});
}

std::vector<Expr> KernelBuilder::load_vector(const Expr& first, int count) {
  std::vector<Expr> targets(count);
  for (Expr& target : targets) target = local(first.type());
  if (count * size_of(first.type()) == kVectorAccessBytes) {
    note_symbols(first);
    add(LoadVector{targets, first});
  } else {
    for (int i = 0; i < count; ++i)
      assign(targets[i], with_operands(first, {first.operand(0) + i}));
  }
  return targets;
}

void KernelBuilder::store_vector(const Expr& first, std::span<const Expr> values) {
  if (std::ssize(values) * size_of(first.type()) == kVectorAccessBytes) {
    note_target(first);
    for (const Expr& value : values) note_symbols(value);
    add(StoreVector{first, {values.begin(), values.end()}});
  } else {
    for (size_t i = 0; i < values.size(); ++i)
      assign(with_operands(first, {first.operand(0) + i}), values[i]);
  }
}

void KernelBuilder::add(Statement statement) {
  if (const auto* assignment = std::get_if<Assign>(&statement)) {
    note_target(assignment->target);
    note_symbols(assignment->value);
  } else if (const auto* call = std::get_if<Call>(&statement)) {
    for (const Expr& argument : call->arguments) note_symbols(argument);
  } else if (const auto* prefetch = std::get_if<Prefetch>(&statement)) {
    note_symbols(prefetch->address);
  }
  kernel_.body.push_back(std::move(statement));
}

void KernelBuilder::branch(const Expr& condition, const Body& body) {
  if (is_false(condition)) return;
  if (is_true(condition)) return body();
  note_symbols(condition);
  add(Branch{condition, nested(body)});
}

void KernelBuilder::lanes(const Expr& variable, int width, const Expr& active, const Body& body) {
  if (active) note_symbols(active);
  add(Lanes{variable, width, active, nested(body)});
}

void KernelBuilder::loop(const Expr& counter, const Range& range, const Expr& step,
                         const Body& body) {
  if (range.count.interval().max <= 0) return;
  if (range.count.interval().min > 0 && is_true(less_equal(range.count, step))) {
    assign(counter, range.begin);
    return body();
  }
  for (const Expr& part : {range.begin, range.count, step}) note_symbols(part);
  add(Loop{counter, range.begin, range.end(), step, /*unrolled=*/false, nested(body)});
}

void KernelBuilder::unrolled_loop(const Expr& counter, int end, int step, const Body& body) {
  add(Loop{counter, 0, end, step, /*unrolled=*/true, nested(body)});
}

void KernelBuilder::loops(std::span<const Expr> variables, std::span<const Range> ranges,
                          const Body& body) {
  if (variables.empty()) return body();
  loop(variables[0], ranges[0], 1, [&] { loops(variables.subspan(1), ranges.subspan(1), body); });
}

void KernelBuilder::loops(std::span<const Expr> variables, const Body& body) {
  loops(variables, whole_ranges(variables), body);
}

void KernelBuilder::vector_loop(const Expr& variable, const Range& range, int wide, int narrow,
                                const std::function<void(int)>& body) {
  const Expr rest = range.multiple % wide == 0 ? 0 : hold(mod(range.count, wide));
  const Range full = {range.begin, range.count - rest};
  if (range.count.interval().max >= wide) {
    loop(variable, full, wide, [&] { lanes(variable, wide, {}, [&] { body(wide); }); });
  }
  const Expr active = range.multiple % narrow == 0 ? Expr() : range.end() - variable;
  loop(variable, {full.end(), rest}, narrow,
       [&] { lanes(variable, narrow, active, [&] { body(narrow); }); });
}

Kernel KernelBuilder::finish() && {
  kernel_.parameters.insert(kernel_.parameters.end(), symbols_.begin(), symbols_.end());
  return std::move(kernel_);
}

Block KernelBuilder::nested(const Body& body) {
  Block outer = std::exchange(kernel_.body, {});
  body();
  return std::exchange(kernel_.body, std::move(outer));
}

void KernelBuilder::note_target(const Expr& target) {
  note_symbols(target);
  if (target.is(ir::ScalarOp::kLoad)) kernel_.buffers[target.id()].is_assigned = true;
}

}  // namespace plait::compiler
