#include "tools/calibrate/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "compiler/ir/text.h"
#include "compiler/pipeline/compile.h"

namespace plait::tools {
namespace {

constexpr int64_t kColumns = Probe::kRowBytes / sizeof(float);
constexpr int64_t kStreamedColumns = 32768;

// Each sums to 1 in a column, so values stay as they are.
ir::Data probe_weights(int64_t columns) {
  std::vector<float> weights(kColumns * columns);
  for (size_t index = 0; index < weights.size(); ++index) {
    weights[index] = (index / columns % 2 == 0 ? 0.5F : 1.5F) / kColumns;
  }
  const auto bytes = std::as_bytes(std::span(weights));
  return ir::Data({bytes.begin(), bytes.end()});
}

// Reads %v{0} and defines %v{1}, on device {2}. The input has {3} columns, and %w has {4}.
std::string_view statements_of(Probe::Work work) {
  switch (work) {
    case Probe::Work::kAdd: return "%v{1} = compute f32[m, {3}] (i, j) %v{0}[i, j] + 1.0 on {2}\n";
    case Probe::Work::kNorm:
      return "%m{1} = compute f32[m] (i) sum(k < {3}) %v{0}[i, k] then acc / {3}.0 on {2}\n"
             "%s{1} = compute f32[m] (i) sum(k < {3}) (%v{0}[i, k] - %m{1}[i]) * "
             "(%v{0}[i, k] - %m{1}[i]) then 1.0 / sqrt(acc / {3}.0 + 1e-5) on {2}\n"
             "%v{1} = compute f32[m, {3}] (i, j) "
             "(%v{0}[i, j] - %m{1}[i]) * %s{1}[i] * %w[0, j] + %w[1, j] on {2}\n";
    case Probe::Work::kStream:
      return "%v{1} = compute f32[1, {4}] (i, j) sum(k < {3}) %v{0}[0, k] * %w[k, j] on {2}\n";
    case Probe::Work::kProduct:
      return "%v{1} = compute f32[m, {3}] (i, j) sum(k < {3}) %v{0}[i, k] * %w[k, j] on {2}\n";
  }
  PLAIT_UNREACHABLE();
}

}  // namespace

// Pins count modulo the devices, and steps whose pins differ are not fused. The data decide which
// element is picked, or the pass "trim" would have the steps compute that one alone.
ir::Function function_of(const Probe& probe, int device_count, int64_t rows) {
  const bool is_stream = probe.work == Probe::Work::kStream;
  const int64_t width = is_stream ? kStreamedColumns : kColumns;
  std::string text = fmt::format(
      "function probe {{ symbol m in 1..{0} typical {1}\n"
      "%v0 = input f32[m, {2}]\n%w = input f32[{2}, {3}]\n",
      Probe::kMostRows, rows, kColumns, width);
  int step = 0;
  for (const int device : probe.devices) {
    text += fmt::format(fmt::runtime(statements_of(probe.work)), step, step + 1,
                        device + step * device_count, kColumns, width);
    ++step;
  }
  text += fmt::format(
      "%y = compute f32[] () let at = max(i64(%v{0}[0, 0]), 0) in\n"
      "  %v{0}[min(at, {1}), min(at, {2})] on {3}\nreturn %y }}",
      step, is_stream ? "0" : "m - 1", width - 1, probe.reader + step * device_count);
  ir::Function function = std::move(ir::parse_program(text, "probe").functions[0]);
  ir::Op& weights = function.ops[function.inputs()[1]];
  weights.kind = ir::OpKind::kConstant;
  weights.data = probe_weights(width);
  function.tidy();
  return function;
}

compiler::Demand demand_of(Probe::Work work, int64_t rows) {
  ir::Function function = function_of({work, {0}}, 1, rows);
  for (ir::Op& op : function.ops) {
    if (op.device == 0) op.dispatch = 0;
  }
  compiler::Sizes sizes = compiler::Sizes::typical();
  return {function, ir::dispatches_of(function)[0], sizes};
}

ProbeRunner::ProbeRunner(std::span<const DeviceSpec> devices, std::span<const Probe> probes)
    : input_(Probe::kMostRows * kColumns, 1) {
  ir::Program program;
  for (const Probe& probe : probes) {
    program.functions.push_back(function_of(probe, static_cast<int>(devices.size())));
    program.functions.back().name += std::to_string(program.functions.size());
  }
  image_ = vm::serialize_module(
      compiler::compile(program, {.devices = {devices.begin(), devices.end()}}));
  const plait_module_options options = {
      .struct_size = sizeof options, .data = image_.data(), .size = image_.size()};
  module_ = create<plait_module>(plait_module_load, &options);
  context_ = create<plait_context>(plait_context_create, module_.get(), nullptr);
  for (size_t index = 0; index < probes.size(); ++index) {
    check(plait_module_find_function(module_.get(), program.functions[index].name.c_str(),
                                     &functions_[probes[index]]));
  }
}

double ProbeRunner::seconds(const Probe& probe, int64_t rows) {
  constexpr double kEnoughSeconds = 0.03;
  constexpr size_t kFewestCalls = 4;
  constexpr size_t kMostCalls = 1000;

  const int64_t shape[] = {rows, kColumns};
  const plait_tensor_view view = {.struct_size = sizeof view,
                                  .element_type = PLAIT_F32,
                                  .rank = 2,
                                  .shape = shape,
                                  .data = input_.data(),
                                  .size = static_cast<size_t>(rows * Probe::kRowBytes)};
  const Handle<plait_tensor> owner =
      create<plait_tensor>(plait_tensor_wrap, &view, nullptr, nullptr);
  plait_tensor* const input = owner.get();

  std::vector<double> times;
  for (double total = 0;
       times.size() < kFewestCalls || (total < kEnoughSeconds && times.size() < kMostCalls);) {
    const auto start = std::chrono::steady_clock::now();
    plait_tensor* output = nullptr;
    const plait_call call = {.struct_size = sizeof call,
                             .function = functions_.at(probe),
                             .input_count = 1,
                             .inputs = &input,
                             .output_count = 1,
                             .outputs = &output};
    check(plait_invoke(context_.get(), &call));
    const Handle<plait_tensor> result(output);
    plait_tensor_view read = {.struct_size = sizeof read};
    check(plait_tensor_read(output, &read));
    times.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (times.size() > 1) total += times.back();
  }
  std::sort(times.begin() + 1, times.end());  // The first call is cold.
  return times[times.size() / 2];
}

}  // namespace plait::tools
