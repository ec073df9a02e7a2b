#include "tools/command_line/flag_file.h"

#include <fmt/core.h>

#include "tools/command_line/text_lines.h"

namespace plait::tools {
namespace {

std::string_view unquote(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == text.back() &&
                      (text.front() == '"' || text.front() == '\'');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

std::string argument_on(std::string_view line) {
  if (line.ends_with(" \\")) line = trim(line.substr(0, line.size() - 1));
  line = unquote(line);
  const size_t name_end = line.find_first_of("= \t");
  if (!line.starts_with('-') || name_end == line.npos) return std::string(line);
  std::string_view value = trim(line.substr(name_end));
  if (value.starts_with('=')) value = trim(value.substr(1));
  return fmt::format("{}={}", line.substr(0, name_end), unquote(value));
}

}  // namespace

std::vector<Argument> read_flag_file(const std::string& path) {
  std::vector<Argument> arguments;
  for (int number = 0; const std::string& line : read_lines(path, "a flag file")) {
    ++number;
    if (line.empty() || line.starts_with('#')) continue;
    arguments.push_back({argument_on(line), fmt::format("{}:{}", path, number)});
  }
  return arguments;
}

}  // namespace plait::tools
