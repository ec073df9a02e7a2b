#include "tools/tune/tune_flags.h"

#include <filesystem>

#include "base/atomic_file.h"
#include "base/text.h"
#include "tools/command_line/output_paths.h"
#include "tools/tune/tuner.h"

namespace plait::tools {
namespace {

constexpr std::chrono::nanoseconds kUsualBudget = std::chrono::minutes(1);
constexpr std::chrono::nanoseconds kLongestBudget = std::chrono::days(365);

std::chrono::nanoseconds read_budget(std::string_view text) {
  const auto budget = parse_duration(text).value_or(std::chrono::seconds(0));
  if (budget.count() <= 0)
    reject("expected a time above zero, such as 30s or 5min, got {}", quote(text));
  return std::min(budget, kLongestBudget);
}

std::string path_beside(const std::string& module) {
  std::error_code unknown;
  if (std::filesystem::is_character_file(module, unknown))
    reject("--tune: with the output {}, name the tuning file: --tune=FILE", module);
  return std::filesystem::path(module).replace_extension(".tuning");
}

void refuse_as_output(const std::string& path, const std::string& module,
                      const compiler::Options& options) {
  const std::string weights = options.exported_parameters ? options.exported_parameters->path : "";
  for (const std::string& output : {module, weights, options.plan_output, options.drawing_output}) {
    refuse_to_replace(output, path, "the tuning file");
  }
}

}  // namespace

void TuneFlags::declare(CommandLine& command_line) {
  command_line.section("Tuning");
  command_line.optional(
      "--tune=[FILE]", [this](const std::string& path) { written_ = path; },
      "Time other schedules on this machine, use the fastest, and add them to FILE. Default: the "
      "output's path, ending in .tuning.");
  command_line.option("--tuning=FILE", read_,
                      "Use the schedules that --tune saved. May be repeated; later files win.");
  command_line.option(
      "--tune-time=TIME", [this](const std::string& text) { budget_ = read_budget(text); },
      "About how long --tune may take, such as 30s or 5min. Default: 1min.");
  command_line.option("--tune-input=VALUE", workload_.inputs,
                      "An input to time with, as plait-run-module takes it. Default: random ones, "
                      "at typical dimensions.");
  command_line.option("--tune-function=NAME", workload_.function,
                      "The function to time. Default: the only one, or else main.");
}

void TuneFlags::apply(const std::string& model, const std::string& output,
                      compiler::Options& options) {
  if (!written_ && (budget_ || !workload_.inputs.empty() || !workload_.function.empty()))
    reject("--tune-time, --tune-input and --tune-function need --tune");
  std::vector<TuningFile> files;
  for (const std::string& path : read_) {
    refuse_as_output(path, output, options);
    files.push_back(TuningFile::read(path));
  }
  if (written_) {
    const std::string path = written_->empty() ? path_beside(output) : *written_;
    refuse_as_output(path, output, options);
    // A path that cannot be written should cost no wait.
    for (const std::string& written : {path, output}) std::ignore = AtomicFile(written);
    files.push_back(TuningFile::read_if_present(path));
    files.back() = search(model, options, path, TuningReader(files).tuning());
  }
  if (!files.empty()) options.chooser = reader_.emplace(std::move(files)).chooser();
}

TuningFile TuneFlags::search(const std::string& model, const compiler::Options& options,
                             const std::string& path, Tuning start) {
  std::optional<TuningFile> file;
  const auto keep = [&](std::span<const Winner> winners) {
    // Another compilation may have added to it meanwhile.
    file = TuningFile::read_if_present(path);
    for (const auto& [site, settings, comment] : winners) file->set(site, settings, comment);
    if (!winners.empty() || file->entries().empty()) file->write();
  };
  const ir::Program program = compiler::import_program(model, options);
  try {
    summary_ =
        tune(program, options, std::move(start), workload_, budget_.value_or(kUsualBudget), keep);
  } catch (const Error& error) {
    const bool blames_inputs = error.code() == ErrorCode::kFailedCheck && workload_.inputs.empty();
    fail(error.code(), "{}: while tuning: {}{}", model, error.what(),
         blames_inputs ? "; if random inputs do not suit the model, pass --tune-input" : "");
  }
  return file.value();
}

}  // namespace plait::tools
