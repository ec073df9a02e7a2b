#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "compiler/import/mlir_import.h"
#include "compiler/import/onnx_import.h"
#include "compiler/ir/control.h"
#include "compiler/ir/text.h"
#include "compiler/pipeline/compile.h"
#include "compiler/pipeline/keep.h"
#include "compiler/plan/pattern.h"
#include "compiler/schedule/footprint.h"

namespace plait::compiler {
namespace {

enum class SourceFormat : uint8_t { kOnnx, kPir, kMlir };

// Whether a line among the first few starts with one of `words`, once it is indented.
bool has_line_starting(std::string_view contents, std::initializer_list<std::string_view> words) {
  constexpr size_t kBytesSearched = 1 << 16;
  return std::ranges::any_of(
      split(contents.substr(0, kBytesSearched), '\n'), [&](std::string_view line) {
        line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
        return std::ranges::any_of(words, [&](auto word) { return line.starts_with(word); });
      });
}

// The contents decide where they can. The name is for damaged files, whose own reader can say most.
SourceFormat format_of(const std::string& path, std::string_view contents) {
  const std::string_view kind = recognise_file(contents);
  if (kind == "an ONNX model") return SourceFormat::kOnnx;
  if (kind == "MLIR bytecode") return SourceFormat::kMlir;
  if (!kind.empty()) reject("{}: is {}, not an ONNX model, MLIR or a .pir program", path, kind);
  if (contents.substr(0, 1024).find('\0') == contents.npos) {
    if (has_line_starting(contents, {"function ", "private function ", "metadata \""}))
      return SourceFormat::kPir;
    if (has_line_starting(contents, {"func.func", "module {", "module @", "module attributes"})) {
      return SourceFormat::kMlir;
    }
  }
  if (path.ends_with(".pir")) return SourceFormat::kPir;
  const bool is_mlir = path.ends_with(".mlir") || path.ends_with(".mlirbc");
  return is_mlir ? SourceFormat::kMlir : SourceFormat::kOnnx;
}

// A range can only shrink, since the program was simplified with the bounds that it had.
ir::Expr narrowed(const ir::Symbol& symbol, const DimensionRange& range) {
  if (range.min < symbol.min || range.max > symbol.max) {
    reject("--dim={}: the program allows only {}..{}", printable(range.to_string()), symbol.min,
           symbol.max);
  }
  return ir::symbol({symbol.name, range.min, range.max,
                     range.typical.value_or(std::clamp(symbol.typical, range.min, range.max))});
}

void replace_symbols(ir::Function& function, const std::map<std::string, ir::Expr>& replacements) {
  const auto replace = [&](const ir::Expr& expr) {
    return ir::rewrite(expr, ir::ScalarOp::kSymbol, [&](const ir::Expr& symbol) {
      const auto found = replacements.find(symbol.symbol().name);
      return found == replacements.end() ? symbol : found->second;
    });
  };
  for (ir::Op& op : function.ops) op.transform_all(replace);
  for (ir::Expr& argument : function.arguments) argument = replace(argument);
  for (ir::Expr& dimension : function.returned_dimensions) dimension = replace(dimension);
}

void narrow_dimensions(ir::Program& program, std::span<const DimensionRange> ranges) {
  std::set<std::string> known;
  for (ir::Function& function : program.functions) {
    std::map<std::string, ir::Expr> replacements;
    const ir::Definitions definitions(function);
    for (const ir::Symbol& symbol : function.symbols()) {
      if (definitions.of(symbol) != ir::Definitions::kAtEntry) continue;
      if (function.linkage == ir::Linkage::kExported) known.insert(symbol.name);
      const auto range = std::ranges::find(ranges, symbol.name, &DimensionRange::name);
      if (range != ranges.end()) replacements[symbol.name] = narrowed(symbol, *range);
    }
    if (!replacements.empty()) replace_symbols(function, replacements);
  }
  for (const DimensionRange& range : ranges) {
    if (known.contains(range.name)) continue;
    std::vector<std::string> names;
    for (const std::string& name : known) names.push_back(quote(name));
    if (names.empty()) names.emplace_back("none");
    fail(ErrorCode::kNotFound, "no input has a dimension named {}; the dynamic ones: {}",
         quote(range.name), fmt::join(names, ", "));
  }
}

void offer_inputs(ir::Program& program, const std::string& pattern) {
  std::vector<std::string> names;
  bool is_met = false;
  for (ir::Function& function : program.functions) {
    if (function.linkage != ir::Linkage::kExported) continue;
    for (const ir::ValueId input : function.inputs()) {
      ir::Op& op = function.ops[input];
      if (matches(pattern, names.emplace_back(op.name))) is_met = op.consumed = true;
    }
  }
  if (is_met) return;
  fail(ErrorCode::kNotFound, "--donate={}: matches no input{}", printable(pattern),
       hint_for_pattern(pattern, names));
}

}  // namespace

ir::Program import_program(const std::string& path, const Options& options) {
  const std::span<const DimensionRange> dimensions = options.dimensions;
  std::set<std::string> names;
  for (const DimensionRange& range : dimensions) {
    if (!names.insert(range.name).second) reject("--dim names {} twice", quote(range.name));
  }

  const MappedFile file(path);
  const SourceFormat format = format_of(path, file.text());

  // Some operators need a fixed extent, so the importer is told of those. The other dimensions
  // start from the typical extent that it chooses.
  ImportOptions fixed;
  if (!options.keep.empty())
    fixed.keep = [&](auto values) { return choose_kept(values, options.keep); };
  if (options.plan_only) fixed.absent_scope = kAbsentScope;
  std::vector<DimensionRange> others;
  for (const DimensionRange& range : dimensions) {
    if (format == SourceFormat::kOnnx && range.min == range.max &&
        range.max <= ir::kDefaultMaxExtent) {
      fixed.dimensions[range.name] = {range.name, range.min, range.max, range.min};
    } else {
      others.push_back(range);
    }
  }
  ir::Program program;
  if (format == SourceFormat::kOnnx) {
    const auto read = [&] { program = import_onnx(path, fixed); };
    fixed.dimensions.empty() ? read() : applying_flag(options, "--dim", read);
  } else if (format == SourceFormat::kMlir) {
    std::vector<std::string> devices;
    for (const DeviceSpec& device : logical_devices(options)) devices.push_back(device.name);
    program = import_mlir(path, std::move(devices));
  } else {
    program = ir::parse_program(file.text(), path);
  }
  try {
    if (format != SourceFormat::kOnnx) keep_ops(program, options.keep);
    applying_flag(options, "--dim", [&] { narrow_dimensions(program, others); });
    for (const std::string& pattern : options.donated)
      applying_flag(options, "--donate", [&] { offer_inputs(program, pattern); });
  } catch (const Error& error) {
    throw error.at(path);
  }
  return program;
}

}  // namespace plait::compiler
