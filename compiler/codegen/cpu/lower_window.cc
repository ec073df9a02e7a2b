#include "compiler/codegen/cpu/lower_window.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu/shared_parts.h"
#include "compiler/ir/dispatch.h"
#include "compiler/ir/text.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::ScalarOp;

constexpr int kLargestWindowBlock = 8;
constexpr int kMostWindowOutputs = 4;
constexpr int kMostWrittenTaps = 9;
// A stride or a dilation.
constexpr int kLongestWindowStep = 32;
// These bound the size of the code, and the rounding error of a total.
constexpr int kMostWindowTermCost = 4;
constexpr int64_t kMostWindowTerms = 1024;
// For an element, and for what the term makes of it.
constexpr int kWorkingRegisters = 3;
// So many chains of dependent instructions keep a core busy.
constexpr size_t kEpiloguesInStep = 4;

int64_t fixed_extent(const Expr& variable) { return extent_of(variable).as_integer().value_or(0); }

// Whether some tap of a position reads what the first tap of a later one does.
bool slides(const Expr& load, const Expr& position, const Expr& tap) {
  if (!load.uses(position.id()) || !load.uses(tap.id())) return false;
  const Expr first = substitute(load, tap.id(), 0);
  const auto meets = [&](int positions, int taps) {
    return taps < fixed_extent(tap) && substitute(first, position.id(), position + positions) ==
                                           substitute(load, tap.id(), taps);
  };
  return std::ranges::any_of(std::views::iota(1, kLongestWindowStep + 1),
                             [&](int step) { return meets(step, 1) || meets(1, step); });
}

// In the time of one position of a block. Those that are left over go one by one.
int64_t time_in_blocks(int64_t extent, int size) {
  return extent / size * (size + 2) + extent % size * 3;
}

class WindowLowering {
 public:
  WindowLowering(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                 const WindowBlock& block)
      : builder_(builder), nest_(nest.expanded()), ranges_(ranges), block_(block) {
    std::erase_if(nest_.reduced, [&](const Expr& variable) { return is_apart(variable); });
  }

  void axes_from(size_t axis) {
    if (axis == nest_.axes.size()) return along_positions();
    if (is_apart(nest_.axes[axis])) return axes_from(axis + 1);
    builder_.loop(nest_.axes[axis], ranges_[axis], 1, [&] { axes_from(axis + 1); });
  }

 private:
  // For substitution: the variables at one result of a block.
  using Place = std::vector<Expr>;

  bool is_apart(const Expr& variable) const {
    return variable == block_.vector_axis || variable == block_.position ||
           variable == block_.tap || variable == block_.outputs;
  }

  size_t number_of(const Expr& axis) const {
    return std::ranges::find(nest_.axes, axis) - nest_.axes.begin();
  }

  void along_positions() {
    const Expr& position = block_.position;
    const Range& range = ranges_[number_of(position)];
    // With constants for positions, it is known which taps lie in the padding.
    if (range.count == extent_of(position) && range.count == Expr(block_.size))
      return reduce_block(0, block_.size);
    const bool is_even = mod(extent_of(position), block_.size).as_integer() == 0;
    const Expr rest = is_even ? 0 : builder_.hold(mod(range.count, block_.size));
    const Range full = {range.begin, range.count - rest};
    builder_.loop(position, full, block_.size, [&] { reduce_block(position, block_.size); });
    builder_.loop(position, {full.end(), rest}, 1, [&] { reduce_block(position, 1); });
  }

  void reduce_block(const Expr& first, int size) {
    std::vector<Place> places;
    for (int step = 0; step < size; ++step) {
      for (int output = 0; output < (block_.outputs ? fixed_extent(block_.outputs) : 1); ++output) {
        Place& place = places.emplace_back(ir::kMaxVariables);
        place[block_.position.id()] = first + step;
        if (block_.outputs) place[block_.outputs.id()] = output;
      }
    }
    const size_t axis = number_of(block_.vector_axis);
    if (axis == nest_.axes.size()) return reduce_across_lanes(places);
    vector_loop(ranges_[axis], [&] {
      const std::vector<Expr> totals = start_totals(places.size());
      builder_.loops(nest_.reduced, [&] { accumulate(places, totals); });
      store(places, totals, block_.lanes);
    });
  }

  void reduce_across_lanes(std::span<const Place> places) {
    std::vector<Expr> totals = start_totals(places.size());
    builder_.loops(nest_.reduced, [&] {
      vector_loop(Range::whole(extent_of(block_.vector_axis)), [&] { accumulate(places, totals); });
    });
    for (Expr& total : totals) total = builder_.combine_lanes(nest_.combiner, total);
    store(places, totals, 1);
  }

  void vector_loop(const Range& range, const KernelBuilder::Body& body) {
    builder_.vector_loop(block_.vector_axis, range, block_.lanes, block_.lanes,
                         [&](int) { body(); });
  }

  std::vector<Expr> start_totals(size_t count) {
    std::vector<Expr> totals(count);
    for (Expr& total : totals)
      total = builder_.new_total(nest_.combiner, nest_.term.type(), block_.lanes);
    return totals;
  }

