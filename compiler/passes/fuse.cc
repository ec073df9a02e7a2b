#include "compiler/passes/fuse.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/nest.h"
#include "compiler/ir/dispatch.h"
#include "compiler/ir/update.h"
#include "compiler/passes/dataflow_order.h"
#include "compiler/passes/simplify.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Op;
using ir::ScalarOp;
using ir::ValueId;

// These bound the size of one kernel, and so the time that any chain of ops takes to compile.
constexpr int kMostFusedDepth = 48;
constexpr size_t kMostFusedLoads = 24;
constexpr int kMostRepeatedCost = 2;
constexpr size_t kMostRepeats = 2;
// A contraction loses little with this depth, and with this many columns.
constexpr int64_t kAmpleDepth = 16;
constexpr int64_t kAmpleColumns = 32;
constexpr int64_t kMostImageChannels = 4;

ir::Shape domain_of(const Op& op) { return op.reduction ? op.all_extents() : op.points(); }

// An op that only rearranges one tensor, or that needs none.
bool is_view(const Op& op) {
  return op.kind == ir::OpKind::kCompute && !op.reduction && ir::cost_of(op.body) == 0 &&
         op.loads().size() <= 1;
}

// Splits reduced axes that are used with floordiv and mod, as after merging attention heads.
void split_reduced_axes(Op& op) {
  for (size_t axis = 0; op.reduction && axis < op.reduction->extents.size(); ++axis) {
    ir::Shape& extents = op.reduction->extents;
    const Expr whole = ir::variable(op.type.rank() + static_cast<int>(axis), extents[axis]);
    const int spare = op.type.rank() + static_cast<int>(extents.size());
    if (!whole.is(ScalarOp::kVariable) || spare == ir::kMaxAxes) continue;
    const std::optional<Factors> factors = find_divisor(op.reduction->term, whole);
    if (!factors) continue;
    extents[axis] = factors->quotient;
    // The inner part follows the outer, so that the terms keep their order.
    extents.insert(extents.begin() + axis + 1, factors->divisor);
    const std::vector<Expr> variables = ir::variables_over(extents, op.type.rank());
    std::vector<Expr> values(whole.id());
    values.push_back(variables[axis] * factors->divisor + variables[axis + 1]);
    values.insert(values.end(), variables.begin() + axis + 2, variables.end());
    op.reduction->term = substitute(op.reduction->term, values);
  }
}

// Whether it divides the place that a tap of a sliding window reads. Only a contraction, which
// lists its addresses, does that at no cost.
bool divides_within_window(const Op& op) {
  if (!op.reduction) return false;
  const uint64_t own = (uint64_t{1} << op.type.rank()) - 1;
  return std::ranges::any_of(collect(op.reduction->term, ScalarOp::kMod), [&](const Expr& part) {
    return part.is_index() && (part.variables() & own) != 0 && (part.variables() & ~own) != 0;
  });
}

class Fuser {
 public:
  explicit Fuser(ir::Function& function)
      : function_(function),
        exposed_(function.exposed()),
        order_(dataflow_order(function)),
        places_(places_in(order_)) {
    for (const std::vector<ValueId>& users : function.users())
      users_.emplace_back(users.begin(), users.end());
    for (ValueId value = 0; value < function.ops.size(); ++value) {
      if (!op(value).update) continue;
      // An input of a private function may yet be consumed.
      const ValueId destination = op(value).update->destination();
      const bool may_be_written =
          ir::is_writable(op(destination)) || (op(destination).kind == ir::OpKind::kInput &&
                                               function.linkage != ir::Linkage::kExported);
      if (may_be_written) first_updates_.emplace(destination, value);
    }
  }

  // Each op takes in its operands until none is left that it may take. Gives whether any did.
  bool run(bool views_only) {
    bool has_fused = false;
    for (const ValueId user : order_) {
      if (!(op(user).runs_on_device() || op(user).precomputed) || op(user).member ||
          (users_[user].empty() && !exposed_[user]))
        continue;
      for (bool changed = true; changed;) {
        std::vector<ValueId> operands = op(user).operands();
        // The latest operand first, so that a reduction is not put off for long.
        std::ranges::sort(operands, std::greater(), [&](ValueId value) { return places_[value]; });
        changed = std::ranges::any_of(operands, [&](ValueId operand) {
          return (!views_only || is_view(op(operand))) && try_to_fuse(operand, user);
        });
        has_fused |= changed;
      }
    }
    return has_fused;
  }

 private:
  const Op& op(ValueId value) const { return function_.ops[value]; }

