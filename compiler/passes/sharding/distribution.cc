#include "compiler/passes/sharding/distribution.h"

#include <algorithm>
#include <numeric>

#include "compiler/passes/index_range.h"
#include "compiler/passes/sharding/ordered_ops.h"
#include "compiler/passes/sharding/pace.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;
using ir::ValueId;
using Cut = Distribution::Cut;

// Each of `bounds` becomes (bound + before) * times // over + after, on an axis of `extent`.
ir::Shape scaled(const ir::Shape& bounds, const Expr& before, const Expr& times, const Expr& over,
                 const Expr& after, const Expr& extent) {
  const bool covers =
      before == Expr(0) && after == Expr(0) && bounds.back() * times == extent * over;
  ir::Shape result = {0};
  for (const Expr& bound : std::span(bounds).subspan(1, bounds.size() - 2)) {
    const Expr moved = defined_everywhere(floor_div((bound + before) * times, over)) + after;
    const bool is_exact = covers && (over.as_integer() || moved * over == bound * times);
    result.push_back(is_exact ? moved : max(min(moved, extent), result.back()));
  }
  result.push_back(extent);
  return result;
}

bool has_same_grid(const Distribution& a, const Distribution& b) {
  return a.devices == b.devices && std::ranges::equal(a.cuts, b.cuts, {}, &Cut::count, &Cut::count);
}

Distribution copies_like(Distribution grid) {
  for (Cut& cut : grid.cuts) cut = {cut.count};
  return grid;
}

bool splits(const Cut& cut) { return cut.axis.has_value(); }

bool cuts_axis(const Distribution& distribution, int axis) {
  return std::ranges::count(distribution.cuts, axis, &Cut::axis) > 0;
}

class Distributor {
 public:
  Distributor(const ir::Function& function, int device_count)
      : function_(function),
        is_fixed_(fixed_values(function)),
        returned_(function.returned()),
        users_(function.users()) {
    for (const ir::Op& op : function.ops) {
      result_.emplace_back();
      if (op.sharding) result_.back() = distribution_of(op, *op.sharding, device_count);
    }
  }

  std::vector<std::optional<Distribution>> run() && {
    const auto count = static_cast<ValueId>(function_.ops.size());
    for (ValueId value = 0; value < count; ++value) follow_operands(value);
    for (ValueId value = count; value-- > 0;) follow_readers(value);
    for (ValueId value = 0; value < count; ++value) follow_operands(value);
    return std::move(result_);
  }

 private:
  const ir::Op& op(ValueId value) const { return function_.ops[value]; }
  bool is_private() const { return function_.linkage == ir::Linkage::kPrivate; }

  bool is_free(ValueId value) const {
    const ir::Op& it = op(value);
    if (it.device || it.sharding) return false;
    if (!it.update) return it.kind == ir::OpKind::kCompute || it.sort;
    // What the application donates is to be updated where it lies.
    const ValueId destination = it.update->destination();
    return is_private() || !op(destination).consumed || result_[destination];
  }

  // So each device updates its own piece in place.
  void follow_destination(ValueId value) {
    const ValueId destination = op(value).update.value().destination();
    Distribution result = result_[destination].value();
    for (Cut& cut : result.cuts) {
      if (cut.axis && (*cut.axis >= op(value).type.rank() || !can_split(op(value), *cut.axis)))
        cut = {cut.count};
    }
    if (!is_split(destination) || std::ranges::any_of(result.cuts, splits))
      adopt(value, std::move(result));
  }

