// Reading a text file that people edit.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plait::tools {

// Without spaces and tabs at either end.
std::string_view trim(std::string_view text);

// All the lines, trimmed. Takes any line ends, a byte-order mark and UTF-16. `path` may be a pipe.
// Throws on binary data, which is then said not to be `what`.
std::vector<std::string> read_lines(const std::string& path, std::string_view what);

}  // namespace plait::tools
