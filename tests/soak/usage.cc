#include "tests/soak/usage.h"

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "base/text.h"

namespace plait::soak {
namespace {

struct Figure {
  int64_t Usage::* field;
  const char* name;
  bool is_size;
  int64_t allowance;
};
// The pools that the huge request fills each start a thread, and oneTBB starts its workers late.
constexpr Figure kFigures[] = {{&Usage::heap_bytes, "heap in use", true, 2 << 20},
                               {&Usage::resident_bytes, "resident memory", true, 6 << 20},
                               {&Usage::descriptors, "descriptors", false, 0},
                               {&Usage::threads, "threads", false, 8}};

int64_t entries_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

}  // namespace

int64_t resident_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t total = 0;
  for (std::string word; status >> word;) {
    int64_t kib = 0;
    if ((word == "RssAnon:" || word == "RssShmem:") && status >> kib) total += kib << 10;
  }
  if (total == 0) throw std::runtime_error("/proc/self/status gives no resident memory");
  return total;
}

// Left alone, glibc raises this threshold and the one for trimming the top of an arena, to as much
// as 64 MiB, and malloc_trim() trims the top of only the first arena.
void keep_malloc_trimmable() {
  constexpr int kInitialThreshold = 128 << 10;
  mallopt(M_MMAP_THRESHOLD, kInitialThreshold);
}

void restart_without_thread_caches(char** argv) {
  constexpr std::string_view kTunable = "glibc.malloc.tcache_count";
  const char* const given = std::getenv("GLIBC_TUNABLES");
  const std::string others = given != nullptr ? fmt::format("{}:", given) : "";
  if (others.find(kTunable) != others.npos) return;
  setenv("GLIBC_TUNABLES", fmt::format("{}{}=0", others, kTunable).c_str(), 1);
  execv("/proc/self/exe", argv);
  throw std::system_error(errno, std::generic_category(), "cannot start again");
}

Usage Usage::now() {
  const struct mallinfo2 heap = mallinfo2();
  return {soak::resident_bytes(), static_cast<int64_t>(heap.uordblks + heap.hblkhd),
          static_cast<int64_t>(heap.fordblks), entries_of("/proc/self/fd"),
          entries_of("/proc/self/task")};
}

Usage Usage::median_of(std::span<const Usage> samples) {
  Usage median;
  std::vector<Usage> sorted(samples.begin(), samples.end());
  for (const Figure& figure : kFigures) {
    std::ranges::sort(sorted, {}, figure.field);
    median.*figure.field = sorted[sorted.size() / 2].*figure.field;
  }
  return median;
}

std::string Usage::to_string() const {
  return fmt::format("{} resident, {} of heap, {} descriptors, {} threads",
                     format_size(resident_bytes), format_size(heap_bytes), descriptors, threads);
}

std::string tabulate_growth(const Usage& early, const Usage& late) {
  constexpr std::string_view kRow = "  {:16}{:>16}{:>14}{:>12}{:>12}\n";
  std::string table = fmt::format(kRow, "", "second quarter", "last quarter", "growth", "allowed");
  for (const Figure& figure : kFigures) {
    const auto text = [&](int64_t value) {
      return figure.is_size ? fmt::format("{:.2f} MiB", static_cast<double>(value) / (1 << 20))
                            : std::to_string(value);
    };
    const int64_t before = early.*figure.field, after = late.*figure.field;
    table += fmt::format(kRow, figure.name, text(before), text(after), text(after - before),
                         text(figure.allowance));
  }
  return table;
}

std::string describe_growth(const Usage& early, const Usage& late) {
  std::vector<std::string_view> grown;
  for (const Figure& figure : kFigures) {
    if (late.*figure.field > early.*figure.field + figure.allowance)
      grown.emplace_back(figure.name);
  }
  return fmt::to_string(fmt::join(grown, ", "));
}

}  // namespace plait::soak
