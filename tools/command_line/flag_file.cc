#include "tools/command_line/flag_file.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "tools/command_line/text_lines.h"

namespace plait::tools {
namespace {

std::string_view unquote(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == text.back() &&
                      (text.front() == '"' || text.front() == '\'');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

// The words of `line` after its first. Blanks within quotes do not part words.
std::vector<std::string_view> later_words(std::string_view line) {
  std::vector<std::string_view> words;
  char open_quote = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (open_quote != 0) {
      if (letter == open_quote) open_quote = 0;
    } else if (letter == '"' || letter == '\'') {
      open_quote = letter;
    } else if (letter == ' ' || letter == '\t') {
      const std::string_view rest = line.substr(at + 1);
      words.push_back(rest.substr(0, rest.find_first_of(" \t")));
    }
  }
  return words;
}

std::string argument_on(std::string_view line, const std::string& place) {
  for (const std::string_view word : later_words(line)) {
    if (word == "#") {
      line = trim(line.substr(0, word.data() - line.data()));
      break;
    }
    if (word.size() > 2 && word.starts_with("--")) {
      reject("{}: {} needs a line of its own, or quotes if it is part of a value", place,
             printable(word));
    }
  }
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
    const std::string place = fmt::format("{}:{}", path, number);
    arguments.push_back({argument_on(line, place), place});
  }
  return arguments;
}

}  // namespace plait::tools
