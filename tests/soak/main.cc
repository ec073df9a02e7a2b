// plait-soak: many threads at work on mixed devices for a long time, with every outcome checked.
#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "tests/emulated_cuda/emulator.h"
#include "tests/soak/client.h"
#include "tests/soak/usage.h"
#include "tools/command_line/command_line.h"

namespace plait::soak {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using tools::print;

// A shorter run has not filled its pools and caches by the second quarter.
constexpr auto kShortestJudged = 1min;
constexpr int kRounds = 20;
constexpr int kQuarter = kRounds / 4;

struct Settings {
  std::string module = PLAIT_SOAK_MODULE;
  Clock::duration duration = 20min;
  Clock::duration patience = 1min;
  int64_t seed = 1;
  int64_t clients = 8;
  bool no_trim = false;
};

std::string describe_threads() {
  std::map<std::string, int> counts;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name, waits_in;
    std::getline(std::ifstream(task.path() / "comm"), name);
    std::getline(std::ifstream(task.path() / "wchan"), waits_in);
    ++counts[fmt::format("{} in {}", quote(name), waits_in)];
  }
  std::string text;
  for (const auto& [kind, count] : counts) text += fmt::format("  {} x {}\n", count, kind);
  return text;
}

class Soak {
 public:
  Soak(const Settings& settings, const Module& module) : settings_(settings), stage_(module) {
    for (int number = 0; number < settings.clients; ++number) {
      clients_.emplace_back(stage_, settings.seed, number);
    }
  }

  // Gives the usage after each round. The clients then rest, and only the lasting contexts are
  // open, so that the samples differ by what has grown and not by what happens to be in use.
  std::vector<Usage> run() {
    std::vector<std::jthread> threads;
    for (Client& client : clients_) threads.emplace_back([&] { work(client); });
    std::vector<Usage> samples;
    samples.reserve(kRounds);
    constexpr std::string_view kRow = "{:>4}{:>15}{:>12}{:>12}{:>13}{:>12}{:>13}{:>9}\n";
    print(fmt::format(kRow, "", "resident: peak", "at rest", "trimmed", "heap in use", "heap free",
                      "descriptors", "threads"));
    for (int round = 0; round < kRounds; ++round) {
      const int64_t peak = oversee(round);
      // A context that was released within a callback closes in the background.
      std::this_thread::sleep_for(std::min<Clock::duration>(100ms, settings_.duration / 500));
      const int64_t untrimmed = resident_bytes();
      if (!settings_.no_trim) malloc_trim(0);
      const Usage& usage = samples.emplace_back(Usage::now());
      print(fmt::format(kRow, fmt::format("{}%", (round + 1) * 100 / kRounds), format_size(peak),
                        format_size(untrimmed), format_size(usage.resident_bytes),
                        format_size(usage.heap_bytes), format_size(usage.free_bytes),
                        usage.descriptors, usage.threads));
      ++round_;
      round_.notify_all();
    }
    print(tally());
    return samples;
  }

 private:
  // Returns the most resident memory that it has seen, once all the clients rest.
  int64_t oversee(int round) {
    int64_t peak = 0;
    for (int tick = 0; rests_ < (round + 1) * std::ssize(clients_); ++tick) {
      std::this_thread::sleep_for(1ms);
      stage_.cancel_posted();
      if (tick % 20 != 0) continue;
      require_progress();
      peak = std::max(peak, resident_bytes());
    }
    return peak;
  }

  // The huge request comes between the two quarters that are compared.
  void work(Client& client) {
    const bool asks_much = &client == &clients_[0] && settings_.duration >= kShortestJudged;
    try {
      for (int round = 0; round < kRounds; round_.wait(round++)) {
        if (asks_much && round == 2 * kQuarter) client.make_huge_request();
        const Clock::time_point end = Clock::now() + settings_.duration / kRounds;
        while (Clock::now() < end) client.act();
        client.rest();
        ++rests_;
      }
    } catch (const std::exception& error) {
      give_up(fmt::format("{}\n  in {}", error.what(), client.activity().text));
    }
  }

  void require_progress() const {
    for (const Client& client : clients_) {
      const Client::Activity activity = client.activity();
      if (activity.text.empty() || Clock::now() - activity.since < settings_.patience) continue;
      give_up(fmt::format("a client hangs in {}\nThreads:\n{}", activity.text, describe_threads()));
    }
  }

  // Nothing can be unwound while the other threads run, or hang.
  [[noreturn]] void give_up(const std::string& complaint) const {
    std::string text = fmt::format("[FAILED] with --seed={}: {}\n", settings_.seed, complaint);
    for (const Client& client : clients_) {
      const auto [doing, since] = client.activity();
      text += fmt::format("  for {} ms: {}\n", (Clock::now() - since) / 1ms, doing);
    }
    std::fputs(text.c_str(), stderr);
    std::_Exit(tools::kExitMismatch);
  }