  // All the terms of one element come together, so that it holds a register only briefly.
  void accumulate(std::span<const Place> places, std::span<const Expr> totals) {
    SharedParts parts(builder_, block_.vector_axis, block_.lanes);
    std::vector<Expr> elements = collect(nest_.term, ScalarOp::kLoad);
    std::erase_if(elements, [&](const Expr& load) { return !load.uses(block_.position.id()); });
    ir::ExprMap<size_t> turns;
    std::multimap<size_t, Assign> terms;
    for (size_t result = 0; result < places.size(); ++result) {
      Place place = places[result];
      for (int tap = 0; tap < (block_.tap ? fixed_extent(block_.tap) : 1); ++tap) {
        if (block_.tap) place[block_.tap.id()] = tap;
        const Expr term = substitute(nest_.term, place);
        parts.count(term);
        const size_t turn =
            turns.try_emplace(substitute(elements[0], place), turns.size()).first->second;
        terms.emplace(turn, Assign{totals[result], term});
      }
    }
    for (const auto& [total, term] : std::views::values(terms))
      builder_.accumulate(nest_.combiner, total, parts.prepare(term));
  }

  void store(std::span<const Place> places, std::span<const Expr> totals, int lanes) {
    for (size_t first = 0; first < places.size(); first += kEpiloguesInStep) {
      const size_t count = std::min(kEpiloguesInStep, places.size() - first);
      ir::ExprMap<std::vector<Expr>> known;
      const std::vector<Expr> values = in_step(nest_.body, places.subspan(first, count),
                                               totals.subspan(first, count), lanes, known);
      for (size_t n = 0; n < count; ++n)
        builder_.assign(substitute(nest_.target, places[first + n]), values[n]);
    }
  }

  // Evaluates `expr` at several places, an operation at a time. A core looks too few instructions
  // ahead to overlap whole activations by itself.
  std::vector<Expr> in_step(const Expr& expr, std::span<const Place> places,
                            std::span<const Expr> totals, int lanes,
                            ir::ExprMap<std::vector<Expr>>& known) {
    if (const auto found = known.find(expr); found != known.end()) return found->second;
    const bool is_step = expr.contains(ScalarOp::kAccumulator) && !expr.operands().empty() &&
                         !expr.is(ScalarOp::kIf) && !expr.is(ScalarOp::kLoad);
    std::vector<std::vector<Expr>> operands(places.size());
    for (const Expr& operand :
         std::span(expr.operands()).first(is_step ? expr.operands().size() : 0)) {
      const std::vector<Expr> values = in_step(operand, places, totals, lanes, known);
      for (size_t n = 0; n < places.size(); ++n) operands[n].push_back(values[n]);
    }
    std::vector<Expr> values;
    for (size_t n = 0; n < places.size(); ++n) {
      if (is_step) {
        values.push_back(builder_.local(expr.type(), lanes));
        builder_.assign(values.back(), with_operands(expr, std::move(operands[n])));
      } else {
        values.push_back(with_total(substitute(expr, places[n]), totals[n]));
      }
    }
    return known[expr] = values;
  }

  KernelBuilder& builder_;
  Nest nest_;
  std::span<const Range> ranges_;
  const WindowBlock& block_;
};

}  // namespace

std::optional<WindowBlock> WindowBlock::of(const Nest& nest, const Expr& vector_axis, int lanes,
                                           const CpuTarget& target) {
  if (!nest.term || !vector_axis || size_of(nest.term.type()) > 4 ||
      ir::cost_of(nest.term) > kMostWindowTermCost) {
    return std::nullopt;
  }
  std::vector<Expr> axes = nest.axes;
  std::vector<Expr> taps = nest.reduced;
  std::erase(axes, vector_axis);
  const int64_t terms_in_step = std::erase(taps, vector_axis) > 0 ? lanes : 1;
  const int64_t terms = ir::element_count(extents_of(nest.reduced)).as_integer().value_or(0);
  if (terms == 0 || terms > kMostWindowTerms * terms_in_step) return std::nullopt;

  WindowBlock block = {.vector_axis = vector_axis, .lanes = lanes};
  const std::vector<Expr> loads = collect(nest.term, ScalarOp::kLoad);
  Expr element;
  for (size_t axis = axes.size(); axis-- > 0 && !element;) {
    block.position = axes[axis];
    for (const Expr& tap : taps) {
      for (const Expr& load : loads) {
        if (slides(load, block.position, tap)) std::tie(element, block.tap) = std::pair(load, tap);
      }
    }
  }
  if (!element) return std::nullopt;
  int outputs = 1;
  for (const Expr& axis : axes) {
    if (element.uses(axis.id()) || fixed_extent(axis) == 0 ||
        fixed_extent(axis) > kMostWindowOutputs) {
      continue;
    }
    block.outputs = axis;
    outputs = static_cast<int>(fixed_extent(axis));
  }

  // The weights of the taps that are written out stay in registers, and must leave half.
  int weights = outputs * static_cast<int>(loads.size() - 1);
  if (fixed_extent(block.tap) <= kMostWrittenTaps &&
      weights * fixed_extent(block.tap) <= target.vector_registers / 2) {
    weights *= static_cast<int>(fixed_extent(block.tap));
  } else {
    block.tap = {};
  }
  const int most = std::min((target.vector_registers - kWorkingRegisters - weights) / outputs,
                            kLargestWindowBlock);
  const int64_t extent = typical_extent(block.position);
  for (int size = 2; size <= most; ++size) {
    if (time_in_blocks(extent, size) <= time_in_blocks(extent, block.size)) block.size = size;
  }
  return block;
}

std::string WindowBlock::to_string() const {
  std::string text = fmt::format("windows at {} positions of {}", size, ir::to_string(position));
  for (const Expr& variable : {tap, outputs}) {
    if (variable) text += ", all of " + ir::to_string(variable);
  }
  return text;
}

void lower_window(KernelBuilder& builder, const Nest& nest, std::span<const Range> ranges,
                  const WindowBlock& block) {
  WindowLowering(builder, nest, ranges, block).axes_from(0);
}

}  // namespace plait::compiler
