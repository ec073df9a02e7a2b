// plait-benchmark-module: times one function of a module with Google Benchmark.
#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <exception>
#include <system_error>

#include "base/atomic_file.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "tools/benchmark_module/benchmark_flags.h"
#include "tools/benchmark_module/report_context.h"
#include "tools/benchmark_module/request_window.h"
#include "tools/invocation/invocation.h"

namespace plait::tools {
namespace {

// Google Benchmark writes its report as it goes, and does not notice a full disk. So it gets a file
// in memory, which is copied to the real one when all has gone well.
class ReportFile {
 public:
  explicit ReportFile(const std::string& path)
      : destination_(path), draft_(memfd_create("plait-report", MFD_CLOEXEC)) {
    if (draft_ >= 0) return;
    fail(ErrorCode::kResourceExhausted, "{}: cannot make a draft: {}", path,
         std::generic_category().message(errno));
  }
  ~ReportFile() { close(draft_); }

  std::string draft_path() const { return fmt::format("/dev/fd/{}", draft_); }
  // Gives the real one, ready to commit.
  AtomicFile* finish() {
    destination_.append(MappedFile(draft_path()).bytes());
    return &destination_;
  }

 private:
  AtomicFile destination_;
  const int draft_;
};

// The most memory that the process has had resident, in bytes. getrusage would also count that of
// the process that started this one.
double peak_memory() { return 1024.0 * parse_integer(process_status("VmHWM:")).value_or(0); }

void report_peaks(benchmark::State& state, const Invocation& invocation) {
  const auto add = [&](const std::string& name, double bytes) {
    state.counters[name] = {bytes, benchmark::Counter::kDefaults, benchmark::Counter::kIs1024};
  };
  add("peak_memory", peak_memory());
  for (size_t device = 0; const std::string& name : invocation.devices(&plait_device_info::name)) {
    add("peak_on_" + printable(name), static_cast<double>(invocation.peak_bytes(device++)));
  }
}

int64_t read_width(const std::string& text) {
  const int64_t width = parse_integer(text).value_or(0);
  if (width < 1 || width > RequestWindow::kWidest) {
    reject("expected a count from 1 to {}, got {}", RequestWindow::kWidest, quote(text));
  }
  return width;
}

// All the calls are one batch, so that the time runs until the last has ended.
void overlap_calls(benchmark::State& state, Invocation& invocation, int64_t width, int64_t least) {
  RequestWindow window(invocation, width);
  const int64_t calls = std::max<int64_t>(state.max_iterations, least);
  while (state.KeepRunningBatch(calls)) window.run(calls);
  state.counters["in_flight"] = static_cast<double>(width);
  state.counters["calls_per_second"] = {static_cast<double>(calls), benchmark::Counter::kIsRate};
  for (const int percent : {50, 90, 99}) {
    state.counters[fmt::format("p{}_ms", percent)] = window.percentile(percent);
  }
  state.counters["max_ms"] = window.percentile(100);
}

// Work runs on other threads, so the clock on the wall decides, and CPU time is the process's.
void measure(Invocation& invocation, int64_t iterations, int64_t in_flight) {
  // So that filling and emptying the pipeline are a small part of the time.
  constexpr int64_t kLeastRounds = 8;
  std::exception_ptr failure;
  const auto loop = [&](benchmark::State& state) {
    try {
      if (failure) std::rethrow_exception(failure);
      if (in_flight == 0) {
        while (state.KeepRunning()) invocation.repeat();
      } else {
        overlap_calls(state, invocation, in_flight, iterations > 0 ? 0 : kLeastRounds * in_flight);
      }
      report_peaks(state, invocation);
    } catch (const std::exception& error) {
      failure = std::current_exception();
      state.SkipWithError(error.what());
    }
  };
  const std::string name = "BM_" + printable(invocation.function_name());
  auto* registered = benchmark::RegisterBenchmark(name.c_str(), loop);
  registered->MeasureProcessCPUTime()->UseRealTime();
  if (iterations > 0) registered->Iterations(iterations);
  const size_t count = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  if (failure) std::rethrow_exception(failure);
  if (count == 0) reject("--benchmark_filter does not match {}", name);
  print("");
}

int benchmark_module(CommandLine& command_line) {
  InvocationFlags flags;
  BenchmarkFlags benchmark_flags;
  flags.reading.fill_missing = true;
  flags.declare(command_line,
                "Times a function of a compiled module. Inputs that are not given are made up.\n"
                "The first call is timed apart, and is the one that is checked, shown or saved.\n\n"
                "  plait-benchmark-module --module=model.plait --dim=batch=1");
  int64_t in_flight = 0;
  command_line.section("Load");
  command_line.option(
      "--in_flight=N", [&](const std::string& text) { in_flight = read_width(text); },
      "Keep N fenced calls going, and report throughput and latency percentiles. Default: one "
      "blocking call at a time.");
  benchmark_flags.declare(command_line);
  if (!flags.parse(command_line)) return kExitSuccess;
  if (flags.rank != 0) {
    Invocation::serve(flags);
    return kExitSuccess;
  }

  std::optional<ReportFile> report_file;
  flags.benchmark_out = benchmark_flags.out();
  if (!flags.benchmark_out.empty()) report_file.emplace(flags.benchmark_out);
  Invocation invocation(flags);
  print_note(invocation.describe_choices_of_device());
  for (const std::string& choice : invocation.choices()) print_note("Chose " + choice + "\n");

  const auto start = std::chrono::steady_clock::now();
  invocation.call();
  const std::chrono::duration<double, std::milli> first = std::chrono::steady_clock::now() - start;
  const Invocation::Report report = invocation.report(/*show_by_default=*/false);
  const auto show = benchmark_flags.prints_for_people() ? print : print_note;
  show(report.text);

  if (report.exit_status == kExitSuccess) {
    add_report_context(invocation, flags.modules.back());
    benchmark::AddCustomContext("load_ms", fmt::format("{:.3f}", invocation.load_time().count()));
    benchmark::AddCustomContext("first_call_ms", fmt::format("{:.3f}", first.count()));
    benchmark_flags.apply(report_file ? report_file->draft_path() : "");
    invocation.record_later_calls();
    measure(invocation, benchmark_flags.iterations(), in_flight);
  }
  show(invocation.report_timing());
  const bool has_report = report_file && report.exit_status == kExitSuccess;
  invocation.commit_outputs(has_report ? report_file->finish() : nullptr);
  return report.exit_status;
}

}  // namespace
}  // namespace plait::tools

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-benchmark-module", argc, argv,
                                plait::tools::benchmark_module);
}