  std::string tally() const {
    const auto count = [&](plait_code code) { return stage_.outcomes[code].load(); };
    return fmt::format(
        "{} pairs of devices, {} contexts made. Outcomes: {} right, {} cancelled, {} timed out, {} "
        "with the state lost, {} out of memory, {} other injected failures\n",
        stage_.size(), stage_.contexts_made.load(), count(PLAIT_OK), count(PLAIT_CANCELLED),
        count(PLAIT_DEADLINE_EXCEEDED), count(PLAIT_DATA_LOSS), count(PLAIT_RESOURCE_EXHAUSTED),
        count(PLAIT_FAILED_CHECK) + count(PLAIT_INVALID_ARGUMENT) + count(PLAIT_NOT_FOUND) +
            count(PLAIT_DEVICE_FAILURE));
  }

  const Settings& settings_;
  Stage stage_;
  std::deque<Client> clients_;
  std::atomic<int> round_ = 0;
  std::atomic<int> rests_ = 0;  // One for each client and round.
};

// Devices that were closed within a callback end in the background. oneTBB keeps its workers.
std::string describe_leftovers(const Usage& before, Clock::duration patience) {
  const emulated_cuda::Emulator emulator;
  if (emulator && emulator.get("misuses") != 0) return "CUDA was misused";
  for (const auto end = Clock::now() + patience;; std::this_thread::sleep_for(10ms)) {
    const Usage after = Usage::now();
    const int64_t objects = emulator ? emulator.get("objects") : 0;
    if (after.descriptors <= before.descriptors && objects == 0 &&
        after.threads <= before.threads + std::thread::hardware_concurrency()) {
      return "";
    }
    if (Clock::now() < end) continue;
    return fmt::format("{} and {} CUDA objects are left, from {}\n{}", after.to_string(), objects,
                       before.to_string(), describe_threads());
  }
}

std::string judge_flatness(std::span<const Usage> samples) {
  const Usage early = Usage::median_of(samples.subspan(kQuarter, kQuarter));
  const Usage late = Usage::median_of(samples.last(kQuarter));
  print("Medians at rest, after a quarter of the run for warming up:\n");
  print(tabulate_growth(early, late));
  const std::string grown = describe_growth(early, late);
  return grown.empty() ? "" : "these have grown: " + grown;
}

int soak(tools::CommandLine& command_line, char** argv) {
  Settings settings;
  const auto duration_into = [](Clock::duration& target) {
    return [&target](const std::string& text) {
      target = parse_duration(text).value_or(0ns);
      if (target <= 0ns || target > 1000h)
        reject("expected a time such as 20min, got {}", quote(text));
    };
  };
  command_line.describe(
      "Runs clients on every driver that is present, with changing shapes, cancellations and "
      "injected failures.\nFails on a wrong result, a hang, a leak, or memory that is not flat.");
  command_line.option("--duration=TIME", duration_into(settings.duration), "Default: 20min.");
  command_line.option("--seed=N", settings.seed, "Decides what each client does, but not when.");
  command_line.option("--clients=N", settings.clients, "The threads that make calls, from 1 to 8.");
  command_line.option("--patience=TIME", duration_into(settings.patience),
                      "A step that takes longer is a hang. Default: 1min.");
  command_line.flag("--no_trim", settings.no_trim,
                    "Leaves malloc as it is, and so judges what it keeps as well.");
  command_line.option("--module=FILE", settings.module,
                      "mixed.plait, for a build without the compiler.");
  if (!command_line.parse()) return tools::kExitSuccess;
  if (settings.clients < 1 || settings.clients > 8) reject("--clients: expected from 1 to 8");

  const bool is_judged = settings.duration >= kShortestJudged;
  if (!settings.no_trim) {
    if (is_judged) restart_without_thread_caches(argv);
    keep_malloc_trimmable();
  }
  const Module module(settings.module);
  for (const char* kind : {"vulkan", "cuda"}) {
    if (!is_present(kind)) print(fmt::format("Left out, as there is no such device: {}\n", kind));
  }
  const Usage before = Usage::now();
  const std::vector<Usage> samples = Soak(settings, module).run();
  std::string complaint = is_judged ? judge_flatness(samples) : "";
  if (complaint.empty()) complaint = describe_leftovers(before, settings.patience);
  if (!complaint.empty()) {
    print(fmt::format("[FAILED] with --seed={}: {}\n", settings.seed, complaint));
    return tools::kExitMismatch;
  }
  print(fmt::format("[SUCCESS] no wrong result, no hang, nothing left open, and {}.\n",
                    is_judged ? "memory is flat" : "too short a run to judge memory"));
  return tools::kExitSuccess;
}

}  // namespace
}  // namespace plait::soak

int main(int argc, char** argv) {
  return plait::tools::run_tool("plait-soak", argc, argv, [&](plait::tools::CommandLine& line) {
    return plait::soak::soak(line, argv);
  });
}
