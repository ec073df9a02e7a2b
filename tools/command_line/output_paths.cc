#include "tools/command_line/output_paths.h"

#include <filesystem>
#include <system_error>

#include "base/error.h"

namespace plait::tools {

void refuse_to_replace(const std::string& output, const std::string& other, std::string_view what) {
  namespace fs = std::filesystem;
  std::error_code unknown;
  if (output.empty() || other.empty() || fs::is_other(output, unknown)) return;
  // A path that cannot be resolved is empty here, and fails with a better message when it is used.
  const fs::path resolved = fs::weakly_canonical(fs::absolute(output, unknown), unknown);
  if (resolved.empty() || resolved != fs::weakly_canonical(fs::absolute(other, unknown), unknown)) {
    return;
  }
  reject("{}: the output would replace {} {}", output, what, other);
}

}  // namespace plait::tools
