#include "compiler/passes/split_reductions.h"

#include <algorithm>

#include "compiler/codegen/contraction.h"
#include "compiler/passes/axis_order.h"

namespace plait::compiler {
namespace {

using ir::Expr;

constexpr int64_t kTermsInPiece = int64_t{1} << 14;
// With this many results there are workgroups enough.
constexpr int64_t kManyResults = 64;
// More partial results would keep no more of a device busy.
constexpr int64_t kMostPartialResults = int64_t{1} << 20;
// Positions in longer pieces could not be proved to fit an i64.
constexpr int64_t kLongestPiece = int64_t{1} << 28;

// A reduction down columns takes this many rows at a time, if there are a few times as many.
constexpr int64_t kRowsInPiece = 64;
// A reduced axis this short would leave most of a vector idle.
constexpr int64_t kShortAxis = 32;
constexpr int64_t kManyColumns = 4096;

bool may_split(const ir::Function& function, const ir::Op& op) {
  if (!op.runs_on_device() || !op.reduction || op.reduction->extents.empty() ||
      match_contraction(function, op))
    return false;
  const ir::Shape& extents = op.reduction->extents;
  // Partial sums of 16-bit floats would be rounded.
  const ElementType type = op.reduction->term.type();
  return !(is_float(type) && size_of(type) == 2) &&
         op.type.rank() + 2 * extents.size() <= ir::kMaxAxes;
}

// As in a softmax, whose ops would no longer share a dispatch if one of them were split.
bool is_spread_again(const ir::Function& function, const ir::Op& op,
                     std::span<const ir::ValueId> users) {
  return std::ranges::any_of(users, [&](ir::ValueId value) {
    const ir::Op& user = function.ops[value];
    return user.reduction || user.type.elements() != op.type.elements();
  });
}

bool is_long(const ir::Function& function, const ir::Op& op, std::span<const ir::ValueId> users) {
  const ir::Shape& extents = op.reduction->extents;
  if (typical_count(op.type.shape) < kManyResults && typical_count(extents) > 2 * kTermsInPiece)
    return true;
  // Whatever is typical, a call may bring a large input for a handful of results.
  ir::Shape fewest;
  for (const Expr& extent : op.type.shape) fewest.emplace_back(extent.interval().min);
  const Expr terms = ir::element_count(extents);
  if (typical_count(fewest) >= kManyResults || terms.interval().max <= INT16_MAX) return false;
  return op.type.elements().as_integer() || !is_spread_again(function, op, users);
}

// The variables that make up a row of the op's largest operand, outermost first: some of its own,
// and then perhaps a short reduced one. None, unless it is worth going down such columns.
std::vector<Expr> column_variables(const ir::Function& function, const ir::Op& op) {
  const std::vector<Expr> loads = collect(op.reduction->term, ir::ScalarOp::kLoad);
  if (loads.empty()) return {};
  const Expr position = position_of(function, std::ranges::max(loads, {}, [&](const Expr& load) {
                                      return typical_count(function.ops[load.id()].type.shape);
                                    }));
  std::vector<Expr> columns;
  const auto extend = [&](const ir::Shape& extents, int first) {
    const Expr stride = ir::element_count(extents_of(columns));
    for (const Expr& variable : ir::variables_over(extents, first)) {
      if (!variable.is(ir::ScalarOp::kVariable) || std::ranges::count(columns, variable) > 0 ||
          stride_along(position, variable.id()) != stride) {
        continue;
      }
      columns.insert(columns.begin(), variable);
      return true;
    }
    return false;
  };
  const bool is_grouped = extend(op.reduction->extents, op.type.rank());
  const int64_t group = typical_count(extents_of(columns));
  if (is_grouped && extent_of(columns[0]).interval().max > kShortAxis) return {};
  if (!extend(op.type.shape, 0)) return {};
  const int64_t rows = typical_count(op.reduction->extents) / group;
  const bool is_large =
      rows >= 4 * kRowsInPiece && rows * typical_count(extents_of(columns)) > 2 * kTermsInPiece;
  return is_large && (is_grouped || typical_count(op.type.shape) < kManyColumns)
             ? columns
             : std::vector<Expr>();
}

// Adds an op that reduces each column, with the columns as its last axis, and leaves the rest.
ir::ValueId reduce_columns_first(ir::Function& function, ir::ValueId value,
                                 std::span<const Expr> columns) {
  const ir::Op whole = function.ops[value];
  const auto& [combiner, extents, term] = *whole.reduction;
  const auto others_among = [&](std::vector<Expr> variables) {
    std::erase_if(variables, [&](const Expr& variable) {
      return !variable.is(ir::ScalarOp::kVariable) || std::ranges::count(columns, variable) > 0;
    });
    return variables;
  };
  std::vector<Expr> kept = others_among(ir::variables_over(whole.type.shape));
  const std::vector<Expr> rows = others_among(ir::variables_over(extents, whole.type.rank()));
  ir::Op first = {.name = whole.name + ".columns",
                  .sources = whole.sources,
                  .type = {term.type(), extents_of(kept)},
                  .body = ir::accumulator(term.type()),
                  .device = whole.device};
  first.type.shape.push_back(ir::element_count(extents_of(columns)));
  const std::vector<Expr> own = ir::variables_over(first.type.shape);
  std::vector<Expr> values(ir::kMaxAxes);
  const auto assign = [&](std::span<const Expr> variables, std::span<const Expr> replacements) {
    for (size_t n = 0; n < variables.size(); ++n) values[variables[n].id()] = replacements[n];
  };
  assign(kept, own);
  assign(columns, ir::unflatten_index(extents_of(columns), own.back()));
  assign(rows, ir::variables_over(extents_of(rows), first.type.rank()));
  first.reduction = {combiner, extents_of(rows), substitute(term, values)};
  const ir::ValueId added = function.add(std::move(first));

  // What remains is the short axis, or one of extent 1.
  std::vector<Expr> places(columns.begin(), columns.end());
  const bool is_grouped = columns.back().id() >= whole.type.rank();
  const Expr group = is_grouped ? extent_of(columns.back()) : 1;
  if (is_grouped) places.back() = ir::variable(whole.type.rank(), group);
  kept.push_back(ir::flatten_index(extents_of(columns), places));
  function.ops[value].reduction = {combiner, {group}, function.load(added, std::move(kept))};
  return added;
}

// Whether an operand has about an element for each term, unlike those of all pairs of points.
bool has_operand_for_terms(const ir::Function& function, const ir::Op& op, const ir::Shape& terms) {
  uint64_t variables = 0;
  for (const Expr& variable : ir::variables_over(terms)) variables |= variable.variables();
  return std::ranges::any_of(
      collect(op.reduction->term, ir::ScalarOp::kLoad), [&](const Expr& load) {
        return load.variables() == variables &&
               2 * typical_count(function.ops[load.id()].type.shape) >= typical_count(terms);
      });
}

// How many terms a piece takes. Partial results are a small part of an operand, or else few.
Expr piece_size(const ir::Function& function, const ir::Op& op, int64_t usual) {
  ir::Shape terms = op.type.shape;
  std::ranges::copy(op.reduction->extents, std::back_inserter(terms));
  if (has_operand_for_terms(function, op, terms)) return usual;
  return min(max(floor_div(ir::element_count(terms), kMostPartialResults), usual), kLongestPiece);
}

// How much a piece takes of each of the first reduced axes. It takes the rest whole. An axis that
// turns out to be short leaves room for more of the one before.
ir::Shape piece_lengths(const ir::Shape& extents, int64_t usual, const Expr& size) {
  size_t last = extents.size() - 1;
  // A dynamic axis may be the long one, whatever is typical.
  while (last > 0 && extents[last].as_integer() &&
         typical_count(std::span(extents).subspan(last)) < usual)
    --last;
  ir::Shape lengths(last + 1);
  Expr taken = ir::element_count(std::span(extents).subspan(last + 1));
  for (size_t axis = lengths.size(); axis-- > 0;) {
    lengths[axis] = max(floor_div(size, max(taken, 1)), 1);
    taken = taken * min(extents[axis], lengths[axis]);
  }
  return lengths;
}

// Cuts the reduction into pieces of about `terms`. The partial results have an axis for each one
// that is cut. Those come before the op's last axis if that `stays_last`.
void split(ir::Function& function, ir::ValueId value, int64_t terms, bool stays_last) {
  merge_reduced_axes(function, function.ops[value]);
  const ir::Op whole = function.ops[value];
  const auto& [combiner, extents, term] = *whole.reduction;
  const int rank = whole.type.rank();
  const ir::Shape lengths = piece_lengths(extents, terms, piece_size(function, whole, terms));
  ir::Shape outer;
  ir::Shape inner = extents;
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    outer.push_back(ceil_div(extents[axis], lengths[axis]));
    inner[axis] = lengths[axis] == Expr(1) ? 1 : min(extents[axis], lengths[axis]);
  }
  ir::Op partial = {.name = whole.name + ".partial",
                    .sources = whole.sources,
                    .type = {term.type(), whole.type.shape},
                    .body = ir::accumulator(term.type()),
                    .device = whole.device};
  partial.type.shape.insert(partial.type.shape.end(), outer.begin(), outer.end());

