#include "compiler/ir/program.h"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "base/error.h"

namespace plait::ir {
namespace {

// Those that Op::transform changes. The op may be const.
void for_each_formula(auto& op, const auto& action) {
  if (op.reduction) action(op.reduction->term);
  if (op.body) action(op.body);
  if (op.sort) action(op.sort->length);
  if (!op.update) return;
  action(op.update->whole);
  action(op.update->condition);
  for (auto* list : {&op.update->parallel, &op.update->serial, &op.update->indices}) {
    for (auto& expr : *list) action(expr);
  }
}

void for_each_expr(auto& op, const auto& action) {
  for_each_formula(op, action);
  for (auto* list : {&op.type.shape, &op.details, &op.defines}) {
    for (auto& expr : *list) action(expr);
  }
  if (!op.reduction) return;
  for (auto& extent : op.reduction->extents) action(extent);
}

}  // namespace

Expr element_count(std::span<const Expr> shape) {
  Expr count = 1;
  for (const Expr& extent : shape) count = count * extent;
  return count;
}

int64_t typical_count(std::span<const Expr> shape) {
  constexpr double kLimit = 1e15;
  double count = 1;
  for (const Expr& extent : shape)
    count *= static_cast<double>(std::max<int64_t>(typical_value(extent), 1));
  return static_cast<int64_t>(std::min(count, kLimit));
}

Expr flatten_index(std::span<const Expr> shape, std::span<const Expr> indices) {
  PLAIT_ASSERT(shape.size() == indices.size());
  Expr position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + indices[axis];
  return position;
}

std::vector<Expr> unflatten_index(std::span<const Expr> shape, const Expr& position) {
  std::vector<Expr> indices(shape.size(), 0);
  const size_t outermost =
      std::ranges::find_if(shape, [](const Expr& extent) { return extent.as_integer() != 1; }) -
      shape.begin();
  Expr rest = position;
  for (size_t axis = shape.size(); axis-- > outermost;) {
    indices[axis] = axis == outermost ? rest : mod(rest, shape[axis]);
    rest = floor_div(rest, shape[axis]);
  }
  return indices;
}

std::vector<Expr> variables_over(std::span<const Expr> shape, int first) {
  std::vector<Expr> variables;
  for (const Expr& extent : shape) variables.push_back(variable(first++, extent));
  return variables;
}

Data::Data(std::vector<std::byte> bytes)
    : owned_(std::make_shared<const std::vector<std::byte>>(std::move(bytes))), bytes_(*owned_) {}

Data::Data(std::shared_ptr<const MappedFile> file, std::string path,
           std::span<const std::byte> bytes)
    : file_(std::move(file)), path_(std::move(path)), bytes_(bytes) {}

void Data::evict() const {
  if (file_) file_->evict(bytes_);
}

ScalarOp scalar_op_of(Combiner combiner) {
  constexpr ScalarOp kOps[] = {ScalarOp::kAdd, ScalarOp::kMul, ScalarOp::kMin, ScalarOp::kMax};
  return kOps[static_cast<int>(combiner)];
}

Expr identity_of(Combiner combiner, ElementType type) {
  if (combiner == Combiner::kSum) return number(type, 0);
  if (combiner == Combiner::kProduct) return number(type, 1);
  // Integers saturate.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return number(type, combiner == Combiner::kMin ? kInfinity : -kInfinity);
}

bool Op::contains(ScalarOp op) const {
  bool found = false;
  for_each_expr(*this, [&](const Expr& expr) { found |= expr.contains(op); });
  return found;
}

Shape Op::points() const {
  Shape extents = update ? update->parallel : type.shape;
  if (update) extents.insert(extents.end(), update->serial.begin(), update->serial.end());
  if (sort) extents.back() = sort->length;
  return extents;
}

Shape Op::all_extents() const {
  Shape extents = type.shape;
  if (reduction) std::ranges::copy(reduction->extents, std::back_inserter(extents));
  return extents;
}

std::vector<Expr> Op::loads() const {
  std::vector<Expr> result;
  std::unordered_set<Expr, ExprHash> known;
  const auto add = [&](const Expr& expr) {
    for (const Expr& load : collect(expr, ScalarOp::kLoad)) {
      if (known.insert(load).second) result.push_back(load);
    }
  };
  if (reduction) add(reduction->term);
  if (update) {
    add(update->whole);
    add(update->condition);
    std::ranges::for_each(update->indices, add);
  }
  if (body) add(body);
  return result;
}

std::vector<Expr> Op::loads_from(ValueId value) const {
  std::vector<Expr> result = loads();
  std::erase_if(result, [&](const Expr& load) { return load.id() != value; });
  return result;
}

std::vector<ValueId> Op::operands() const {
  std::vector<ValueId> result;
  std::unordered_set<ValueId> seen;
  for (const Expr& load : loads()) {
    if (seen.insert(load.id()).second) result.push_back(load.id());
  }
  for (const ValueId tensor : collective ? collective->sources : call.tensors) {
    if (seen.insert(tensor).second) result.push_back(tensor);
  }
  if (member) result.push_back(member->collective);
  return result;
}

void Op::visit_all(const std::function<void(const Expr&)>& visitor) const {
  for_each_expr(*this, visitor);
}

void Op::transform(const std::function<Expr(const Expr&)>& change) {
  for_each_formula(*this, [&](Expr& expr) { expr = change(expr); });
}

void Op::transform_all(const std::function<Expr(const Expr&)>& change) {
  for_each_expr(*this, [&](Expr& expr) { expr = change(expr); });
}

void Op::rewrite_loads(const std::function<Expr(const Expr&)>& rule) {
  for_each_formula(*this, [&](Expr& expr) { expr = rewrite(expr, ScalarOp::kLoad, rule); });
}

void Op::renumber(const std::function<ValueId(ValueId)>& renamed) {
  rewrite_loads([&](const Expr& read) {
    const ValueId value = renamed(read.id());
    return value == read.id() ? read : load(read.type(), value, read.operands());
  });
  std::vector<ValueId>& passed = collective ? collective->sources : call.tensors;
  std::ranges::transform(passed, passed.begin(), renamed);
  if (member) member->collective = renamed(member->collective);
}

ValueId Function::add(Op op) {
  ops.push_back(std::move(op));
  return static_cast<ValueId>(ops.size()) - 1;
}

Expr Function::load(ValueId value, std::vector<Expr> indices) const {
  return ir::load(ops[value].type.element, value, std::move(indices));
}

bool Function::is_in_bounds(const Expr& load) const {
  return std::ranges::equal(load.operands(), ops[load.id()].type.shape,
                            [](const Expr& index, const Expr& extent) {
                              return is_true(less_equal(0, index) & less(index, extent));
                            });
}

std::vector<ValueId> Function::inputs() const {
  std::vector<ValueId> result;
  for (ValueId value = 0; value < ops.size(); ++value) {
    if (ops[value].kind == OpKind::kInput) result.push_back(value);
  }
  return result;
}

std::vector<Symbol> Function::symbols() const {
  std::vector<Symbol> result;
  std::unordered_set<std::string> seen;
  const auto add_new = [&](const std::vector<Expr>& list) {
    for (const Expr& item : list) {
      if (item.is(ScalarOp::kSymbol) && seen.insert(item.symbol().name).second) {
        result.push_back(item.symbol());
      }
    }
  };
  add_new(arguments);
  for (const ValueId input : inputs()) add_new(ops[input].type.shape);
  for (const Op& op : ops) {
    if (op.is_control()) add_new(op.kind == OpKind::kResult ? op.type.shape : op.defines);
  }
  return result;
}

bool Function::is_straight() const {
  return linkage != Linkage::kImported && returned_dimensions.empty() &&
         std::ranges::none_of(ops, &Op::is_control);
}

std::vector<std::vector<ValueId>> Function::users() const {
  std::vector<std::vector<ValueId>> result(ops.size());
  for (ValueId user = 0; user < ops.size(); ++user) {
    for (const ValueId operand : ops[user].operands()) result[operand].push_back(user);
  }
  return result;
}

std::vector<bool> Function::returned() const {
  std::vector<bool> result(ops.size());
  for (const Output& output : outputs) result[output.value] = true;
  return result;
}

std::vector<bool> Function::exposed() const {
  std::vector<bool> result = returned();
  for (const Op& op : ops) {
    if (!op.collective) continue;
    for (const ValueId source : op.collective->sources) result[source] = true;
  }
  return result;
}

std::vector<bool> Function::from_parameters() const {
  std::vector<bool> result;
  for (const Op& op : ops) {
    result.push_back(
        op.kind == OpKind::kParameter ||
        (op.precomputed && std::ranges::any_of(op.operands(), [&](ValueId operand) -> bool {
           return result[operand];
         })));
  }
  return result;
}

void Function::tidy() {
  std::vector<std::vector<ValueId>> operands(ops.size());
  std::vector<bool> needed = returned();
  std::vector<ValueId> pending;
  for (ValueId value = 0; value < ops.size(); ++value) {
    const Op& op = ops[value];
    if (op.kind == OpKind::kInput || op.kind == OpKind::kRequire || op.is_control()) {
      needed[value] = true;
    }
    if (needed[value]) pending.push_back(value);
  }
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    operands[value] = ops[value].operands();
    for (const ValueId operand : operands[value]) {
      if (!needed[operand]) pending.push_back(operand);
      needed[operand] = true;
    }
  }

