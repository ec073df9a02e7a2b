#include "compiler/passes/winograd.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "compiler/codegen/contraction.h"
#include "compiler/ir/cases.h"
#include "compiler/passes/winograd_transforms.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using ir::Op;
using ir::ValueId;
using Exprs = std::vector<Expr>;

constexpr int kFilterTaps = WinogradTransforms::kTaps;
constexpr int kLongestDilation = 32;

// Times, in those of one operation of a matrix product.
constexpr double kTimePerWeight = 56;       // To bring it from memory.
constexpr double kTimePerTransformed = 50;  // To compute, store and load an element.
constexpr double kTimePerDispatch = 1e6;
// Of the shorter of multiplying and fetching, what the longer does not hide.
constexpr double kUnhiddenShare = 0.3;
// The weights grow, so a slight gain is not worth it.
constexpr double kMostShareOfDirect = 0.9;

constexpr int64_t kFewestRowsOfTiles = 8;
constexpr int64_t kMostWeightsPerTile = int64_t{1} << 15;
constexpr int64_t kMostCachedElements = int64_t{5} << 16;

Exprs joined(std::initializer_list<std::span<const Expr>> lists) {
  Exprs all;
  for (const std::span<const Expr> list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Expr with_values(const Expr& expr, std::span<const Expr> variables, std::span<const Expr> values) {
  Exprs by_id(ir::kMaxVariables);
  for (size_t n = 0; n < variables.size(); ++n) by_id[variables[n].id()] = values[n];
  return substitute(expr, by_id);
}

// A contraction whose row operand depends only on the sums of its taps and some of its rows.
struct Sliding {
  Contraction contraction;
  Exprs images;  // The other rows.
  // For each tap: its row, how far a step of it goes along that, and a variable for their sum.
  Exprs positions;
  std::vector<int64_t> dilations;
  Exprs reaches;
  // Of three axes, the first keeps its taps, and its row is the last of the images. For the input,
  // that is replaced by its reach.
  Exprs kept_taps;
  Exprs input_images;
  // The row operand, in terms of input images, reaches and depth.
  Expr input;
};

std::optional<Sliding> match_sliding(const ir::Function& function, const Op& op) {
  std::optional<Contraction> contraction = match_contraction(function, op);
  if (!contraction || contraction->column_operand.type() != ElementType::kF32 ||
      !contraction->batches.empty() || contraction->taps.empty() || contraction->taps.size() > 3 ||
      !function.ops[contraction->column_source].is_constant() ||
      contraction->column_operand.contains(ir::ScalarOp::kSymbol) ||
      op.type.rank() + 2 * contraction->taps.size() >= ir::kMaxAxes) {
    return std::nullopt;
  }
  const Expr& term = op.reduction->term;
  Sliding sliding = {.contraction = *contraction,
                     .images = contraction->rows,
                     .input = term.operand(term.operand(0) == contraction->column_operand ? 1 : 0)};
  for (const Expr& tap : contraction->taps) {
    if (extent_of(tap) != Expr(kFilterTaps)) return std::nullopt;
    const auto slides_by = [&](const Expr& row, int64_t dilation) {
      const Expr reach = ir::variable(ir::kMaxAxes + static_cast<int>(sliding.reaches.size()),
                                      extent_of(row) + (kFilterTaps - 1) * dilation);
      const Expr by_reach = with_values(sliding.input, Exprs{row, tap}, Exprs{reach, 0});
      if (substitute(by_reach, reach.id(), row + tap * dilation) != sliding.input) return false;
      sliding.input = by_reach;
      sliding.positions.push_back(row);
      sliding.dilations.push_back(dilation);
      sliding.reaches.push_back(reach);
      return true;
    };
    const auto row = std::ranges::find_if(sliding.images, [&](const Expr& image) {
      return std::ranges::any_of(std::views::iota(1, kLongestDilation + 1),
                                 std::bind_front(slides_by, image));
    });
    if (row == sliding.images.end()) return std::nullopt;
    sliding.images.erase(row);
  }
  sliding.input_images = sliding.images;
  if (contraction->taps.size() == 3) {
    if (sliding.dilations.front() != 1) return std::nullopt;
    sliding.dilations.erase(sliding.dilations.begin());
    sliding.kept_taps = {contraction->taps.front()};
    sliding.images.push_back(sliding.positions.front());
    sliding.input_images.push_back(sliding.reaches.front());
    sliding.positions.erase(sliding.positions.begin());
    sliding.reaches.erase(sliding.reaches.begin());
  }
  return sliding;
}

// A dilated tile has gaps, which the tiles beside it fill.
Expr tiles_along(const Sliding& sliding, size_t axis, int outputs) {
  const int64_t dilation = sliding.dilations[axis];
  return ceil_div(extent_of(sliding.positions[axis]), outputs * dilation) * dilation;
}

// With tiles of `outputs` along each axis, or directly for 0.
double time_with(const Sliding& sliding, int outputs) {
  const auto depth = static_cast<double>(typical_extent(sliding.contraction.depth));
  const auto columns = static_cast<double>(typical_extent(sliding.contraction.column));
  auto tiles = static_cast<double>(typical_count(extents_of(sliding.images)));
  double points = 1;
  for (size_t axis = 0; axis < sliding.positions.size(); ++axis) {
    const Expr count =
        outputs == 0 ? extent_of(sliding.positions[axis]) : tiles_along(sliding, axis, outputs);
    tiles *= static_cast<double>(typical_count({&count, 1}));
    points *= outputs == 0 ? kFilterTaps : outputs + kFilterTaps - 1;
  }
  const auto [shorter, longer] = std::minmax({2 * tiles, kTimePerWeight});
  const auto taps = static_cast<double>(typical_count(extents_of(sliding.kept_taps)));
  const double products = points * taps * depth * columns * (longer + kUnhiddenShare * shorter);
  if (outputs == 0) return products;
  return products + kTimePerTransformed * points * tiles * (depth + columns) + 2 * kTimePerDispatch;
}

// Applies a map of `count` elements along each axis, and gives its result at `cases`.
Expr transformed(std::span<const Expr> cases, int count,
                 const std::function<Exprs(const Exprs&)>& map,
                 const std::function<Expr(const Exprs&)>& element, const Exprs& prefix = {}) {
  if (prefix.size() == cases.size()) return element(prefix);
  Exprs line;
  for (int n = 0; n < count; ++n) {
    line.push_back(transformed(cases, count, map, element, joined({prefix, Exprs{n}})));
  }
  return ir::choose_case(cases[prefix.size()], map(line));
}

// Adds the ops that stand for one convolution.
class WinogradForm {
 public:
  WinogradForm(ir::Function& function, ValueId value, Sliding sliding, int outputs,
               int& next_dispatch)
      : function_(function),
        original_(function.ops[value]),
        sliding_(std::move(sliding)),
        depth_(sliding_.contraction.depth),
        column_(sliding_.contraction.column),
        transforms_(outputs),
        images_(extents_of(sliding_.images)),
        points_(sliding_.positions.size(), transforms_.points()),
        next_dispatch_(next_dispatch) {
    for (size_t n = 0; n < rank(); ++n) tiles_.push_back(tiles_along(sliding_, n, outputs));
  }

  // Gives the original's element, as a load from the last of them.
  Expr build() {
    if (sliding_.contraction.row_stride != Expr(1)) bring_depth_last();
    const ValueId weights = transform_weights();
    const ValueId inputs = transform_inputs();
    const ValueId results = transform_back(multiply(inputs, weights));
    for (ValueId value = inputs; value <= results && suits_one_dispatch(); ++value) {
      function_.ops[value].dispatch = function_.ops[inputs].dispatch;
    }
    Exprs index = sliding_.images;
    for (size_t n = 0; n < rank(); ++n) {
      const int64_t dilation = sliding_.dilations[n];
      const Expr step = floor_div(sliding_.positions[n], dilation);
      index.push_back(floor_div(step, side()) * dilation + mod(sliding_.positions[n], dilation));
      index.push_back(mod(step, side()));
    }
    index.push_back(column_);
    return function_.load(results, std::move(index));
  }

 private:
  // An op's variables, cut up as its shape was joined.
  class Axes {
   public:
    explicit Axes(const ir::Shape& shape) : all_(ir::variables_over(shape)) {}
    Exprs take(size_t count) {
      next_ += count;
      return {all_.begin() + next_ - count, all_.begin() + next_};
    }
    const Expr& last() const { return all_.back(); }

   private:
    Exprs all_;
    size_t next_ = 0;
  };

  int side() const { return transforms_.outputs(); }
  size_t rank() const { return points_.size(); }

  Expr place_in(size_t axis, const Expr& tile, const Expr& offset) const {
    const int64_t dilation = sliding_.dilations[axis];
    return (floor_div(tile, dilation) * side() + offset) * dilation + mod(tile, dilation);
  }

  // If so, a workgroup takes a row of tiles through all three steps while they are in its cache.
  // It then needs all the weights for just those tiles.
  bool suits_one_dispatch() const {
    const std::optional<int64_t> tiles_in_row = tiles_.back().as_integer();
    if (rank() != 2 || !sliding_.kept_taps.empty() || !tiles_in_row || tiles_[0].as_integer() == 1)
      return false;
    const int64_t points = typical_count(points_);
    const int64_t depth = typical_extent(depth_);
    const int64_t columns = typical_extent(column_);
    return typical_count(images_) * typical_count({tiles_.data(), 1}) >= kFewestRowsOfTiles &&
           points * depth * columns <= kMostWeightsPerTile * *tiles_in_row &&
           points * (depth + columns) * *tiles_in_row <= kMostCachedElements;
  }

  ValueId add(std::string_view role, Op op) {
    op.name = original_.name + "." + std::string(role);
    op.type.element = op.body.type();
    if (!op.precomputed) {
      op.sources = original_.sources;
      if (role != "tiles") op.sources.resize(std::min<size_t>(op.sources.size(), 1));
      op.sources.push_back("Winograd " + std::string(role));
      op.device = original_.device;
      if (original_.dispatch) op.dispatch = next_dispatch_++;
    }
    return function_.add(std::move(op));
  }

  void bring_depth_last() {
    const Exprs variables = joined({sliding_.input_images, sliding_.reaches, Exprs{depth_}});
    const ir::Shape shape = extents_of(variables);
    const Expr body = with_values(sliding_.input, variables, ir::variables_over(shape));
    sliding_.input =
        function_.load(add("input", {.type = {.shape = shape}, .body = body}), variables);
  }

  // [images, tiles, points, depth]
  ValueId transform_inputs() {
    const ir::Shape shape =
        joined({extents_of(sliding_.input_images), tiles_, points_, Exprs{extent_of(depth_)}});
    Axes axes(shape);
    const Exprs image = axes.take(images_.size());
    const Exprs tile = axes.take(rank());
    const auto element = [&](const Exprs& offsets) {
      // The last tile may overhang.
      Exprs reaches;
      Expr is_inside = ir::boolean(true);
      for (size_t n = 0; n < rank(); ++n) {
        reaches.push_back(place_in(n, tile[n], offsets[n]));
        is_inside = is_inside & less(reaches[n], extent_of(sliding_.reaches[n]));
      }
      const Expr input = with_values(
          sliding_.input, joined({sliding_.input_images, sliding_.reaches, Exprs{depth_}}),
          joined({image, reaches, Exprs{axes.last()}}));
      return if_else(is_inside, input, ir::number(input.type(), 0));
    };
    const auto map = std::bind_front(&WinogradTransforms::to_points, transforms_);
    return add("inputs",
               {.type = {.shape = shape},
                .body = transformed(axes.take(rank()), transforms_.points(), map, element)});
  }

  // [kept taps, points, depth, columns], an axis at a time.
  ValueId transform_weights() {
    const Contraction& contraction = sliding_.contraction;
    const Exprs variables = joined({contraction.taps, Exprs{depth_, column_}});
    ir::Shape shape = extents_of(variables);
    ValueId weights =
        add("taps",
            {.type = {.shape = shape},
             .body = with_values(contraction.column_operand, variables, ir::variables_over(shape)),
             .precomputed = true});
    for (size_t axis = sliding_.kept_taps.size(); axis < contraction.taps.size(); ++axis) {
      shape[axis] = transforms_.points();
      Exprs index = ir::variables_over(shape);
      const Expr point = index[axis];
      Exprs taps;
      for (int tap = 0; tap < kFilterTaps; ++tap) {
        index[axis] = tap;
        taps.push_back(function_.load(weights, index));
      }
      weights = add("weights", {.type = {.shape = shape},
                                .body = ir::choose_case(point, transforms_.filter_at_points(taps)),
                                .precomputed = true});
    }
    return weights;
  }

  // [images, tiles, points, columns]
  ValueId multiply(ValueId inputs, ValueId weights) {
    const ir::Shape shape = joined({images_, tiles_, points_, Exprs{extent_of(column_)}});
    Axes axes(shape);
    Exprs tile = axes.take(images_.size() + rank());
    const Exprs point = axes.take(rank());
    const ir::Shape extents = joined({extents_of(sliding_.kept_taps), Exprs{extent_of(depth_)}});
    Exprs taps = ir::variables_over(extents, static_cast<int>(shape.size()));
    const Expr depth = taps.back();
    taps.pop_back();
    for (const Expr& tap : taps) tile[images_.size() - 1] = tile[images_.size() - 1] + tap;
    const Expr term = function_.load(inputs, joined({tile, point, Exprs{depth}})) *
                      function_.load(weights, joined({taps, point, Exprs{depth, axes.last()}}));
    return add("products", {.type = {.shape = shape},
                            .body = ir::accumulator(term.type()),
                            .reduction = {{ir::Combiner::kSum, extents, term}}});
  }

  // [images, a tile and a position in it for each axis, columns], with the original's epilogue.
  ValueId transform_back(ValueId products) {
    ir::Shape shape = images_;
    for (const Expr& count : tiles_) shape.insert(shape.end(), {count, side()});
    shape.push_back(extent_of(column_));
    Axes axes(shape);
    const Exprs image = axes.take(images_.size());
    Exprs tile;
    Exprs cases;
    Exprs positions;
    for (const Expr& position : sliding_.positions) {
      const Exprs pair = axes.take(2);
      tile.push_back(pair[0]);
      cases.push_back(pair[1]);
      // Nothing reads the overhang, but the epilogue's loads must stay in bounds there.
      positions.push_back(
          min(place_in(positions.size(), pair[0], pair[1]), extent_of(position) - 1));
    }
    const auto element = [&](const Exprs& point) {
      return function_.load(products, joined({image, tile, point, Exprs{axes.last()}}));
    };
    const auto map = std::bind_front(&WinogradTransforms::to_outputs, transforms_);
    const Expr epilogue =
        with_values(original_.body, joined({sliding_.images, sliding_.positions, Exprs{column_}}),
                    joined({image, positions, Exprs{axes.last()}}));
    Expr total = transformed(cases, transforms_.points(), map, element);
    return add("tiles", {.type = {.shape = shape},
                         .body = rewrite(epilogue, ir::ScalarOp::kAccumulator,
                                         [&](const Expr&) { return total; })});
  }

  ir::Function& function_;
  const Op original_;
  Sliding sliding_;
  const Expr depth_;
  const Expr column_;
  const WinogradTransforms transforms_;
  // Extents.
  const ir::Shape images_;
  const ir::Shape points_;
  ir::Shape tiles_;
  int& next_dispatch_;
};

// The best side of a tile, or 0.
int choose_tile(const Sliding& sliding) {
  int best = 0;
  double least = kMostShareOfDirect * time_with(sliding, 0);
  for (const int outputs : {2, 4}) {
    const double time = time_with(sliding, outputs);
    if (time < least) std::tie(best, least) = std::pair(outputs, time);
  }
  return best;
}

// The op is now a view of its tiles. It remains as a copy only for users that need its own layout.
void read_tiles_directly(ir::Function& function, ValueId view, std::span<const ValueId> users) {
  const Op source = function.ops[view];
  if (source.body.operands().back() != ir::variables_over(source.type.shape).back()) return;
  for (const ValueId user : users) {
    Op& op = function.ops[user];
    if (op.kind != ir::OpKind::kCompute || op.device != source.device) continue;
    op.rewrite_loads([&](const Expr& load) {
      const bool is_plain =
          load.id() == view && std::ranges::all_of(load.operands(), &Expr::is_index);
      return is_plain ? substitute(source.body, load.operands()) : load;
    });
  }
}

}  // namespace

bool suits_winograd(const ir::Function& function, const Op& op) {
  const std::optional<Sliding> sliding = match_sliding(function, op);
  return sliding && choose_tile(*sliding) > 0;
}

void use_winograd(ir::Function& function, const std::vector<bool>& devices,
                  const OpChoices& choices) {
  const std::vector<std::vector<ValueId>> users = function.users();
  const auto count = static_cast<ValueId>(function.ops.size());
  int next_dispatch = 0;
  std::map<int, int> dispatch_sizes;
  for (const Op& op : function.ops) {
    if (!op.dispatch) continue;
    next_dispatch = std::max(next_dispatch, *op.dispatch + 1);
    ++dispatch_sizes[*op.dispatch];
  }

  std::vector<ValueId> order;
  for (ValueId value = 0; value < count; ++value) {
    const Op& op = function.ops[value];
    const bool may_change = op.runs_on_device() &&
                            devices[op.device.value_or(0) % devices.size()] &&
                            (!op.dispatch || dispatch_sizes[*op.dispatch] == 1);
    std::optional<Sliding> sliding = may_change ? match_sliding(function, op) : std::nullopt;
    if (const int outputs =
            sliding ? choices(value).among("tile", choose_tile(*sliding), {0, 2, 4}) : 0;
        outputs > 0) {
      const auto first = static_cast<ValueId>(function.ops.size());
      const Expr element =
          WinogradForm(function, value, std::move(*sliding), outputs, next_dispatch).build();
      for (ValueId added = first; added < std::ssize(function.ops); ++added) order.push_back(added);
      function.ops[value].reduction.reset();
      function.ops[value].body = element;
      read_tiles_directly(function, value, users[value]);
    }
    order.push_back(value);
  }
  if (order.size() == count) return;
  function.reorder(order);
  function.tidy();
}

}  // namespace plait::compiler