  bool try_to_fuse(ValueId producer, ValueId user) {
    const Op& source = op(producer);
    if (source.kind != ir::OpKind::kCompute || (source.device && source.device != op(user).device))
      return false;
    if (source.precomputed != op(user).precomputed &&
        !(is_view(source) && match_contraction(function_, op(user))))
      return false;
    if (!may_take_in(producer, user)) return false;
    std::optional<Op> fused;
    if (is_view(source)) {
      fused = with_inlined(producer, op(user));
    } else if (const Expr load = only_use(producer, user)) {
      fused = source.reduction ? with_reduction(load, op(user)) : with_inlined(producer, op(user));
    }
    if (!fused || (fused->update && reads_what_it_replaces(*fused))) return false;
    split_reduced_axes(*fused);
    const int depth =
        std::max(fused->body.depth(), fused->reduction ? fused->reduction->term.depth() : 0);
    if (depth > kMostFusedDepth ||
        fused->loads().size() > std::max(kMostFusedLoads, op(user).loads().size()))
      return false;
    if (is_view(source) && divides_within_window(*fused) && !divides_within_window(op(user)) &&
        typical_count(domain_of(*fused)) > 2 * typical_count(source.type.shape) &&
        !match_contraction(function_, *fused)) {
      return false;
    }
    if (!keeps_contraction(source.reduction ? source : op(user), *fused, exposed_[user]))
      return false;

    // A view that moves no data adds nothing to say about its users.
    if (!is_view(source) || fused->sources.empty()) {
      std::erase_if(fused->sources, [&](const std::string& name) {
        return std::ranges::count(source.sources, name) > 0;
      });
      fused->sources.insert(fused->sources.begin(), source.sources.begin(), source.sources.end());
    }
    replace(user, std::move(*fused));
    return true;
  }

  // The rules for updates and sorts.
  bool may_take_in(ValueId producer, ValueId user) const {
    const Op& source = op(producer);
    const std::optional<ir::Update>& update = op(user).update;
    // A read that moves past an update would cost that a copy of its whole destination.
    for (const ValueId operand : source.operands()) {
      const auto first = first_updates_.find(operand);
      if (first != first_updates_.end() && first->second < user) return false;
    }
    if (op(user).updates(producer)) return false;
    // Work would lose its parallelism in a serial update, and be repeated in a sort.
    return op(user).kind == ir::OpKind::kCompute || is_view(source) ||
           (update && update->serial.empty() && !source.reduction);
  }

  // Whether computing it in each of its users takes less than storing it, as for x - mean(x).
  bool is_worth_repeating(ValueId producer) const {
    const Op& source = op(producer);
    if (source.reduction || source.precomputed || ir::cost_of(source.body) > kMostRepeatedCost ||
        users_[producer].size() > kMostRepeats) {
      return false;
    }
    const int64_t size = typical_count(source.type.shape);
    const auto is_large = [&](const Expr& load) {
      return 2 * typical_count(op(load.id()).type.shape) > size;
    };
    return std::ranges::count_if(source.loads(), is_large) <= 1 &&
           std::ranges::all_of(users_[producer], [&](ValueId user) {
             return op(user).kind == ir::OpKind::kCompute && sole_load(producer, user) &&
                    !match_contraction(function_, op(user));
           });
  }

  // The load of `producer` that may give way to its definition.
  Expr only_use(ValueId producer, ValueId user) const {
    if (exposed_[producer] || (users_[producer].size() != 1 && !is_worth_repeating(producer))) {
      return {};
    }
    return sole_load(producer, user);
  }

  // The one load of `producer` in `user`, if it reads no element twice.
  Expr sole_load(ValueId producer, ValueId user) const {
    const std::vector<Expr> loads = op(user).loads_from(producer);
    if (loads.size() != 1) return {};
    const auto has_it = [&](const Expr& expr) {
      return std::ranges::count(collect(expr, ScalarOp::kLoad), loads[0]) > 0;
    };
    const bool in_term = op(user).reduction && has_it(op(user).reduction->term);
    if (in_term && has_it(op(user).body)) return {};
    const ir::Shape domain = in_term ? domain_of(op(user)) : op(user).points();
    for (const Expr& variable : ir::variables_over(domain)) {
      if (variable.is(ScalarOp::kVariable) && !loads[0].uses(variable.id())) return {};
    }
    // A broadcast that is decided at run time would repeat a reduction any number of times.
    const ir::Shape& shape = op(producer).type.shape;
    const bool reads_once =
        op(producer).reduction
            ? is_true(less_equal(ir::element_count(domain), ir::element_count(shape)))
            : typical_count(domain) <= typical_count(shape);
    return reads_once ? loads[0] : Expr();
  }

