// Turns dispatches into the kernels of one executable, for any kind of device.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/codegen/choices.h"
#include "compiler/codegen/cpu_target.h"
#include "compiler/ir/dispatch.h"

namespace plait::compiler {

struct Target {
  std::string kind;              // "cpu", "vulkan" or "cuda".
  std::optional<CpuTarget> cpu;  // For the first of those.

  // For people, and for folders.
  const std::string& name() const { return cpu ? cpu->name : kind; }
  bool operator==(const Target&) const = default;
};

// One launch of a kernel. Its expressions are all dimensions.
struct Launch {
  struct AddressOf {
    ir::ValueId value;  // One of the dispatch's reads or writes. No write overlaps another value.
  };

  int kernel = 0;
  ir::Expr workgroups;  // Zero at the shapes for which another launch does the work.
  ir::Expr scratch_bytes;
  // The words of the argument block.
  std::vector<std::variant<AddressOf, ir::Expr>> arguments;
};

// As in the module's Executable table.
struct Executable {
  std::string format;
  std::string architecture;
  std::vector<std::string> features;
  std::vector<std::byte> image;
  std::vector<std::string> kernels;
  std::vector<std::string> checks;
  std::vector<uint32_t> threads;
};

class ExecutableBuilder {
 public:
  ExecutableBuilder(Target target, Chooser chooser);
  ~ExecutableBuilder();

  // Schedules the dispatch, and lowers it to launches that run one after another. Kernels that do
  // the same are shared.
  std::vector<Launch> add(const ir::Function& function, const ir::Dispatch& dispatch);

  // Generates code. Unless `dump_folder` is empty, it exists, and receives each kernel's schedule,
  // loops and assembly. `progress` gets the number of kernels done, and of all kernels.
  Executable finish(const std::string& dump_folder, const std::function<void(int, int)>& progress);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::compiler
