// What every GPU kernel is written with: its place in the launch, and the dispatch's memory.
#pragma once

#include <map>
#include <string>

#include "compiler/codegen/choices.h"
#include "compiler/codegen/kernel_builder.h"
#include "compiler/codegen/lowered.h"
#include "compiler/codegen/nest.h"

namespace plait::compiler {

// Variables that no nest uses.
enum GpuVariable : uint8_t {
  kPieceVariable = kNestVariables,
  kRowVariable,
  kQuadVariable,
  kThreadVariable,
  kWorkgroupVariable,
};

// The memory that the kernels of one dispatch share, and their choices. Values that do not leave
// the dispatch lie in scratch, if they need memory at all.
class DispatchMemory {
 public:
  DispatchMemory(const ir::Function& function, const ir::Dispatch& dispatch, Choices& choices)
      : function_(function), dispatch_(dispatch), choices_(choices) {}

  const ir::Function& function() const { return function_; }
  Choices& choices() const { return choices_; }
  bool is_argument(ir::ValueId value) const;
  // Both give an offset in scratch.
  ir::Expr reserve(const ir::Expr& bytes);
  ir::Expr offset_of(ir::ValueId value);
  const ir::Expr& scratch_bytes() const { return scratch_bytes_; }

 private:
  const ir::Function& function_;
  const ir::Dispatch& dispatch_;
  Choices& choices_;
  std::map<ir::ValueId, ir::Expr> offsets_;
  ir::Expr scratch_bytes_ = 0;
};

class GpuKernelBuilder : public KernelBuilder {
 public:
  explicit GpuKernelBuilder(DispatchMemory& memory)
      : KernelBuilder(Kind::kDispatch), memory_(memory) {}

  const Addressing& addressing() const { return addressing_; }
  Choices& choices() const { return memory_.choices(); }
  int scratch_at(ElementType type, const ir::Expr& offset) {
    return buffer(type, scratch_address() + offset);
  }

  // Fixes the launch: a workgroup for each point of `grid`. Gives this one's point.
  std::vector<ir::Expr> launch(const ir::Shape& grid, int threads);
  // Or a thread for each of `count` items, which runs `body` on its item's number.
  void launch_for_each(const ir::Expr& count, const std::function<void(const ir::Expr&)>& body);
  const ir::Expr& thread() const { return thread_; }

  // Sets a variable, unless its extent has made it the constant 0.
  void bind(const ir::Expr& variable, const ir::Expr& value);

  // The kernel runs only at shapes for which `condition` holds.
  LoweredKernel finish(std::string schedule, const ir::Expr& condition = ir::boolean(true)) &&;

 private:
  ir::Expr element_for(const ir::Expr& load);

  DispatchMemory& memory_;
  const Addressing addressing_ = [this](const ir::Expr& load) { return element_for(load); };
  std::map<ir::ValueId, int> buffers_;
  std::vector<ir::ValueId> arguments_;
  ir::Expr workgroups_;
  ir::Expr thread_;
};

// Shared memory and shuffles carry at least 32 bits. These widen an element to that, and back.
ir::Expr to_word(const ir::Expr& value);
inline ir::Expr from_word(ElementType type, const ir::Expr& word) { return cast(type, word); }

}  // namespace plait::compiler