  const std::vector<Expr> indices = ir::variables_over(partial.type.shape);
  std::vector<Expr> values(indices.begin(), indices.begin() + rank);
  ir::Shape loops;
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    const Expr step =
        ir::variable(partial.type.rank() + static_cast<int>(loops.size()), inner[axis]);
    if (step.is(ir::ScalarOp::kVariable)) loops.push_back(inner[axis]);
    values.push_back(axis < lengths.size() ? indices[rank + axis] * lengths[axis] + step : step);
  }
  Expr guarded = substitute(term, values);
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    guarded = if_else(less(values[rank + axis], extents[axis]), guarded,
                      identity_of(combiner, term.type()));
  }
  partial.reduction = {combiner, loops.empty() ? ir::Shape{1} : loops, guarded};

  const AxisOrder order = order_ending_with(
      partial.type.rank(), stays_last ? std::vector{rank - 1} : std::vector<int>());
  permute_axes(partial, order);
  const Expr piece = function.load(function.add(std::move(partial)), permuted(indices, order));
  function.ops[value].reduction = {combiner, outer, piece};
}

}  // namespace

void split_reductions(ir::Function& function, const OpChoices& choices) {
  const auto count = static_cast<ir::ValueId>(function.ops.size());
  const std::vector<std::vector<ir::ValueId>> users = function.users();
  for (ir::ValueId value = 0; value < count; ++value) {
    if (!may_split(function, function.ops[value])) continue;
    if (const std::vector<Expr> columns = column_variables(function, function.ops[value]);
        !columns.empty()) {
      const int64_t rows = choices(value).within("piece_rows", kRowsInPiece, 8, 1024);
      split(function, reduce_columns_first(function, value, columns), rows,
            /*stays_last=*/true);
    } else if (is_long(function, function.ops[value], users[value])) {
      const int64_t terms = choices(value).within("piece_terms", kTermsInPiece, 256, 1 << 18);
      // Results that may be many are combined in vectors, and by a dispatch of their own.
      const bool may_be_many = !function.ops[value].type.elements().as_integer();
      split(function, value, terms, /*stays_last=*/may_be_many);
    }
  }
  function.tidy();
}

}  // namespace plait::compiler