  // The larger an operand that is in pieces, the more its say.
  void follow_operands(ValueId value) {
    if (result_[value] || !is_free(value)) return;
    if (op(value).update && result_[op(value).update->destination()])
      return follow_destination(value);
    std::vector<Expr> loads = op(value).loads();
    std::erase_if(loads, [&](const Expr& load) { return !result_[load.id()]; });
    if (loads.empty()) return;
    std::ranges::sort(loads, std::greater(), [&](const Expr& load) {
      return std::tuple(is_split(load.id()), typical_count(op(load.id()).type.shape), load.id());
    });
    Distribution result = copies_like(result_[loads[0].id()].value());
    for (const Expr& load : loads) {
      const Distribution& source = result_[load.id()].value();
      if (!has_same_grid(source, result)) continue;
      for (size_t index = 0; index < source.cuts.size(); ++index) {
        const Cut& cut = source.cuts[index];
        if (result.cuts[index].axis || !cut.axis || *cut.axis >= load.operands().size()) continue;
        const std::optional<Pace> pace = pace_of(load.operand(*cut.axis));
        const std::optional<int> axis = pace ? axis_along(op(value), pace->variable) : std::nullopt;
        if (!pace || !axis || cuts_axis(result, *axis)) continue;
        result.cuts[index] = {cut.count, axis,
                              scaled(cut.bounds, -pace->offset, pace->over, pace->times, 0,
                                     op(value).all_extents()[*axis])};
      }
    }
    if (op(value).kind == ir::OpKind::kCompute || std::ranges::any_of(result.cuts, splits))
      adopt(value, std::move(result));
  }

  void follow_readers(ValueId value) {
    const auto is_dealt = [&](ValueId user) { return result_[user].has_value(); };
    const bool may_arrive_split = is_private() && op(value).kind == ir::OpKind::kInput &&
                                  !result_[value] && std::ranges::all_of(users_[value], is_dealt);
    if (!may_arrive_split && (!is_free(value) || is_fixed_[value])) return;
    if (result_[value]) return narrow_copies(value);
    const auto user = std::ranges::find_if(users_[value], is_dealt);
    if (user == users_[value].end()) return;
    Distribution wish = wish_of(*user, op(*user).loads_from(value)[0]);
    // No one split suits readers of different slices. See expose_splits.h.
    const auto is_sliced = [&](const Cut& cut) { return cut.axis && has_slices(value, *cut.axis); };
    if (std::ranges::any_of(wish.cuts, is_sliced)) return;
    if (!op(value).sort || std::ranges::any_of(wish.cuts, splits)) adopt(value, std::move(wish));
  }

  // Where each device would have a copy, but all its readers want the same part, it has just that.
  void narrow_copies(ValueId value) {
    Distribution& own = result_[value].value();
    if ((returned_[value] && !is_private()) || std::ranges::all_of(own.cuts, splits)) return;
    std::vector<Distribution> wishes;
    for (const ValueId user : users_[value]) {
      if (!result_[user] || !has_same_grid(*result_[user], own)) return;
      for (const Expr& load : op(user).loads_from(value)) wishes.push_back(wish_of(user, load));
    }
    for (size_t index = 0; !wishes.empty() && index < own.cuts.size(); ++index) {
      const Cut& cut = wishes[0].cuts[index];
      if (own.cuts[index].axis || !cut.axis || cuts_axis(own, *cut.axis)) continue;
      const auto agrees = [&](const Distribution& wish) { return wish.cuts[index] == cut; };
      if (std::ranges::all_of(wishes, agrees)) own.cuts[index] = cut;
    }
  }

  bool has_slices(ValueId value, int axis) const {
    std::vector<Expr> indices;
    for (const ValueId user : users_[value]) {
      if (op(user).updates(value)) return false;
      for (const Expr& load : op(user).loads_from(value)) indices.push_back(load.operand(axis));
    }
    return disjoint_slices(indices, op(value).type.shape[axis]).size() > 1;
  }

  // How what `load` reads should be split, for each piece of `user` to find its part at hand.
  Distribution wish_of(ValueId user, const Expr& load) const {
    const Distribution& reader = result_[user].value();
    const ir::Op& source = op(load.id());
    const bool is_whole = op(user).update && op(user).update->whole == load;
    Distribution result = copies_like(reader);
    for (int axis = 0; axis < source.type.rank(); ++axis) {
      if (!variable_along(source, axis)) continue;
      const std::optional<Pace> pace = pace_of(load.operand(axis));
      for (size_t index = 0; index < reader.cuts.size(); ++index) {
        const Cut& cut = reader.cuts[index];
        if (!cut.axis || result.cuts[index].axis) continue;
        if (is_whole && cut.axis == axis) result.cuts[index] = cut;
        if (is_whole || !pace || variable_along(op(user), *cut.axis) != pace->variable) continue;
        result.cuts[index] = {
            cut.count, axis,
            scaled(cut.bounds, 0, pace->times, pace->over, pace->offset, source.type.shape[axis])};
      }
    }
    return result;
  }

