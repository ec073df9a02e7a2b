// Writes a kernel from top to bottom. Nested statements come from callbacks.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/kernel.h"

namespace plait::compiler {

// The part of an axis that a workgroup covers.
struct Range {
  ir::Expr begin;
  ir::Expr count;
  // Divides the count.
  int64_t multiple = 1;

  static Range whole(const ir::Expr& extent);
  ir::Expr end() const { return begin + count; }
};

// The whole extent of each variable.
std::vector<Range> whole_ranges(std::span<const ir::Expr> variables);

class KernelBuilder {
 public:
  using Body = std::function<void()>;
  enum class Kind : uint8_t { kDispatch, kRoutine };

  explicit KernelBuilder(Kind kind);

  ir::Expr parameter();
  const ir::Expr& workgroup() const { return kernel_.workgroup; }
  const ir::Expr& scratch_address() const { return kernel_.scratch; }
  // Makes it a GPU kernel, and gives the number of this thread.
  ir::Expr use_threads(int count);
  ir::Expr subgroup_size();

  ir::Expr local(ElementType type = ElementType::kI64, int lanes = 1) {
    return kernel_.add_local(type, lanes);
  }
  int lanes_of(const ir::Expr& local) const { return kernel_.locals[local.id()].lanes; }
  // An expression for the value that `value` has now.
  ir::Expr hold(const ir::Expr& value);

  // A local that starts as the combiner's identity.
  ir::Expr new_total(ir::Combiner combiner, ElementType type, int lanes = 1);
  void accumulate(ir::Combiner combiner, const ir::Expr& total, const ir::Expr& term);
  // A new local, with all the lanes of the local `vector` combined.
  ir::Expr combine_lanes(ir::Combiner combiner, const ir::Expr& vector);

  int buffer(ElementType type, const ir::Expr& address);
  int shared(ElementType type, int64_t count);
  // A new buffer in the workgroup's scratch memory. `count` is a dimension.
  int scratch(ElementType type, const ir::Expr& count);
  const ir::Expr& scratch_bytes() const { return scratch_bytes_; }
  ir::Expr element(int buffer, const ir::Expr& position) const;

  // `count` elements from an aligned one: at once if they make 16 bytes, or else one by one.
  std::vector<ir::Expr> load_vector(const ir::Expr& first, int count);
  void store_vector(const ir::Expr& first, std::span<const ir::Expr> values);

  void add(Statement statement);
  void assign(const ir::Expr& target, const ir::Expr& value) { add(Assign{target, value}); }
  void branch(const ir::Expr& condition, const Body& body);
  void lanes(const ir::Expr& variable, int width, const ir::Expr& active, const Body& body);
  void loop(const ir::Expr& counter, const Range& range, const ir::Expr& step, const Body& body);
  void unrolled_loop(const ir::Expr& counter, int end, int step, const Body& body);
  // One loop for each variable, with the first outermost: over its range, or its whole extent.
  void loops(std::span<const ir::Expr> variables, std::span<const Range> ranges, const Body& body);
  void loops(std::span<const ir::Expr> variables, const Body& body);
  // Covers `range` with vectors of `wide` lanes, and what is left with ones of `narrow` lanes.
  // `body` is told which it is writing.
  void vector_loop(const ir::Expr& variable, const Range& range, int wide, int narrow,
                   const std::function<void(int)>& body);

  // Every symbol that the kernel uses becomes a parameter, after the others.
  Kernel finish() &&;

 private:
  Block nested(const Body& body);
  void note_target(const ir::Expr& target);
  void note_symbols(const ir::Expr& expr) { add_symbols(symbols_, expr); }

  Kernel kernel_;
  std::vector<ir::Expr> symbols_;
  ir::Expr scratch_bytes_ = 0;
};

}  // namespace plait::compiler
