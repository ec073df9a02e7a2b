// Schedules as data. Each scheduling decision is a named choice among legal values, and the cost
// model's answer is only its default:
//
//   schedule.unroll = choices.among("unroll", schedule.unroll, {1, 2, 4});
//
// Every legal value gives the right result at every shape, whatever was chosen before it. Tuning
// files store the names, so a name keeps its meaning for good.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

struct Choice {
  // Where a site asks for a name again, as each op of a dispatch does, that is "NAME.2" and so on.
  std::string name;
  int64_t usual = 0;
  // In ascending order. If it `is_range`, all that lie between these two are legal as well.
  std::vector<int64_t> legal;
  bool is_range = false;

  bool allows(int64_t value) const;
  // As in "1, 2, 4" or "1..96".
  std::string legal_values() const;
};

// Some ops that one step of the compiler has to decide about.
struct Site {
  static constexpr std::string_view kKernel = "kernel";

  std::string_view step;  // kKernel for a dispatch, or the name of the pass that may rewrite an op.
  std::string_view target;
  const ir::Function& function;
  std::span<const ir::ValueId> ops;
  // That of the dispatch. For a pass, the start of the label of each dispatch that the op becomes.
  std::string_view label;

  // 16 hexadecimal digits for the step and for what the ops compute, with their extents and
  // layouts. Names and the elements of constants have no part in it.
  std::string key() const;
};

// Answers the choices of one site. An illegal answer stands for the usual value.
using Policy = std::function<int64_t(const Choice&)>;
// Either may be empty, which leaves everything as usual.
using Chooser = std::function<Policy(const Site&)>;

class Choices {
 public:
  Choices() = default;
  Choices(const Chooser& chooser, const Site& site) : policy_(chooser ? chooser(site) : Policy()) {}

  // `usual` is always legal.
  int among(std::string_view name, int usual, std::vector<int64_t> legal);
  int64_t within(std::string_view name, int64_t usual, int64_t least, int64_t most);
  bool whether(std::string_view name, bool usual) {
    return among(name, usual ? 1 : 0, {0, 1}) != 0;
  }

  // A line for each choice so far that had several legal values.
  std::vector<std::string> describe() const;

 private:
  int64_t decide(Choice choice);

  Policy policy_;
  std::map<std::string, int> times_asked_;
  std::vector<std::pair<Choice, int64_t>> made_;
};

// For a pass: the choices about one op.
using OpChoices = std::function<Choices(ir::ValueId)>;

}  // namespace plait::compiler
