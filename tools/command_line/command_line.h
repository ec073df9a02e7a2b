// The flags, exit statuses and error reporting that all of Plait's tools share.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace plait::tools {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitMismatch = 1;  // An output differs from what was expected.
inline constexpr int kExitError = 2;

// Declare the flags, then call parse() once. Variables must live until then.
//
// `--flag=value` and `--flag value` are the same, and so are `-` and `_` in a name. Values reach
// the tool untouched, whatever commas, brackets or minus signs they hold. Every tool also takes
// --help, --version and --flagfile=FILE (see flag_file.h).
class CommandLine {
 public:
  using Handler = std::function<void(const std::string& value)>;

  // `arguments` leaves out the program's name.
  CommandLine(std::string tool, std::vector<std::string> arguments);
  ~CommandLine();

  // What --help shows before and after the flags.
  void describe(const std::string& summary, const std::string& footer = "");
  // The heading under which --help lists the flags that are declared from here on.
  void section(std::string heading);

  // A required argument that is not a flag.
  void positional(const std::string& placeholder, std::string& value, const std::string& help);

  // In the rest, `usage` reads as it will in --help: "--device=SPEC", or "-o,--output=FILE".

  // Takes no value, or =true or =false.
  void flag(std::string_view usage, bool& value, const std::string& help);
  // The last value given wins, so a command line can override a flag file. A number's initial
  // value is shown as its default.
  void option(std::string_view usage, std::string& value, const std::string& help);
  void option(std::string_view usage, int64_t& value, const std::string& help);
  void option(std::string_view usage, double& value, const std::string& help);
  // The same, for the path of a file to write, which "-" is not taken for.
  void output(std::string_view usage, std::string& path, const std::string& help);
  // Every value given, in order.
  void option(std::string_view usage, std::vector<std::string>& values, const std::string& help);
  // Calls `handler` with each value in turn. An Error that it throws gains the flag's name.
  void option(std::string_view usage, Handler handler, const std::string& help);
  // The same, for a usage such as "--state=[PAIR]". The flag alone gives "", and a value needs "=".
  void optional(std::string_view usage, Handler handler, const std::string& help);
  // A flag that parts the command line: `handler` is called once the flags before it have been
  // handed out, and before those after it are. There can be one, and no positional with it.
  void separator(std::string_view usage, std::function<void()> handler, const std::string& help);

  // False if it answered --help or --version, which leaves the tool nothing to do. Throws on an
  // unknown flag, with the nearest spelling, and on a missing or malformed value.
  [[nodiscard]] bool parse();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Writes to standard output at once. Throws if it cannot, unless the reader has merely gone away,
// as `head` does.
void print(std::string_view text);
// Writes to standard error. A note that cannot be written is lost, and is no error.
void print_note(std::string_view text);

// The whole of a tool's main(). Returns what `body` does, or reports whatever it throws as
// "tool: message" on standard error and returns kExitError. So does a failure to write standard
// output, even one that was closed from the start. Neither a closed pipe nor a limit on file size
// kills the process.
int run_tool(const char* tool, int argc, char** argv, const std::function<int(CommandLine&)>& body);

}  // namespace plait::tools
