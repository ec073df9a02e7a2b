// A rate is a probe's work over its time, so the compiler must leave all of that work to be done.
#include "tools/calibrate/probes.h"

#include <gtest/gtest.h>

#include "compiler/pipeline/run_pass.h"

namespace plait::tools {
namespace {

struct CompiledWork {
  double products = 0;
  double other = 0;
  double bytes = 0;
  double elements_sent_to_reader = 0;
  size_t dispatches = 0;
};

CompiledWork work_left_of(const Probe& probe) {
  const DeviceSpec device = DeviceSpec::parse("cpu,memory=private");
  const compiler::Options options = {.devices = {device, device}};
  compiler::Compilation c(options);
  run_import(c, [&] {
    ir::Program program;
    program.functions.push_back(function_of(probe, c.device_count()));
    return program;
  });
  run_each(c, compiler::pipeline());

  const ir::Function& function = c.program.functions[0];
  compiler::Sizes sizes = compiler::Sizes::typical();
  CompiledWork work;
  for (const ir::Dispatch& dispatch : ir::dispatches_of(function)) {
    const compiler::Demand demand(function, dispatch, sizes);
    work.products += demand.products;
    work.other += demand.other;
    work.bytes += demand.bytes + demand.streamed;
    ++work.dispatches;
  }
  for (const compiler::Step& step : c.schedules[0].steps) {
    if (step.kind != compiler::Step::Kind::kTransfer || step.device != probe.reader) continue;
    work.elements_sent_to_reader += static_cast<double>(
        ir::typical_value(ir::element_count(function.ops[step.value].type.shape)));
  }
  return work;
}

TEST(Probes, KeepTheWorkThatTheyAreCreditedWith) {
  using enum Probe::Work;
  for (const Probe::Work kind : {kAdd, kNorm, kProduct, kStream}) {
    SCOPED_TRACE(static_cast<int>(kind));
    const int steps = kind == kStream ? 1 : 2;
    const compiler::Demand credited = demand_of(kind, Probe::kTypicalRows);
    const CompiledWork left = work_left_of({kind, std::vector(steps, 0)});
    const double bytes = steps * (credited.bytes + credited.streamed);
    EXPECT_EQ(left.dispatches, steps + 1);
    EXPECT_EQ(left.products, steps * credited.products);
    EXPECT_GE(left.other, steps * credited.other);
    EXPECT_GE(left.bytes, bytes);
  }
}

TEST(Probes, MoveAllTheRowsBetweenDevices) {
  const size_t elements = Probe::kTypicalRows * Probe::kRowBytes / sizeof(float);
  EXPECT_GE(work_left_of({Probe::Work::kAdd, {0}, 1}).elements_sent_to_reader, elements);
}

}  // namespace
}  // namespace plait::tools
