#include "compiler/codegen/cpu/tile_routine.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "compiler/codegen/machine_code.h"
#include "tests/base/rejects.h"

namespace plait::compiler {
namespace {

CpuTarget target_named(const std::vector<std::string>& names) { return CpuTarget::select(names); }

// The lines from the label before the prefetch to the next one.
std::vector<std::string_view> inner_loop(const std::string& assembly) {
  const size_t inside = std::min(assembly.find("prefetch"), assembly.find("prfm"));
  const size_t begin = assembly.rfind("\n.LBB", inside);
  return split(std::string_view(assembly).substr(begin, assembly.find("\n.LBB", inside) - begin),
               '\n');
}

TEST(TileRoutine, TheInnerLoopSpillsNothing) {
  for (const std::string name : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    const CpuTarget target = target_named({name});
    const int lanes = target.lanes(ElementType::kF32);
    for (int columns = lanes; columns <= 4 * lanes; columns += lanes) {
      const Contraction contraction = {.row_load = ir::load(ElementType::kF32, 0, {}),
                                       .column = ir::variable(0, columns)};
      const RegisterTile tile = register_tile_for(contraction, target);
      const TileRoutine routine = {ElementType::kF32, tile, 1, tile.columns()};
      const std::string assembly =
          generate_machine_code({routine.name(), routine.build()}, {}, target, CodeForm::kAssembly);
      int products = 0;
      for (const std::string_view line : inner_loop(assembly)) {
        EXPECT_THAT(std::string(line), testing::Not(testing::ContainsRegex("%rsp|\\[sp")))
            << name << " " << routine.name();
        for (const char* multiply : {"fmadd", "mulps", "fmla"})
          products += line.find(multiply) != std::string::npos;
      }
      EXPECT_EQ(products, tile.rows * tile.vectors) << name << " " << routine.name();
    }
  }
}

TEST(TileRoutine, NarrowOperandsTakeTheirInstructionAndSpillNothing) {
  using enum ElementType;
  struct Case {
    const char* target;
    ElementType rows;
    ElementType columns;
    const char* instruction;
    int per_total;
  };
  for (const auto& [name, rows, columns, instruction, per_total] :
       {Case{"x86-64-v4-vnni", kU8, kI8, "vpdpbusd", 1},
        Case{"x86-64-v3-vnni", kU8, kI8, "vpdpbusd", 1}, Case{"x86-64-v4", kU8, kI8, "pmaddwd", 2},
        Case{"x86-64-v3", kU8, kI8, "pmaddwd", 2}, Case{"aarch64", kU8, kI8, "sadalp", 2},
        Case{"x86-64-v4-bf16", kBF16, kBF16, "vdpbf16ps", 1},
        Case{"x86-64-v3", kBF16, kBF16, "fmadd", 2}, Case{"x86-64-v4", kF32, kF16, "fmadd", 1},
        Case{"x86-64-v3", kF32, kI8, "fmadd", 1}, Case{"aarch64", kF32, kF16, "fmla", 1}}) {
    const CpuTarget target = target_named({name});
    const Contraction contraction = {.row_load = ir::load(rows, 0, {}),
                                     .column_operand = ir::load(columns, 1, {}),
                                     .column = ir::variable(0, 64)};
    const RegisterTile tile = register_tile_for(contraction, target);
    const TileRoutine routine = {.type = contraction.type(),
                                 .tile = tile,
                                 .row_stride = 1,
                                 .panel_stride = tile.columns(),
                                 .group = contraction.group(),
                                 .column_type = columns};
    const std::string assembly =
        generate_machine_code({routine.name(), routine.build()}, {}, target, CodeForm::kAssembly);
    const std::vector<std::string_view> lines = inner_loop(assembly);
    const auto lines_with = [&](const char* text) {
      return std::ranges::count_if(lines, [&](auto line) { return line.find(text) != line.npos; });
    };
    EXPECT_EQ(lines_with("%rsp") + lines_with("[sp"), 0) << name << " " << routine.name();
    EXPECT_EQ(lines_with(instruction), tile.rows * tile.vectors * per_total)
        << name << " " << routine.name();
  }
}

TEST(CpuTarget, VariantsComeBestFirstAndShareTheirPanels) {
  using Names = std::vector<std::string>;
  Names names;
  for (const CpuTarget& variant : CpuTarget::variants(Names{"x86-64-v3", "portable"}))
    names.push_back(variant.name);
  EXPECT_EQ(names, Names({"x86-64-v4", "x86-64-v3", "x86-64-v2"}));

  for (const char* other : {"portable", "x86-64-v2", "x86-64-v3"}) {
    const std::vector<CpuTarget> variants = CpuTarget::variants(Names{"aarch64", other});
    for (int columns = 4; columns <= 130; ++columns) {
      const Contraction contraction = {.row_load = ir::load(ElementType::kF32, 0, {}),
                                       .column = ir::variable(0, columns)};
      const int alone = register_tile_for(contraction, target_named({variants[0].name})).columns();
      for (const CpuTarget& variant : variants)
        EXPECT_EQ(register_tile_for(contraction, variant).columns(), alone) << variant.name;
    }
  }
  EXPECT_REJECTS(target_named({"x86_64-v3"}), "did you mean \"x86-64-v3\"");
}

}  // namespace
}  // namespace plait::compiler
