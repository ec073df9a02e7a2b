#include "tools/command_line/command_line.h"

#include <fcntl.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <span>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/utf8.h"
#include "tools/command_line/ample_stack.h"
#include "tools/command_line/flag_file.h"

namespace plait::tools {
namespace {

constexpr size_t kHelpIndent = 32;
constexpr size_t kHelpWidth = 100;

std::string with_underscores(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string wrap(std::string_view text) {
  std::string result;
  size_t column = kHelpIndent;
  for (const std::string_view word : split(text, ' ')) {
    if (!result.empty()) {
      const bool fits = ++column + word.size() <= kHelpWidth;
      result += fits ? ' ' : '\n';
      if (!fits) column = kHelpIndent;
    }
    result += word;
    column += word.size();
  }
  return result;
}

// Shows each flag as it is typed: "--device=SPEC".
class HelpFormat : public CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string& placeholder = option->get_option_text();
    return placeholder.empty() ? "" : "=" + placeholder;
  }
};

// If a standard descriptor is closed, the next file to be opened takes its number, and gets all
// that is printed. So a descriptor that cannot be written holds the place.
void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

}  // namespace

// CLI11 holds the declarations, writes the help and hands out the values. It would read `--output=`
// as lacking a value and `-1` as a flag, so normalise() first puts each flag in the one form that
// it takes at face value: the declared name, and the value as the next word.
struct CommandLine::State {
  CLI::App app;
  std::vector<Argument> arguments;
  std::string section = "Flags";
  size_t free_positionals = 0;
  std::vector<std::string> flag_words;
  std::vector<std::string> positional_words;
  std::vector<const CLI::Option*> optionals;
  const CLI::Option* separator = nullptr;
  std::function<void()> on_separator;
  std::vector<size_t> separations;  // Positions in `flag_words`.

  const CLI::Option& find(const std::string& name) const {
    std::vector<std::string> known;
    for (const CLI::Option* option : app.get_options()) {
      const size_t first = known.size();
      for (const std::string& spelling : option->get_lnames()) known.push_back("--" + spelling);
      for (const std::string& spelling : option->get_snames()) known.push_back("-" + spelling);
      for (size_t i = first; i < known.size(); ++i) {
        if (with_underscores(known[i]) == with_underscores(name)) return *option;
      }
    }
    std::erase_if(known, [](const std::string& spelling) { return !spelling.starts_with("--"); });
    const std::string nearest = suggestion(name, known);
    reject("unknown flag {}{}", printable(name), nearest.empty() ? "; see --help" : nearest);
  }

  void add_positional(const std::string& text) {
    if (positional_words.size() == free_positionals) {
      reject("unexpected argument {}; see --help", quote(text));
    }
    positional_words.push_back(text);
  }

  // Reads the flag at the front of `rest`, and its value.
  void add_flag(std::span<const Argument>& rest, int depth) {
    const std::string& text = rest.front().text;
    const size_t equals = text.find('=');
    const CLI::Option& option = find(text.substr(0, equals));
    const std::string name = option.get_name();
    std::string value = equals == text.npos ? "true" : text.substr(equals + 1);
    if (&option == separator) {
      if (equals != text.npos) reject("{} takes no value", name);
      return separations.push_back(flag_words.size());
    }
    if (option.get_option_text().empty()) {
      if (value == "1" || value == "0") value = value == "1" ? "true" : "false";
      if (value != "true" && value != "false") {
        reject("{}: expected true or false, got {}", name, quote(value));
      }
      flag_words.push_back(name + "=" + value);
      return;
    }
    if (equals == text.npos && std::ranges::count(optionals, &option) != 0) {
      value.clear();
    } else if (equals == text.npos) {
      if (depth > 0 || rest.size() == 1 || rest[1].text.starts_with("--")) {
        reject("{0} needs a value, as in {0}={1}", name, option.get_option_text());
      }
      rest = rest.subspan(1);
      value = rest.front().text;
    }
    if (name != "--flagfile") {
      flag_words.insert(flag_words.end(), {name, value});
    } else if (depth < limits::kFlagFileNesting) {
      normalise(read_flag_file(value), depth + 1);
    } else {
      reject("flag files nest more than {} deep; does one name itself?", limits::kFlagFileNesting);
    }
  }

  void normalise(std::span<const Argument> rest, int depth) {
    for (bool flags_ended = false; !rest.empty(); rest = rest.subspan(1)) {
      const Argument& argument = rest.front();
      try {
        if (flags_ended || argument.text.size() < 2 || argument.text[0] != '-') {
          add_positional(argument.text);
        } else if (argument.text == "--") {
          flags_ended = true;
        } else {
          add_flag(rest, depth);
        }
      } catch (const Error& error) {
        if (argument.place.empty()) throw;
        throw error.at(argument.place);
      }
    }
  }
};

CommandLine::CommandLine(std::string tool, std::vector<std::string> arguments)
    : state_(std::make_unique<State>()) {
  for (std::string& text : arguments) state_->arguments.push_back({std::move(text)});
  CLI::App& app = state_->app;
  app.name(std::move(tool));
  app.formatter(std::make_shared<HelpFormat>());
  app.get_formatter()->column_width(kHelpIndent);
  app.get_formatter()->label("OPTIONS", "FLAGS");
  app.get_formatter()->label("Positionals", "Arguments");
  app.set_help_flag();
}

CommandLine::~CommandLine() = default;

void CommandLine::describe(const std::string& summary, const std::string& footer) {
  state_->app.description(summary + "\n")->footer(footer);
}

void CommandLine::section(std::string heading) { state_->section = std::move(heading); }