  for (ValueId value = 0; value < ops.size(); ++value) {
    if (!ops[value].member || !needed[ops[value].member->collective]) continue;
    needed[value] = true;
    operands[value] = ops[value].operands();
  }

  std::vector<ValueId> order;
  std::vector<bool> placed(ops.size());
  for (ValueId root = 0; root < ops.size(); ++root) {
    if (needed[root] && !placed[root]) pending.push_back(root);
    while (!pending.empty()) {
      const ValueId value = pending.back();
      const auto missing =
          std::ranges::find_if(operands[value], [&](ValueId operand) { return !placed[operand]; });
      if (missing != operands[value].end()) {
        PLAIT_ASSERT(pending.size() <= ops.size());  // Or else there is a cycle.
        pending.push_back(*missing);
        continue;
      }
      placed[value] = true;
      order.push_back(value);
      pending.pop_back();
    }
  }
  reorder(order);
}

void Function::reorder(std::span<const ValueId> order) {
  std::vector<ValueId> renamed(ops.size(), -1);
  std::vector<Op> kept;
  kept.reserve(order.size());
  for (const ValueId value : order) {
    renamed[value] = static_cast<ValueId>(kept.size());
    kept.push_back(std::move(ops[value]));
    kept.back().renumber([&](ValueId operand) {
      PLAIT_ASSERT(renamed[operand] >= 0);
      return renamed[operand];
    });
  }
  ops = std::move(kept);
  for (Output& output : outputs) output.value = renamed[output.value];
}

}  // namespace plait::ir
