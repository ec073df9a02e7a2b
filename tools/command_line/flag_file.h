// Reading the file that --flagfile names.
#pragma once

#include <string>
#include <vector>

namespace plait::tools {

struct Argument {
  std::string text;
  std::string place;  // "FILE:LINE", or empty on the command line itself.
};

// One argument a line, as `--flag`, `--flag=value` or `--flag value`; the last comes back as
// `--flag=value`. Skips blank lines and those that start with #. Takes any line ends, a byte-order
// mark and UTF-16, and drops what a line keeps when it is pasted from a shell script: spaces around
// it, quotes around its value, a final backslash, and a comment after " # ". Throws if a line has a
// second flag, which would otherwise pass for the end of a value. `path` may be a pipe.
std::vector<Argument> read_flag_file(const std::string& path);

}  // namespace plait::tools