  bool is_split(ValueId value) const {
    return std::ranges::any_of(result_[value].value().cuts, [&](const Cut& cut) {
      return cut.axis && *cut.axis < op(value).type.rank();
    });
  }

  void adopt(ValueId value, Distribution distribution) {
    const bool only_repeats = std::ranges::none_of(distribution.cuts, splits);
    const auto is_whole_weight = [&](ValueId operand) {
      return is_fixed_[operand] && !result_[operand] && is_weight(op(operand));
    };
    if (!only_repeats || std::ranges::none_of(op(value).operands(), is_whole_weight))
      result_[value] = std::move(distribution);
  }

  const ir::Function& function_;
  const std::vector<bool> is_fixed_;
  const std::vector<bool> returned_;
  const std::vector<std::vector<ValueId>> users_;
  std::vector<std::optional<Distribution>> result_;
};

}  // namespace

std::vector<int> Distribution::coordinates_of(int piece) const {
  std::vector<int> coordinates(cuts.size());
  for (size_t index = cuts.size(); index-- > 0; piece /= cuts[index].count)
    coordinates[index] = piece % cuts[index].count;
  return coordinates;
}

int Distribution::piece_at(std::span<const int> coordinates) const {
  int piece = 0;
  for (size_t index = 0; index < cuts.size(); ++index)
    piece = piece * cuts[index].count + coordinates[index];
  return piece;
}

Box Distribution::box_of(int piece, std::span<const Expr> extents) const {
  Box box = box_over(extents);
  const std::vector<int> coordinates = coordinates_of(piece);
  for (size_t index = 0; index < cuts.size(); ++index) {
    const auto& [count, axis, bounds] = cuts[index];
    if (axis && *axis < std::ssize(box))
      box[*axis] = {bounds[coordinates[index]], bounds[coordinates[index] + 1]};
  }
  return box;
}

ir::Shape bounds_of(const ir::Sharding::Cut& cut, const Expr& extent) {
  const int64_t total = std::reduce(cut.shares.begin(), cut.shares.end());
  ir::Shape bounds;
  int64_t before = 0;
  for (const int64_t share : cut.shares) {
    const Expr start = floor_div(floor_div(extent, cut.granule) * before, total) * cut.granule;
    bounds.push_back(before == total ? extent : start);
    before += share;
  }
  bounds.push_back(extent);
  return bounds;
}

Distribution distribution_of(const ir::Op& op, const ir::Sharding& sharding, int device_count) {
  Distribution result;
  for (const int device : sharding.devices) result.devices.push_back(device % device_count);
  for (const ir::Sharding::Cut& cut : sharding.cuts) {
    Cut& made = result.cuts.emplace_back(static_cast<int>(cut.shares.size()));
    if (!cut.axis || !can_split(op, *cut.axis)) continue;
    made.axis = cut.axis;
    made.bounds = bounds_of(cut, op.all_extents()[*cut.axis]);
  }
  return result;
}

bool has_shardings(const ir::Function& function) {
  return std::ranges::any_of(function.ops,
                             [](const ir::Op& op) { return op.sharding.has_value(); });
}

std::vector<bool> fixed_values(const ir::Function& function) {
  std::vector<bool> result;
  for (const ir::Op& op : function.ops) {
    bool is_fixed =
        (op.is_constant() || op.kind == ir::OpKind::kCompute) && !op.contains(ScalarOp::kSymbol);
    for (const ValueId operand : op.operands()) is_fixed &= result[operand];
    result.push_back(is_fixed);
  }
  return result;
}

bool is_weight(const ir::Op& op) {
  constexpr int64_t kMostRepeatedElements = int64_t{1} << 16;
  return typical_count(op.type.shape) > kMostRepeatedElements;
}

std::vector<std::optional<Distribution>> distribute(const ir::Function& function,
                                                    int device_count) {
  return Distributor(function, device_count).run();
}

}  // namespace plait::compiler
