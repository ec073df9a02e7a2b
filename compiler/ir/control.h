// What calls and reads mean for a function: whom it calls, and where its symbols come from.
#pragma once

#include <memory_resource>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/ir/verifier.h"

namespace plait::ir {

// A program's functions by name. Valid until one is added or removed.
class Callees {
 public:
  explicit Callees(const Program& program);

  // The first of that name. Throws if there is none.
  const Function& at(const std::string& name) const;

 private:
  // The verifier makes this table after every pass. From the heap, its nodes would lie in holes all
  // over the program, and each step of a search would miss the cache.
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string_view, const Function*> functions_{&arena_};
};

// The names of the one or two functions that a kCall may call. Empty for other ops.
std::vector<std::string> callees_of(const Op& op);

// The kResult ops of a call.
std::ranges::iota_view<ValueId, ValueId> results_of(const Function& function, ValueId call);

// The first call in `function` that does not fit its callee in number, element types and ranks, or
// in extents that are constant on both sides. The others are checked at run time.
std::optional<Violation> find_bad_call(const Function& function, const Callees& callees);

// The distinct symbols that occur anywhere in it, those that it defines included.
std::vector<Expr> symbols_in(const Op& op);

// The op that defines each symbol of a function.
class Definitions {
 public:
  // Stands for the arguments and the inputs.
  static constexpr ValueId kAtEntry = -1;

  explicit Definitions(const Function& function);

  ValueId of(const Symbol& symbol) const { return ops_.at(symbol.name); }
  // The last op that `op` needs for a symbol.
  ValueId latest(const Op& op) const;

 private:
  std::unordered_map<std::string, ValueId> ops_;
};

}  // namespace plait::ir
