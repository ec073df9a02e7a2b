// What a user can ask of the compiler.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/device_spec.h"
#include "base/safetensors.h"
#include "compiler/codegen/choices.h"
#include "compiler/pipeline/unread_weights.h"
#include "compiler/plan/plan.h"
#include "compiler/schedule/place.h"

namespace plait::compiler {

// Narrows the range of a symbolic dimension. Equal bounds make it a constant.
struct DimensionRange {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
  // If absent, the value in the range that is nearest to the program's own.
  std::optional<int64_t> typical;

  // "NAME=N" or "NAME=LO..HI[:TYPICAL]". Throws on anything else.
  static DimensionRange parse(std::string_view text);
  std::string to_string() const;
};

// "latency" or "throughput". Throws on anything else.
Objective parse_objective(std::string_view text);
std::string_view name_of(Objective objective);

// "f32", "f16" or "int8", and "f32" or "bf16". Throw on anything else.
ElementType parse_weights(std::string_view text);
ElementType parse_arithmetic(std::string_view text);
// Whether one of those is given, and is not f32.
inline bool is_narrow(std::optional<ElementType> type) { return type && type != ElementType::kF32; }

struct Options {
  // The logical devices. None means one CPU.
  std::vector<DeviceSpec> devices;
  Placement placement;
  // If absent, what the plan says, or else latency.
  std::optional<Objective> objective;
  // Whether `auto` only places whole ops.
  bool no_sharding = false;
  // Whether each update gets a copy of its destination, even where that could be written in place.
  bool copy_before_write = false;
  // Keeps the weights of convolutions at their size. See passes/winograd.h.
  bool no_winograd = false;
  // How large weights are stored, and what products with them round their operands to. At most one
  // is not f32. If both are absent, they are what the plan says, or else f32. See
  // passes/narrow_weights.h.
  std::optional<ElementType> weights;
  std::optional<ElementType> arithmetic;
  // Optional. Overrides the schedules that the cost models choose.
  Chooser chooser;
  // Unless empty, a file from plait-calibrate, to use instead of the built-in profiles.
  std::string profile_file;
  // Optional. Lets the built-in profiles see what this machine's GPUs are.
  SoftwareTest is_software;
  // These apply as a file is imported, and not to a program that already has been.
  std::vector<DimensionRange> dimensions;
  std::vector<std::string> keep;  // Patterns of values that become extra outputs.
  // Patterns of the inputs that callers will donate, and that may thus be updated in place.
  std::vector<std::string> donated;
  // The pairs of an input and an output to keep as state. Each is "INPUT:OUTPUT", or is empty for
  // those that the usual names suggest.
  std::vector<std::string> state;
  // Where compile_file writes the weights, instead of into the module.
  std::optional<ScopedPath> exported_parameters;
  // See follow_plan.
  std::optional<Plan> plan;
  std::set<std::string> flags_from_plan;  // Such as "--dim".
  // Unless empty, where compile_file writes the plan that it followed, and a drawing of that.
  std::string plan_output;
  std::string drawing_output;
  // Whether a plan is all that is made, so that an ONNX model may lack its external data.
  bool plan_only = false;
  // The weights that the passes may not look at, because the plan was made without them.
  Unread unread = Unread::kNone;

  // Unless empty, a folder that gets the program after each pass, and each kernel's schedule and
  // assembly. It is created if need be.
  std::string dump_folder;
  // Told what the compiler is busy with, whenever that changes.
  std::function<void(std::string_view activity)> on_progress;
  // Told of what the user may not expect, such as each pair that became state. A line each.
  std::function<void(std::string_view note)> on_note;
  // Told which processors the module needs, in a line for each device that has CPU code.
  std::function<void(std::string_view lines)> on_cpu_needs;
  // Told how long each pass took.
  std::function<void(std::string_view pass, std::chrono::duration<double> time)> on_pass_done;
};

// Reads the plan at `path` into `options`. Throws if they have other devices or dimensions than it
// states. Its flags apply where they give none of the same kind.
void follow_plan(const std::string& path, Options& options);

// Does `work`, which applies `flag`. If the plan gave that flag, an error says so.
void applying_flag(const Options& options, const std::string& flag,
                   const std::function<void()>& work);

// What a plan records of the options, besides devices and dimensions.
std::vector<std::string> flags_of(const Options& options);

// The devices of `options`, each with a name of its own.
std::vector<DeviceSpec> logical_devices(const Options& options);

}  // namespace plait::compiler
