// A value as the source of a program names it.
#pragma once

#include <string>
#include <vector>

namespace plait::compiler {

struct SourceValue {
  std::string name;
  // Those that compute it.
  std::vector<std::string> nodes;
  bool is_output = false;
  // Unless empty, why it cannot become an output, such as "is not a tensor".
  std::string obstacle;
};

}  // namespace plait::compiler
