#include "compiler/codegen/cpu/tile_routine.h"

#include <fmt/core.h>

#include "compiler/codegen/kernel_builder.h"

namespace plait::compiler {
namespace {

using ir::Expr;
using Arguments = TileRoutine::Arguments;

constexpr int64_t kPrefetchedBytes = 64;

constexpr Expr Arguments::* kArgumentOrder[] = {
    &Arguments::table,       &Arguments::table_step,   &Arguments::taps,   &Arguments::depth_begin,
    &Arguments::depth_count, &Arguments::panel,        &Arguments::result, &Arguments::resumes,
    &Arguments::prefetch,    &Arguments::prefetch_step};

std::string stride_name(const Expr& stride) {
  const std::optional<int64_t> value = stride.as_integer();
  if (!value) return "any";
  return *value < 0 ? fmt::format("minus{}", -*value) : std::to_string(*value);
}

}  // namespace

std::string TileRoutine::name() const {
  return fmt::format("tile_{}{}_{}x{}{}_by_{}_{}", name_of(type),
                     column_type != type ? fmt::format("_from_{}", name_of(column_type)) : "",
                     tile.rows, tile.part_columns(),
                     tile.parts > 1 ? fmt::format("_of_{}", tile.columns()) : "",
                     stride_name(row_stride), stride_name(panel_stride));
}

Call TileRoutine::call(Routines& routines, const Arguments& arguments) const {
  Call result = {name(), {}};
  if (!routines.contains(result.routine)) routines[result.routine] = build();
  for (const auto field : kArgumentOrder) result.arguments.push_back(arguments.*field);
  for (const Expr& stride : {row_stride, panel_stride}) {
    if (!stride.as_integer()) result.arguments.push_back(stride);
  }
  return result;
}

Kernel TileRoutine::build() const {
  KernelBuilder builder(KernelBuilder::Kind::kRoutine);
  Arguments in;
  for (const auto field : kArgumentOrder) in.*field = builder.parameter();
  const Expr row_step = row_stride.as_integer() ? row_stride : builder.parameter();
  const Expr panel_step = panel_stride.as_integer() ? panel_stride : builder.parameter();

  const int table = builder.buffer(ElementType::kI64, in.table);
  // A group is read as one word.
  const ElementType operand_type = group > 1 ? ElementType::kU32 : type;
  const int panel = builder.buffer(group > 1 ? operand_type : column_type, in.panel);
  const int result = builder.buffer(type, in.result);
  std::vector<Expr> row_addresses;
  std::vector<int> rows;
  for (int row = 0; row < tile.rows; ++row) {
    rows.push_back(builder.buffer(operand_type, row_addresses.emplace_back(builder.local())));
  }
  std::vector<Expr> columns(tile.vectors);
  std::vector<Expr> totals(static_cast<size_t>(tile.rows) * tile.vectors);
  for (Expr& local : columns) local = builder.local(operand_type, tile.lanes);
  for (Expr& local : totals) local = builder.local(type, tile.lanes);

  const Expr lane = ir::variable(0, tile.lanes);
  const Expr depth = builder.local();
  const auto each_total = [&](const std::function<void(const Expr&, const Expr&)>& action) {
    for (int i = 0; i < std::ssize(totals); ++i) {
      const int position = i / tile.vectors * tile.columns() + i % tile.vectors * tile.lanes;
      action(totals[i], builder.element(result, lane + position));
    }
  };
  const auto step = [&] {
    for (int vector = 0; vector < tile.vectors; ++vector) {
      builder.assign(columns[vector],
                     cast(operand_type, builder.element(panel, lane + vector * tile.lanes)));
    }
    // A single row waits for memory, so it asks for every line. Several tiles share that out.
    const int64_t bytes = tile.rows == 1 ? tile.part_columns() * column_bytes() : 1;
    for (int64_t line = 0; line < bytes; line += kPrefetchedBytes)
      builder.add(Prefetch{in.prefetch + line});
    for (int row = 0; row < tile.rows; ++row) {
      const Expr factor = builder.hold(builder.element(rows[row], depth * row_step));
      for (int vector = 0; vector < tile.vectors; ++vector) {
        const Expr& total = totals[row * tile.vectors + vector];
        if (group > 1) {
          builder.add(AddProducts{total, factor, columns[vector]});
        } else {
          builder.assign(total, ir::apply(ir::ScalarOp::kFma, {factor, columns[vector], total}));
        }
      }
    }
    builder.assign(in.panel, ir::address(panel, panel_step));
    builder.assign(in.prefetch, in.prefetch + in.prefetch_step);
  };

  builder.assign(lane, 0);
  builder.lanes(lane, tile.lanes, {}, [&] {
    each_total([&](const Expr& total, const Expr&) { builder.assign(total, ir::number(type, 0)); });
    builder.loop(builder.local(), {0, in.taps}, 1, [&] {
      for (int row = 0; row < tile.rows; ++row)
        builder.assign(row_addresses[row], builder.element(table, row));
      builder.assign(in.table, in.table + in.table_step);
      builder.loop(depth, {in.depth_begin, in.depth_count}, 1, step);
    });
    // Added last, what is there takes one rounding and not one for each step.
    builder.branch(less(0, in.resumes), [&] {
      each_total(
          [&](const Expr& total, const Expr& stored) { builder.assign(total, total + stored); });
    });
    each_total([&](const Expr& total, const Expr& stored) { builder.assign(stored, total); });
  });
  return std::move(builder).finish();
}

}  // namespace plait::compiler
