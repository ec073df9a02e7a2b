#include "compiler/pipeline/output_files.h"

#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"

namespace plait::compiler {

OutputFiles::OutputFiles(const std::string& model, const std::string& output,
                         const Options& options) {
  std::vector<std::optional<AtomicFile>*> wanted;
  std::map<std::filesystem::path, std::string_view> contents;
  const auto add = [&](std::optional<AtomicFile>& file, const std::string& path,
                       std::string_view what) {
    std::error_code unknown;
    const auto resolved =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, unknown), unknown);
    const auto [other, is_new] = contents.emplace(resolved, what);
    if (!is_new && !std::filesystem::is_character_file(resolved, unknown))
      reject("{}: {} and {} need a file each", path, other->second, what);
    wanted.push_back(&file);
    paths_.push_back(path);
  };
  if (!options.plan_only) add(module, output, "the module");
  if (options.exported_parameters)
    add(parameters, options.exported_parameters->path, "its parameters");
  if (!options.plan_output.empty()) add(plan, options.plan_output, "the plan");
  if (!options.drawing_output.empty()) add(drawing, options.drawing_output, "the drawing");

  protect(model);
  protect(options.profile_file);
  if (options.plan) protect(options.plan->path);
  for (size_t index = 0; index < wanted.size(); ++index) wanted[index]->emplace(paths_[index]);
}

void OutputFiles::protect_weights_of(const ir::Program& program) const {
  std::set<std::string> files;
  for (const ir::Function& function : program.functions) {
    for (const ir::Op& op : function.ops) files.insert(op.data.path());
  }
  for (const ir::Global& global : program.globals) {
    if (global.data) files.insert(global.data->path());
  }
  for (const std::string& path : files) protect(path);
}

void OutputFiles::commit() {
  std::vector<AtomicFile*> files;
  for (std::optional<AtomicFile>* file : {&plan, &drawing, &parameters, &module}) {
    if (*file) files.push_back(&**file);
  }
  AtomicFile::commit_together(std::move(files));
}

void OutputFiles::protect(const std::string& input) const {
  for (const std::string& output : paths_) {
    std::error_code absent;
    if (std::filesystem::equivalent(input, output, absent))
      reject("{}: the output would replace the input {}", output, input);
  }
}

}  // namespace plait::compiler
