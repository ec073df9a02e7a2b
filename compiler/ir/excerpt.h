// Makes a function of some ops of another. This is how branches and loop bodies become functions,
// and how tensor work is parted from control flow.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::ir {

// Dimensions and values of the function that an excerpt is taken from.
struct Interface {
  std::vector<Expr> dimensions;
  std::vector<ValueId> tensors;

  // Appends those of `other` that this lacks.
  void merge(const Interface& other);
};

// Whether it is made of constants alone, given the answers for the ops before it. An excerpt does
// better to repeat such a value than to capture it, as it can then be folded and packed.
bool is_made_of_constants(const Op& op, const std::vector<bool>& earlier);

struct Excerpt {
  // In order. None is an input.
  std::vector<ValueId> ops;
  Interface results;

  // What its ops and results use, but neither they nor `given` define.
  Interface captures(const Function& source, const Interface& given = {}) const;

  // A private function that takes `arguments`, which must cover the captures.
  Function extract(const Function& source, std::string name, const Interface& arguments) const;
};

}  // namespace plait::ir
