#include "compiler/codegen/gpu/workgroup.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/kernel_abi.h"
#include "compiler/codegen/contraction.h"

namespace plait::compiler {

using ir::Expr;

bool DispatchMemory::is_argument(ir::ValueId value) const {
  return std::ranges::count(dispatch_.reads, value) + std::ranges::count(dispatch_.writes, value) >
         0;
}

Expr DispatchMemory::reserve(const Expr& bytes) {
  return std::exchange(scratch_bytes_,
                       scratch_bytes_ + ceil_div(bytes, kBufferAlignment) * kBufferAlignment);
}

Expr DispatchMemory::offset_of(ir::ValueId value) {
  Expr& offset = offsets_[value];
  if (!offset) offset = reserve(function_.ops[value].type.bytes());
  return offset;
}

std::vector<Expr> GpuKernelBuilder::launch(const ir::Shape& grid, int threads) {
  workgroups_ = ir::element_count(grid);
  const Expr workgroup_index = ir::variable(kWorkgroupVariable, workgroups_);
  thread_ = ir::variable(kThreadVariable, threads);
  bind(workgroup_index, workgroup());
  bind(thread_, use_threads(threads));
  return ir::unflatten_index(grid, workgroup_index);
}

void GpuKernelBuilder::launch_for_each(const Expr& count,
                                       const std::function<void(const Expr&)>& body) {
  const auto most =
      static_cast<uint64_t>(std::clamp<int64_t>(count.interval().max, 1, kMostGpuThreads));
  const int threads =
      choices().among("threads", static_cast<int>(std::bit_ceil(most)), {32, 64, kMostGpuThreads});
  const Expr first = launch({ceil_div(count, threads)}, threads)[0] * threads;
  const Expr item = first + thread();
  branch(less(item, count), [&] { body(item); });
}

void GpuKernelBuilder::bind(const Expr& variable, const Expr& value) {
  if (variable.is(ir::ScalarOp::kVariable)) assign(variable, value);
}

LoweredKernel GpuKernelBuilder::finish(std::string schedule, const Expr& condition) && {
  Kernel kernel = std::move(static_cast<KernelBuilder&>(*this)).finish();
  schedule += fmt::format("; {} threads", kernel.threads);
  return {std::move(kernel),
          arguments_,
          select(condition, workgroups_, 0),
          memory_.scratch_bytes(),
          {std::move(schedule)}};
}

Expr GpuKernelBuilder::element_for(const Expr& load) {
  const ir::ValueId value = load.id();
  if (!buffers_.contains(value)) {
    if (memory_.is_argument(value)) arguments_.push_back(value);
    buffers_[value] = memory_.is_argument(value)
                          ? buffer(load.type(), parameter())
                          : scratch_at(load.type(), memory_.offset_of(value));
  }
  return element(buffers_[value], position_of(memory_.function(), load));
}

Expr to_word(const Expr& value) {
  return size_of(value.type()) < 4 ? cast(ElementType::kI32, value) : value;
}

}  // namespace plait::compiler
