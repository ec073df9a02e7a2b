// plait-dump-module: shows what is in a compiled module, or in an ONNX model.
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "tools/command_line/command_line.h"
#include "tools/dump_module/program_report.h"

#ifdef PLAIT_HAS_COMPILER
#include "compiler/import/onnx_describe.h"
#endif

namespace plait::tools {
namespace {

bool is_onnx(const std::string& path) {
  const MappedFile file(path);
  const std::string_view kind = recognise_file(file.text());
  return kind == "an ONNX model" || (kind.empty() && path.ends_with(".onnx"));
}

std::string describe_model(const std::string& path) {
#ifdef PLAIT_HAS_COMPILER
  return compiler::describe_onnx(path);
#else
  fail(ErrorCode::kUnsupported,
       "{}: reading ONNX needs the compiler, and this build has PLAIT_BUILD_COMPILER=OFF", path);
#endif
}

// Every section, if none is `chosen`.
std::string describe_module(const std::string& path, const std::vector<std::string>& chosen,
                            bool verify_weights) {
  const Ref<vm::Module> module = vm::Module::load(path);
  if (verify_weights) module->verify_weights();
  std::vector<std::string> parts;
  try {
    for (const auto& [name, describe] : report_sections()) {
      if (!chosen.empty() && std::ranges::count(chosen, name) == 0) continue;
      const std::string text = describe(*module);
      parts.push_back(fmt::format("{}:\n{}", name, text.empty() ? "  none\n" : text));
    }
  } catch (const Error& error) {
    throw error.at(path);
  }
  return fmt::to_string(fmt::join(parts, "\n"));
}

int dump_module(CommandLine& command_line) {
  std::vector<std::string> names;
  for (const ReportSection& section : report_sections()) names.emplace_back(section.name);
  const std::string listing = fmt::to_string(fmt::join(names, ", "));

  std::string path;
  std::vector<std::string> chosen;
  const auto choose = [&](const std::string& text) {
    for (const std::string_view name : split(text, ',')) {
      if (std::ranges::count(names, name) == 0) {
        reject("unknown section {}{}; the sections are {}", quote(name), suggestion(name, names),
               listing);
      }
      chosen.emplace_back(name);
    }
  };
  command_line.describe(
      "Shows what is in a compiled module. Given an ONNX model, shows its inputs, dimension names\n"
      "and operators, and what Plait does not support.\n\n"
      "  plait-dump-module model.plait --show=signatures,partitions");
  command_line.positional("FILE", path, "A .plait module or an .onnx model.");
  command_line.option("--show=SECTION,...", choose,
                      fmt::format("Of a module, only these: {}. Default: all.", listing));
  bool verify_weights = false;
  command_line.flag("--verify_weights", verify_weights, "Check a module's weights for damage too.");
  if (!command_line.parse()) return kExitSuccess;

  const bool onnx = is_onnx(path);
  if (onnx && !chosen.empty()) reject("{}: --show is for compiled modules, not ONNX models", path);
  if (onnx && verify_weights) reject("{}: an ONNX model has no checksums to verify", path);
  print(onnx ? describe_model(path) : describe_module(path, chosen, verify_weights));
  return kExitSuccess;
}

}  // namespace
}  // namespace plait::tools

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-dump-module", argc, argv, plait::tools::dump_module);
}
