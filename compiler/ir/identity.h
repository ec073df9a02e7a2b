// Keys that are equal only for things that mean the same, for maps that find what is there already.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::ir {

std::string key_of(const Expr& expr);
// Among the ops of one function that are not inputs or control flow. Mapped data is told apart by
// its place, and is not read.
std::string key_of(const Op& op);
// For each value, a key that holds across functions if it is a constant. Empty for the others.
std::vector<std::string> constant_keys(const Function& function);

}  // namespace plait::ir
