#include "compiler/codegen/kernel.h"

#include <fmt/core.h>

#include <algorithm>

namespace plait::compiler {
namespace {

struct KernelPrinter {
  const std::function<std::string(const ir::Expr&)>& show;
  std::string text;
  int indent = 0;

  void line(std::string_view content) { text += fmt::format("{:{}}{}\n", "", 2 * indent, content); }

  void block(std::string_view header, const Block& body) {
    line(fmt::format("{} {{", header));
    ++indent;
    for (const Statement& statement : body) std::visit(*this, statement);
    --indent;
    line("}");
  }

  std::string list(std::span<const ir::Expr> values) const {
    std::string result;
    for (const ir::Expr& value : values) result += (result.empty() ? "" : ", ") + show(value);
    return result;
  }

  void operator()(const Assign& assign) { line(show(assign.target) + " = " + show(assign.value)); }
  void operator()(const CombineLanes& combine) {
    line(fmt::format("{} = {} across {}", show(combine.target),
                     info_of(scalar_op_of(combine.combiner)).name, show(combine.source)));
  }
  void operator()(const AddProducts& add) {
    line(fmt::format("{} += products of {} and {}", show(add.total), show(add.left),
                     show(add.right)));
  }
  void operator()(const Loop& loop) {
    block(fmt::format("{}for {} from {} to {} by {}{}", loop.unrolled ? "unrolled " : "",
                      show(loop.counter), show(loop.begin), show(loop.end), show(loop.step),
                      loop.poll_mask ? fmt::format(", polling at mask {}", *loop.poll_mask) : ""),
          loop.body);
  }
  void operator()(const Lanes& lanes) {
    block(fmt::format("{} lanes of {}{}", lanes.width, show(lanes.variable),
                      lanes.active ? ", at most " + show(lanes.active) : ""),
          lanes.body);
  }
  void operator()(const Branch& branch) { block("if " + show(branch.condition), branch.body); }
  void operator()(const LoadVector& load) {
    line(list(load.targets) + " = vector at " + show(load.element));
  }
  void operator()(const StoreVector& store) {
    line("vector at " + show(store.element) + " = " + list(store.values));
  }
  void operator()(const TransposeTile& tile) {
    line(fmt::format("transpose {0} x {0} at {1}", tile.side, show(tile.first)));
  }
  void operator()(const Barrier&) { line("barrier"); }
  void operator()(const Shuffle& shuffle) {
    line(fmt::format("{} = {} of thread ^ {}", show(shuffle.target), show(shuffle.source),
                     shuffle.distance));
  }
  void operator()(const Prefetch& prefetch) { line("prefetch " + show(prefetch.address)); }
  void operator()(const Call& call) {
    line(fmt::format("{}({})", call.routine, list(call.arguments)));
  }
};

}  // namespace

ir::Expr Kernel::add_local(ElementType type, int lanes) {
  locals.push_back({type, lanes});
  return ir::local(type, static_cast<int>(locals.size()) - 1);
}

void add_symbols(std::vector<ir::Expr>& list, const ir::Expr& expr) {
  for (const ir::Expr& symbol : collect(expr, ir::ScalarOp::kSymbol)) {
    if (std::ranges::count(list, symbol) == 0) list.push_back(symbol);
  }
}

std::string describe(const Kernel& kernel,
                     const std::function<std::string(const ir::Expr&)>& show) {
  KernelPrinter printer = {show};
  printer.line(fmt::format("parameters {}", printer.list(kernel.parameters)));
  if (!kernel.is_routine()) {
    printer.line(
        fmt::format("workgroup {}, scratch {}", show(kernel.workgroup), show(kernel.scratch)));
  }
  if (kernel.is_for_gpu())
    printer.line(fmt::format("thread {} of {}", show(kernel.thread), kernel.threads));
  if (kernel.subgroup_size) printer.line("subgroup size " + show(kernel.subgroup_size));
  for (size_t id = 0; id < kernel.buffers.size(); ++id) {
    const Kernel::Buffer& buffer = kernel.buffers[id];
    const std::string place = buffer.is_shared() ? fmt::format("x {}, shared", buffer.shared_count)
                                                 : "at " + show(buffer.address);
    printer.line(fmt::format("buffer {}: {} {}", id, name_of(buffer.type), place));
    if (buffer.streams) printer.line("  streams if " + show(buffer.streams));
  }
  printer.block("body", kernel.body);
  return printer.text;
}

}  // namespace plait::compiler
