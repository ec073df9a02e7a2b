// Plans, profiles, tuning files, and the values of the compiler's flags.
#include "compiler/ir/text.h"
#include "compiler/ir/verifier.h"
#include "compiler/pipeline/options.h"
#include "compiler/plan/obey.h"
#include "compiler/plan/shardings.h"
#include "compiler/schedule/profile_file.h"
#include "tests/fuzz/compiler/fuzzers.h"
#include "tools/tune/tuning_file.h"

namespace plait::fuzz {
namespace {

constexpr std::string_view kPlannedProgram = R"(function main {
  %x = input f32[n, 8]
  %w = parameter f32[8, 4]
  %y = compute f32[n, 4] (i, j) sum(k < 8) %x[i, k] * %w[k, j] from "layer/MatMul"
  %z = compute f32[n, 4] (i, j) exp(%y[i, j]) from "layer/Exp"
  return %z
})";

constexpr std::string_view kPinsSeed = R"({
  "version": 1,  // By hand.
  "devices": ["a=cpu,threads=1", "b=vulkan+cpu,budget=1GiB"],
  "dimensions": ["n=1..512:128"],
  "pins": {"*/Exp": "b"},
  "shardings": {
    "layer/MatMul": {"axis": -1, "by": 2, "shares": [3, 1], "on": ["a", "b"]},
    "w": {"grid": [{"axis": 0, "shares": [1, 1]}, {"shares": [1]}], "on": ["b", "a"]}
  },
  "flags": ["--placement=auto", "--weights=f16", "--state=x:z", "--donate=x", "--no-winograd"]
})";

constexpr std::string_view kDispatchesSeed = R"({"version": 1, "digest": "0123456789abcdef",
  "devices": ["a=cpu", "b=cuda"],
  "functions": [{"name": "main", "sizes": {}, "dispatches": [
    {"device": "a", "nodes": ["layer/MatMul"]},
    {"device": "b", "why": "faster", "predicted_us": 1.5, "nodes": ["layer/Exp"]}
  ]}]
})";

constexpr std::string_view kProfileSeed = R"({"format": "plait-profile", "version": 1, "devices": [
  {"spec": "cpu,memory=private", "product_rate": 2e11, "other_rate": 5e11, "stream_rate": 4e10,
   "bandwidth": 3e10, "launch": 1e-7, "submit": 1e-6, "host": {"latency": 0, "bandwidth": null},
   "links": [{"latency": 0, "bandwidth": null}, {"latency": 5e-7, "bandwidth": 1000}]},
  {"spec": "cuda:1", "product_rate": 9e12, "small_product_rate": 1e12, "other_rate": 5e12,
   "bandwidth": 5e11, "launch": 0.001, "submit": 1, "host": {"latency": 1e-5, "bandwidth": 1e10},
   "links": [{"latency": 1e-5, "bandwidth": 1e10}, {"latency": 0, "bandwidth": null}]}
]})";

constexpr std::string_view kTuningSeed =
    "plait-tuning 1\r\nx86-64-v4 43b58f272f84b483 tile=2 unroll = 4  # Faster.\n"
    "cuda 0123456789ABCDEF team=8\n";

bool check_plan(std::string_view input) {
  static const ir::Program kProgram = ir::parse_program(kPlannedProgram, "planned.pir");
  compiler::Options options;
  compiler::follow_plan(save("plan.json", input), options);
  const compiler::Plan& plan = *options.plan;
  plan.compute_digest();
  const std::vector<DeviceSpec> devices = compiler::logical_devices(options);

  ir::Program program = kProgram;
  if (plan.functions) {
    compiler::apply_dispatches(plan, devices, program);
    program = kProgram;
  }
  compiler::apply_pins(plan, devices, program);
  compiler::apply_shardings(plan, devices, program);
  compiler::require_pinned_work(plan, program);
  must_succeed("a program that follows a plan is valid", [&] { ir::verify(program); });
  return true;
}

bool check_profile(std::string_view input) {
  const compiler::Profile profile = compiler::parse_profile(input);
  must_succeed("a profile reads back", [&] {
    // A few digits may ask for a cluster, which is never written: every pair would have its link.
    if (profile.size() > 32) return;
    // The first trip turns -0 into 0.
    const std::string text = compiler::to_json(compiler::parse_profile(compiler::to_json(profile)));
    must_equal("a profile reads back the same", text,
               compiler::to_json(compiler::parse_profile(text)));
  });
  const std::vector devices = {DeviceSpec::parse("a=cpu,memory=private")};
  accepts([&] { compiler::profile_for(devices, profile); });
  return true;
}

template <typename Option>
void check_option(std::string_view input) {
  const std::string text = Option::parse(input).to_string();
  must_succeed("an option reads back", [&] {
    must_equal("an option reads back the same", text, Option::parse(text).to_string());
  });
}

void check_tuning_file(std::string_view input) {
  const tools::TuningFile file = tools::TuningFile::read(save("model.tuning", input));
  std::string text = "plait-tuning 1\n";
  for (const auto& [site, entry] : file.entries())
    text += fmt::format("{} {} {}\n", site.target, site.key, tools::to_string(entry.settings));
  must_succeed("tunings read back", [&] {
    const tools::TuningFile again = tools::TuningFile::read(save("model.tuning", text));
    must_hold("tunings read back the same",
              tools::TuningReader({file}).tuning() == tools::TuningReader({again}).tuning());
  });
}

bool check_options(std::string_view input) {
  return accepts([&] { check_option<compiler::DimensionRange>(input); }) ||
         accepts([&] { check_option<compiler::Placement>(input); }) ||
         accepts([&] { check_tuning_file(input); });
}

}  // namespace

Fuzzer plan_fuzzer() {
  return {"plan", {std::string(kPinsSeed), std::string(kDispatchesSeed)}, check_plan};
}

Fuzzer profile_fuzzer() { return {"profile", {std::string(kProfileSeed)}, check_profile}; }

Fuzzer options_fuzzer() {
  return {"options",
          {"batch=1..512:128", "n=4", "random:7", "pipeline", std::string(kTuningSeed)},
          check_options};
}

}  // namespace plait::fuzz
