// plait-benchmark-schedule: times graphs of 10,000 and 100,000 dispatches on eight devices.
// `place` places them automatically, and partitions them. `schedule` scatters them, which is the
// hardest case for partitioning, memory planning and their verification.
#include <benchmark/benchmark.h>

#include <chrono>
#include <random>
#include <utility>

#include "compiler/schedule/memory_plan.h"
#include "compiler/schedule/partition.h"
#include "compiler/schedule/place.h"
#include "compiler/schedule/verify_schedule.h"

namespace plait::compiler {
namespace {

constexpr int kDevices = 8;
constexpr size_t kNearby = 4;

enum class Shapes : uint8_t { kStatic, kDynamic };
// With kAnywhere, a third of the reads go back any distance, so very many values are alive at once.
enum class Reach : uint8_t { kNear, kAnywhere };

ir::Function random_graph(int64_t dispatches, Shapes kind, Reach reach) {
  const auto extent = [&](const char* name, int64_t typical) {
    return kind == Shapes::kStatic ? ir::Expr(typical)
                                   : ir::symbol({.name = name, .min = 1, .typical = typical});
  };
  const ir::Expr m = extent("m", 200);
  const ir::Expr n = extent("n", 100);
  const std::vector<ir::Shape> shapes = {{m, n}, {n}, {n, n},  {m, 16},
                                         {37},   {},  {m + n}, {ir::ceil_div(n, 2), 3}};
  std::mt19937_64 random;
  ir::Function function = {.name = "main"};
  function.add({.kind = ir::OpKind::kInput, .name = "x", .type = {.shape = shapes[0]}});
  const auto first_element = [&](size_t value) {
    return function.load(static_cast<ir::ValueId>(value),
                         std::vector<ir::Expr>(function.ops[value].type.rank(), 0));
  };
  const auto any_operand = [&] {
    const size_t count = function.ops.size();
    const bool is_far = reach == Reach::kAnywhere && random() % 3 == 0;
    return first_element(count - 1 - random() % (is_far ? count : std::min(count, kNearby)));
  };
  for (int64_t index = 0; index < dispatches; ++index) {
    ir::Op op = {.type = {.shape = shapes[random() % shapes.size()]}, .body = any_operand()};
    op.body = op.body + any_operand();
    op.device = static_cast<int>(random() % kDevices);
    function.add(std::move(op));
  }
  function.outputs.push_back({"y", static_cast<ir::ValueId>(dispatches)});
  return function;
}

class Laps {
 public:
  explicit Laps(benchmark::State& state) : state_(state) {}

  // Reports the seconds since the last lap.
  void operator()(const char* name) {
    const auto start = std::exchange(start_, std::chrono::steady_clock::now());
    state_.counters[name] = std::chrono::duration<double>(start_ - start).count();
  }

 private:
  benchmark::State& state_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void place(benchmark::State& state, Objective objective, Reach reach) {
  ir::Function function = random_graph(state.range(0), Shapes::kDynamic, reach);
  for (ir::Op& op : function.ops) op.device.reset();
  std::vector<DeviceSpec> devices;
  for (int index = 0; index < kDevices; ++index) {
    devices.push_back({.kinds = {"cpu"}, .slow = 1 + index % 3, .private_memory = index % 2 == 1});
  }
  const Profile profile = built_in_profile(devices, kDevices);
  while (state.KeepRunning()) {
    Laps lap(state);
    compiler::place(function, profile, {}, {objective});
    lap("place");
    const Schedule schedule = partition(function, kDevices);
    lap("partition");
    state.counters["steps"] = static_cast<double>(schedule.steps.size());
  }
}

void schedule(benchmark::State& state, Shapes shapes, Reach reach) {
  const ir::Function function = random_graph(state.range(0), shapes, reach);
  while (state.KeepRunning()) {
    Laps lap(state);
    const Schedule steps = partition(function, kDevices);
    lap("partition");
    const MemoryPlan plan = plan_memory(function, steps);
    lap("plan_memory");
    verify_schedule(function, steps, plan);
    lap("verify");
  }
}

void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(10'000)->Arg(100'000)->Iterations(1)->Unit(benchmark::kSecond);
}

BENCHMARK_CAPTURE(place, latency_near, Objective::kLatency, Reach::kNear)->Apply(sizes);
BENCHMARK_CAPTURE(place, latency_anywhere, Objective::kLatency, Reach::kAnywhere)->Apply(sizes);
BENCHMARK_CAPTURE(place, throughput_near, Objective::kThroughput, Reach::kNear)->Apply(sizes);
BENCHMARK_CAPTURE(place, throughput_anywhere, Objective::kThroughput, Reach::kAnywhere)
    ->Apply(sizes);
BENCHMARK_CAPTURE(schedule, static_near, Shapes::kStatic, Reach::kNear)->Apply(sizes);
BENCHMARK_CAPTURE(schedule, static_anywhere, Shapes::kStatic, Reach::kAnywhere)->Apply(sizes);
BENCHMARK_CAPTURE(schedule, dynamic_near, Shapes::kDynamic, Reach::kNear)->Apply(sizes);
BENCHMARK_CAPTURE(schedule, dynamic_anywhere, Shapes::kDynamic, Reach::kAnywhere)->Apply(sizes);

}  // namespace
}  // namespace plait::compiler

BENCHMARK_MAIN();
