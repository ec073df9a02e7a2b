// What the C API and the VM cost, with no work on a device.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <string_view>

#include "tests/base/scratch_folder.h"
#include "tests/runtime/client.h"
#include "tests/runtime/modules.h"

namespace plait::client {
namespace {

constexpr int64_t kTrips = 100'000;
constexpr int64_t kInstructionsPerTrip = 3;

vm::ModuleImage host_only_module() {
  return tensor_module(fmt::format(R"(
    export @empty(r.fence, r.x) -> rr {{
      return r.fence, r.x
    }}
    export @loop(r.fence, r.x) -> rr {{
      i.a = move 1
      i.trip = move 0
    ^top:
      i.a = mul i.a, 31
      i.a = xor i.a, i.trip
      i.trip = loop 1, {}, ^top
      return r.fence, r.x
    }})",
                                   kTrips));
}

enum class Manner : uint8_t { kBlocking, kFenced, kWithTimeout };

void time_calls(benchmark::State& state, const char* function, Manner manner) {
  const Session session(host_only_module());
  const Tensor input = tensor({1});
  const Semaphore timeline = semaphore();
  plait_tensor* const inputs[] = {input.get()};
  plait_tensor* output = nullptr;
  plait_call call = {sizeof call, find(session.module, function), 1, inputs, 1, &output};
  if (manner == Manner::kWithTimeout) call.timeout_ns = 60'000'000'000;
  plait_timepoint done = {timeline.get(), 0};
  while (state.KeepRunning()) {
    if (manner == Manner::kFenced) {
      ++done.value;
      check(plait_invoke_async(session.context.get(), &call, {}, {1, &done}));
      check(plait_fence_wait({1, &done}, PLAIT_FOREVER));
    } else {
      check(plait_invoke(session.context.get(), &call));
    }
    plait_tensor_release(output);
  }
}

void empty_call(benchmark::State& state, Manner manner) { time_calls(state, "empty", manner); }
BENCHMARK_CAPTURE(empty_call, blocking, Manner::kBlocking);
BENCHMARK_CAPTURE(empty_call, fenced, Manner::kFenced);
BENCHMARK_CAPTURE(empty_call, with_timeout, Manner::kWithTimeout);

void vm_instructions(benchmark::State& state) {
  time_calls(state, "loop", Manner::kBlocking);
  state.SetItemsProcessed(state.iterations() * kTrips * kInstructionsPerTrip);
}
BENCHMARK(vm_instructions);

// From the page cache. All but weights is checked at each load, so its size counts.
void module_load(benchmark::State& state) {
  const ScratchFolder folder;
  const std::string path = folder.path("module.plait");
  vm::write_module(tensor_module(fmt::format("segment #checked {}", state.range())), path);
  while (state.KeepRunning()) load(path);
}
BENCHMARK(module_load)->ArgName("bytes")->Arg(4 << 10)->Arg(16 << 20);

void context_create(benchmark::State& state) {
  const Module module = load(example_module());
  while (state.KeepRunning()) create_context(module);
}
BENCHMARK(context_create)->UseRealTime();

}  // namespace
}  // namespace plait::client
