// What all the cores of this machine can do at best, with no part of Plait in the way.
//
// Usage: plait-limits fma|read|copy|stream SECONDS
//
// Prints FLOP, or bytes read and written, for each second. `copy` is memcpy, and `stream` is a copy
// whose stores pass the caches by. Memory is 256 MiB for each operand, in huge pages.
#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif
using Vector [[gnu::vector_size(kVectorBytes)]] = float;
constexpr size_t kOperandBytes = size_t{256} << 20;

// One core's part of the memory.
struct Operands {
  std::span<Vector> from;
  std::span<Vector> to;
};
// Gives how much it did.
using Probe = std::function<double(const Operands&)>;

// Enough chains to hide the latency of each, and few enough for 16 registers.
double multiply_and_add(const Operands& operands) {
  constexpr int kTrips = 1 << 20;
  std::array<Vector, 12> totals{};
  std::copy_n(operands.from.begin(), totals.size(), totals.begin());
  const Vector a = operands.from.front();
  const Vector b = operands.from.back();
  for (int trip = 0; trip < kTrips; ++trip) {
#pragma GCC unroll 12
    for (Vector& total : totals) total = total * a + b;
  }
  std::ranges::copy(totals, operands.to.begin());
  return 2.0 * kTrips * sizeof(totals) / sizeof(float);
}

// Several streams at once keep more lines in flight than one does.
double read_all(const Operands& operands) {
  std::array<Vector, 4> totals{};
  const size_t length = operands.from.size() / totals.size();
  for (size_t i = 0; i < length; ++i) {
    for (size_t stream = 0; stream < totals.size(); ++stream)
      totals[stream] += operands.from[stream * length + i];
  }
  std::ranges::copy(totals, operands.to.begin());
  return static_cast<double>(operands.from.size_bytes());
}

double copy_all(const Operands& operands) {
  std::memcpy(operands.to.data(), operands.from.data(), operands.from.size_bytes());
  return 2.0 * static_cast<double>(operands.from.size_bytes());
}

double stream_all(const Operands& operands) {
  for (size_t i = 0; i < operands.from.size(); ++i) {
#if __has_builtin(__builtin_nontemporal_store)
    __builtin_nontemporal_store(operands.from[i], &operands.to[i]);
#else
    operands.to[i] = operands.from[i];
#endif
  }
  return 2.0 * static_cast<double>(operands.from.size_bytes());
}

std::span<Vector> allocate(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    std::perror("plait-limits");
    std::_Exit(2);
  }
  madvise(start, bytes, MADV_HUGEPAGE);
  std::memset(start, 0x3c, bytes);
  return {static_cast<Vector*>(start), bytes / sizeof(Vector)};
}

std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

void pin_to(int core) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  sched_setaffinity(0, sizeof only, &only);
}

// The sum of the cores' rates.
double rate_of(const Probe& probe, size_t operand_bytes, double seconds) {
  using Clock = std::chrono::steady_clock;
  const std::vector<int> cores = allowed_cores();
  std::vector<double> rates(cores.size());
  std::barrier ready(std::ssize(cores));
  const auto measure = [&](size_t index) {
    pin_to(cores[index]);
    const Operands operands = {allocate(operand_bytes / cores.size()),
                               allocate(operand_bytes / cores.size())};
    probe(operands);
    ready.arrive_and_wait();
    const Clock::time_point start = Clock::now();
    double amount = 0;
    double elapsed = 0;
    while (elapsed <= seconds) {
      amount += probe(operands);
      elapsed = std::chrono::duration<double>(Clock::now() - start).count();
    }
    rates[index] = amount / elapsed;
  };
  std::vector<std::jthread> threads;
  for (size_t index = 0; index < cores.size(); ++index) threads.emplace_back(measure, index);
  threads.clear();
  return std::reduce(rates.begin(), rates.end());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, Probe> probes = {
      {"fma", multiply_and_add}, {"read", read_all}, {"copy", copy_all}, {"stream", stream_all}};
  const auto probe = argc == 3 ? probes.find(argv[1]) : probes.end();
  const double seconds = argc == 3 ? std::strtod(argv[2], nullptr) : 0;
  if (probe == probes.end() || !(seconds > 0)) {
    fmt::print(stderr, "Usage: plait-limits fma|read|copy|stream SECONDS\n");
    return 2;
  }
  const size_t bytes = probe->first == "fma" ? size_t{1} << 20 : kOperandBytes;
  fmt::print("{}\n", rate_of(probe->second, bytes, seconds));
}