  static Expr replace_loads(const Expr& expr, ValueId producer, const Expr& body) {
    return rewrite(expr, ScalarOp::kLoad, [&](const Expr& load) {
      return load.id() == producer ? substitute(body, load.operands()) : load;
    });
  }

  std::optional<Op> with_inlined(ValueId producer, Op user) const {
    // An index that may fail must not be simplified away along with the load.
    for (const Expr& load : user.loads_from(producer)) {
      if (load.contains(ScalarOp::kFail)) return std::nullopt;
    }
    user.transform(
        [&](const Expr& expr) { return replace_loads(expr, producer, op(producer).body); });
    return user;
  }

  // Makes `user` reduce what the producer of `load` does, and then apply both their bodies.
  std::optional<Op> with_reduction(const Expr& load, Op user) const {
    const Op& producer = op(load.id());
    const ir::Shape& extents = producer.reduction->extents;
    if (user.reduction || user.type.rank() + extents.size() > ir::kMaxAxes) return std::nullopt;
    // The reduction runs for every element, so the load must be in bounds for every element.
    for (const Expr& choice : collect(user.body, ScalarOp::kIf)) {
      for (const Expr& side : std::span(choice.operands()).subspan(1)) {
        if (std::ranges::count(collect(side, ScalarOp::kLoad), load) > 0) return std::nullopt;
      }
    }
    if (!std::ranges::all_of(load.operands(), &Expr::is_index)) return std::nullopt;

    std::vector<Expr> values = load.operands();
    std::ranges::copy(ir::variables_over(extents, user.type.rank()), std::back_inserter(values));
    user.reduction = producer.reduction;
    user.reduction->term = substitute(user.reduction->term, values);
    user.body = replace_loads(user.body, load.id(), producer.body);
    if (!user.body.contains(ScalarOp::kAccumulator)) user.reduction.reset();
    return user;
  }

  bool keeps_contraction(const Op& before, const Op& after, bool is_exposed) const {
    const std::optional<Contraction> old = match_contraction(function_, before);
    if (!old) return true;
    const std::optional<Contraction> now = match_contraction(function_, after);
    if (!now) return false;
    const auto writes_along_columns = [](const Op& op, const Contraction& contraction) {
      return ir::element_count(std::span(op.type.shape).subspan(contraction.column.id() + 1))
                 .as_integer() == 1;
    };
    // The layout of a result is fixed.
    if (is_exposed && writes_along_columns(before, *old) && !writes_along_columns(after, *now))
      return false;
    if (op(old->column_source).is_constant() && !op(now->column_source).is_constant()) return false;
    // Taking in the padding would call for a copy with the depth last. For the few channels of an
    // image, that is much slower than a padded copy.
    if (is_true(old->row_guard) && !is_true(now->row_guard) && now->row_stride != Expr(1) &&
        typical_extent(now->depth) <= kMostImageChannels) {
      return false;
    }
    return typical_extent(now->depth) >= std::min(typical_extent(old->depth), kAmpleDepth) &&
           typical_extent(now->column) >= std::min(typical_extent(old->column), kAmpleColumns) &&
           typical_count(extents_of(now->batches)) <= typical_count(extents_of(old->batches));
  }

  void replace(ValueId user, Op fused) {
    const std::vector<ValueId> old_operands = op(user).operands();
    for (const ValueId operand : old_operands) users_[operand].erase(user);
    function_.ops[user] = std::move(fused);
    for (const ValueId operand : op(user).operands()) users_[operand].insert(user);
    for (const ValueId operand : old_operands) {
      if (!users_[operand].empty() || exposed_[operand]) continue;
      for (const ValueId indirect : op(operand).operands()) users_[indirect].erase(operand);
    }
  }

  ir::Function& function_;
  std::vector<bool> exposed_;
  std::vector<ValueId> order_;
  std::vector<int> places_;
  std::vector<std::set<ValueId>> users_;
  std::map<ValueId, ValueId> first_updates_;  // By destination.
};

}  // namespace

void fuse(ir::Function& function) {
  function.tidy();
  // Views go first, since they hide how many users a value really has, and which ops are equal.
  if (Fuser(function).run(/*views_only=*/true)) simplify(function);
  // An op that is taken in may have been all that kept an earlier one from taking in another.
  while (Fuser(function).run(/*views_only=*/false)) function.tidy();
}

}  // namespace plait::compiler
