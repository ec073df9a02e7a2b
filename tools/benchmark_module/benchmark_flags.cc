#include "tools/benchmark_module/benchmark_flags.h"

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace plait::tools {
namespace {

// Each reader checks a value and gives it as Google Benchmark spells it.
using Reader = std::function<std::string(const std::string&)>;

std::string read_seconds(const std::string& text) {
  char* end = nullptr;
  double seconds = std::strtod(text.c_str(), &end);
  if (const auto duration = parse_duration(text)) {
    seconds = std::chrono::duration<double>(*duration).count();
  } else if (text.empty() || *end != '\0' || !(seconds >= 0 && seconds < 1e9)) {
    reject("expected a time such as 0.5, 2s or 200ms, got {}", quote(text));
  }
  return fmt::format("{:.9f}", seconds);
}

int64_t parse_count(std::string_view text) {
  const int64_t count = parse_integer(text).value_or(0);
  if (count < 1 || count > INT32_MAX) reject("expected a count from 1 up, got {}", quote(text));
  return count;
}

std::string read_count(const std::string& text) { return std::to_string(parse_count(text)); }

std::string read_pairs(const std::string& text) {
  for (const std::string_view pair : split(text, ',')) {
    if (split(pair, '=').size() != 2) reject("expected KEY=VALUE, got {}", quote(pair));
  }
  return text;
}

Reader one_of(std::vector<std::string> choices) {
  return [choices = std::move(choices)](const std::string& text) {
    if (std::ranges::count(choices, text) != 0) return text;
    reject("expected one of {}, got {}", fmt::join(choices, ", "), quote(text));
  };
}

}  // namespace

void BenchmarkFlags::read_min_time(const std::string& text) {
  iterations_ = text.ends_with('x') ? parse_count(text.substr(0, text.size() - 1)) : 0;
  if (iterations_ == 0) arguments_.push_back("--benchmark_min_time=" + read_seconds(text));
}

void BenchmarkFlags::declare(CommandLine& command_line) {
  const auto forward = [&](const std::string& usage, const Reader& read, const std::string& help) {
    const std::string prefix = "--benchmark_" + usage.substr(0, usage.find('=') + 1);
    command_line.option(
        "--benchmark_" + usage,
        [this, prefix, read](const std::string& text) {
          arguments_.push_back(prefix + read(text));
        },
        help);
  };
  const auto forward_flag = [&](const std::string& name, const std::string& help) {
    command_line.flag("--benchmark_" + name, switches_["--benchmark_" + name], help);
  };
  const Reader any = [](const std::string& text) { return text; };
  const Reader format = one_of({"console", "json", "csv"});

  command_line.section("Google Benchmark");
  command_line.option(
      "--benchmark_min_time=TIME", [this](const std::string& text) { read_min_time(text); },
      "How long to keep calling, such as 2s, or how often, such as 100x. Default: 0.5s.");
  forward("min_warmup_time=TIME", read_seconds, "How long to call before measuring.");
  forward("repetitions=N", read_count, "Measure N times, and add the mean, median and spread.");
  forward("time_unit=UNIT", one_of({"ns", "us", "ms", "s"}), "ns, us, ms or s. Default: ms.");
  forward(
      "format=FORMAT", [this, format](const std::string& text) { return format_ = format(text); },
      "Of standard output: console, json or csv.");
  command_line.output("--benchmark_out=FILE", out_, "Also write the report to a file.");
  forward("out_format=FORMAT", format, "Of that file. Default: json.");
  forward("context=KEY=VALUE", read_pairs, "Add to the report's context.");
  forward("filter=REGEX", any, "Run only if the benchmark's name matches.");
  forward("perf_counters=NAMES", any, "Hardware counters, if Google Benchmark has libpfm.");
  forward("color=WHEN", one_of({"auto", "true", "false"}), "auto, true or false.");
  forward_flag("report_aggregates_only", "Leave out the single repetitions.");
  forward_flag("display_aggregates_only", "The same, but keep them in the file.");
  forward_flag("enable_random_interleaving", "Shuffle the repetitions.");
  forward_flag("counters_tabular", "Give each counter a column.");
  forward_flag("list_tests", "Print the benchmark's name instead of running it.");
}

void BenchmarkFlags::apply(const std::string& report_path) {
  for (const auto& [name, on] : switches_) {
    if (on) arguments_.push_back(name + "=true");
  }
  if (!out_.empty()) arguments_.push_back("--benchmark_out=" + report_path);
  std::vector<char*> words;
  for (std::string& argument : arguments_) words.push_back(argument.data());
  int count = static_cast<int>(words.size());
  words.push_back(nullptr);
  benchmark::Initialize(&count, words.data());
}

}  // namespace plait::tools