void CommandLine::positional(const std::string& placeholder, std::string& value,
                             const std::string& help) {
  const auto take = [&value](const CLI::results_t& results) {
    value = results.back();
    return true;
  };
  state_->app.add_option(placeholder, take, wrap(help))->required();
  ++state_->free_positionals;
}

void CommandLine::flag(std::string_view usage, bool& value, const std::string& help) {
  state_->app.add_flag(std::string(usage), value, wrap(help))->group(state_->section);
}

void CommandLine::option(std::string_view usage, Handler handler, const std::string& help) {
  const size_t equals = usage.find('=');
  PLAIT_ASSERT(equals != usage.npos);
  const std::string names(usage.substr(0, equals));
  const auto take = [handler = std::move(handler), names](const CLI::results_t& values) {
    try {
      std::ranges::for_each(values, handler);
    } catch (const Error& error) {
      throw error.at(split(names, ',').back());
    }
    return true;
  };
  state_->app.add_option(names, take, wrap(help))
      ->take_all()
      ->option_text(std::string(usage.substr(equals + 1)))
      ->group(state_->section);
}

void CommandLine::optional(std::string_view usage, Handler handler, const std::string& help) {
  option(usage, std::move(handler), help);
  state_->optionals.push_back(state_->app.get_options().back());
}

void CommandLine::separator(std::string_view usage, std::function<void()> handler,
                            const std::string& help) {
  state_->separator =
      state_->app.add_flag(std::string(usage))->description(wrap(help))->group(state_->section);
  state_->on_separator = std::move(handler);
}

void CommandLine::option(std::string_view usage, std::string& value, const std::string& help) {
  option(usage, [&value](const std::string& text) { value = text; }, help);
}

void CommandLine::output(std::string_view usage, std::string& path, const std::string& help) {
  const auto read = [&path](const std::string& text) {
    if (text == "-") reject(R"(expected a path, such as /dev/stdout or ./-, got "-")");
    path = text;
  };
  option(usage, read, help);
}

void CommandLine::option(std::string_view usage, std::vector<std::string>& values,
                         const std::string& help) {
  option(usage, [&values](const std::string& text) { values.push_back(text); }, help);
}

void CommandLine::option(std::string_view usage, int64_t& value, const std::string& help) {
  const auto read = [&value](const std::string& text) {
    const std::optional<int64_t> number = parse_integer(text);
    if (!number) reject("expected a whole number, got {}", quote(text));
    value = *number;
  };
  option(usage, read, fmt::format("{} Default: {}.", help, value));
}

void CommandLine::option(std::string_view usage, double& value, const std::string& help) {
  const auto read = [&value](const std::string& text) {
    const char* end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc() || rest != end || std::isnan(value)) {
      reject("expected a number such as 0.5 or 1e-3, got {}", quote(text));
    }
  };
  option(usage, read, fmt::format("{} Default: {}.", help, value));
}

bool CommandLine::parse() {
  CLI::App& app = state_->app;
  std::string flag_file;  // Never set: normalise() puts the file's flags in its place.
  bool version = false;
  bool help = false;
  section("General");
  option("--flagfile=FILE", flag_file, "Read more flags from a file, one to a line.");
  flag("--version", version, "Print the version.");
  flag("-h,--help", help, "Print this help.");
  state_->normalise(state_->arguments, 0);

  std::vector<std::string> words = state_->flag_words;
  if (std::ranges::count(words, "--help=true") != 0) {
    print(app.help());
    return false;
  }
  if (std::ranges::count(words, "--version=true") != 0) {
    print(fmt::format("{} {}\n", app.get_name(), PLAIT_VERSION));
    return false;
  }
  if (!state_->positional_words.empty()) words.emplace_back("--");
  words.insert(words.end(), state_->positional_words.begin(), state_->positional_words.end());
  size_t begin = 0;
  const auto hand_out = [&](size_t end) {
    std::vector<std::string> part(words.rend() - end, words.rend() - std::exchange(begin, end));
    try {
      app.parse(part);
    } catch (const CLI::ParseError& error) {
      reject("{}; see --help", error.what());
    }
  };
  for (const size_t end : state_->separations) {
    hand_out(end);
    state_->on_separator();
  }
  hand_out(words.size());
  return true;
}

void print(std::string_view text) {
  if (!text.empty()) std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
  if (std::ferror(stdout) == 0) return;
  const int cause = errno;
  std::clearerr(stdout);
  if (cause == EPIPE) return;
  fail(ErrorCode::kDataLoss, "cannot write to standard output: {}",
       std::generic_category().message(cause));
}

void print_note(std::string_view text) {
  if (!text.empty()) std::fwrite(text.data(), 1, text.size(), stderr);
}

int run_tool(const char* tool, int argc, char** argv,
             const std::function<int(CommandLine&)>& body) {
  reserve_standard_descriptors();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const auto report = [tool](const char* message) {
    std::fprintf(stderr, "%s: %s\n", tool, fit_for_terminal(message).c_str());
    return kExitError;
  };
  const auto run = [&] {
    try {
      CommandLine command_line(tool, {argv + std::min(argc, 1), argv + argc});
      const int status = body(command_line);
      print("");
      return status;
    } catch (const std::bad_alloc&) {
      std::fprintf(stderr, "%s: out of memory\n", tool);
      return kExitError;
    } catch (const std::exception& error) {
      return report(error.what());
    } catch (...) {
      return report("internal error (a bug in Plait): unknown exception");
    }
  };
  int status = kExitError;
  run_on_ample_stack([&] { status = run(); });
  return status;
}

}  // namespace plait::tools
