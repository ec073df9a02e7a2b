// Which values a program uses as indices, so that tools can make up inputs that are in range.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

class IndexLimits {
 public:
  explicit IndexLimits(const ir::Program& program);

  // The smallest extent that its elements index, even by way of elementwise ops and calls; or 0.
  int64_t of(const std::string& function, ir::ValueId value) const {
    return limits_.at(function)[value];
  }

 private:
  std::map<std::string, std::vector<int64_t>> limits_;
};

}  // namespace plait::compiler
