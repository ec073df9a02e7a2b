// What a function does besides returning its results: it may use globals, and call imports.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "compiler/ir/program.h"
#include "compiler/ir/verifier.h"

namespace plait::ir {

struct Effects {
  std::set<std::string> globals;
  bool changes_globals = false;
  std::set<std::string> imports;
  // Whether it may fail a requirement. That keeps a call, but gives it no place among the others.
  bool checks = false;

  bool any() const { return !globals.empty() || !imports.empty(); }
  bool operator==(const Effects&) const = default;
};

// The effects of each function of a program, with those of all that it calls.
class ProgramEffects {
 public:
  explicit ProgramEffects(const Program& program);

  const Effects& of(const std::string& function) const { return functions_.at(function); }
  // Of one op. An op with any is never dropped, and keeps its place among the others.
  Effects of(const Function& function, ValueId value) const;

 private:
  std::map<std::string, Effects> functions_;
};

// Its position in Program::globals. Throws if there is none.
size_t find_global(const Program& program, const std::string& name);

struct BadGlobal {
  size_t global = 0;  // A position in Program::globals.
  std::string rule;
};

// The first global that lacks a name of its own, a static shape, or data and pieces that fit.
std::optional<BadGlobal> find_bad_global(const Program& program);

// The first load, store or extension in `function` that does not fit its global.
std::optional<Violation> find_bad_access(const Function& function, const Program& program);

}  // namespace plait::ir
