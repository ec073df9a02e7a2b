// An update. The serial points of one parallel point are a series, which is the work of one thread.
//
// In a scatter, the order of a series matters only if two of its points write the same element, and
// mostly none do. So each point of a long one first claims its element. A series in which no claim
// was lost is then written by a thread for each point.
#include <algorithm>

#include "compiler/codegen/gpu/forms.h"
#include "compiler/codegen/gpu/quads.h"

namespace plait::compiler {
namespace {

using ir::Expr;

// Fewer steps take less time than the launches that would share them out.
constexpr int64_t kMostUnsharedSteps = 256;
// Claims take scratch memory for every element of the destination.
constexpr int64_t kMostElementsForPoint = 256;

// At which shapes to try sharing out the series.
Expr is_worth_claiming(const ir::Op& op) {
  const ir::Update& update = *op.update;
  const auto looks_back = [](const Expr& expr) { return expr.contains(ir::ScalarOp::kCurrent); };
  const auto is_target = [&](const Expr& read) { return read.operands() == update.indices; };
  if (looks_back(update.condition) || std::ranges::any_of(update.indices, looks_back) ||
      !std::ranges::all_of(collect(op.body, ir::ScalarOp::kCurrent), is_target)) {
    return ir::boolean(false);
  }
  const Expr series = ir::element_count(update.parallel);
  const Expr steps = ir::element_count(update.serial);
  return less(kMostUnsharedSteps, steps) & less_equal(steps, INT32_MAX) & less(series, steps) &
         less_equal(floor_div(op.type.elements(), kMostElementsForPoint), series * steps);
}

struct Claims {
  Expr are_made;
  // Offsets in scratch: the step that has each element, and whether each series lost a claim.
  Expr owners;
  Expr clashes;
};

class SeriesKernel {
 public:
  SeriesKernel(DispatchMemory& memory, ir::ValueId value, const Claims& claims)
      : builder_(memory),
        claims_(claims),
        nest_(Nest::of(memory.function(), value, builder_.addressing()).expanded()) {
    nest_.straighten();
  }

  LoweredKernel claim() && {
    return at_each_point("claiming elements", [&] {
      builder_.branch(equal(step(), word(0)), [&] { builder_.assign(clash(), word(0)); });
      builder_.branch(nest_.condition, [&] { builder_.assign(owner(), step()); });
    });
  }

  LoweredKernel find_clashes() && {
    return at_each_point("finding lost claims", [&] {
      builder_.branch(if_else(nest_.condition, ~equal(owner(), step()), ir::boolean(false)),
                      [&] { builder_.assign(clash(), word(1)); });
    });
  }

  LoweredKernel write_at_once() && {
    return at_each_point("where no claim was lost",
                         [&] { builder_.branch(equal(clash(), word(0)), [&] { write(); }); });
  }

  LoweredKernel write_in_order() && {
    const Expr is_left = if_else(claims_.are_made, equal(clash(), word(1)), ir::boolean(true));
    for_each({nest_.axes}, [&] {
      builder_.branch(is_left, [&] { builder_.loops(nest_.reduced, [&] { write(); }); });
    });
    return std::move(builder_).finish("a thread for each parallel point");
  }

 private:
  static Expr word(int value) { return ir::integer(ElementType::kI32, value); }
  static Expr number_of(std::span<const Expr> variables) {
    return ir::flatten_index(extents_of(variables), variables);
  }

  Expr in_scratch(const Expr& offset, const Expr& position) {
    return builder_.element(builder_.scratch_at(ElementType::kI32, offset), position);
  }
  Expr step() const { return cast(ElementType::kI32, number_of(nest_.reduced)); }
  Expr owner() { return in_scratch(claims_.owners, nest_.target.operand(0)); }
  Expr clash() { return in_scratch(claims_.clashes, number_of(nest_.axes)); }

  void write() {
    builder_.branch(nest_.condition, [&] { builder_.assign(nest_.target, nest_.body); });
  }

  void for_each(const Items& items, const KernelBuilder::Body& body) {
    builder_.launch_for_each(items.count(), [&](const Expr& item) {
      items.go_to(builder_, item);
      body();
    });
  }

  // Neighbouring threads take neighbouring elements, where a parallel axis has those.
  LoweredKernel at_each_point(const std::string& purpose, const KernelBuilder::Body& body) {
    const bool has_rows = !nest_.axes.empty() &&
                          stride_along(nest_.target.operand(0), nest_.axes.back().id()) == Expr(1);
    Items items = {nest_.axes};
    items.variables.insert(has_rows ? items.variables.begin() : items.variables.end(),
                           nest_.reduced.begin(), nest_.reduced.end());
    for_each(items, body);
    return std::move(builder_).finish("a thread for each point, " + purpose, claims_.are_made);
  }

  GpuKernelBuilder builder_;
  const Claims& claims_;
  Nest nest_;
};

}  // namespace

void lower_update(DispatchMemory& memory, ir::ValueId value, LoweredKernels& kernels) {
  const ir::Op& op = memory.function().ops[value];
  const Expr claiming = is_worth_claiming(op);
  const auto reserve = [&](const Expr& count) {
    return memory.reserve(select(claiming, count * sizeof(int32_t), 0));
  };
  const Claims claims = {claiming, reserve(op.type.elements()),
                         reserve(ir::element_count(op.update->parallel))};
  if (!is_false(claiming)) {
    kernels.push_back(SeriesKernel(memory, value, claims).claim());
    kernels.push_back(SeriesKernel(memory, value, claims).find_clashes());
    kernels.push_back(SeriesKernel(memory, value, claims).write_at_once());
  }
  kernels.push_back(SeriesKernel(memory, value, claims).write_in_order());
}

}  // namespace plait::compiler
