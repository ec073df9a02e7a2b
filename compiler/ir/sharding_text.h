// A sharding as text: "[0: 1 1, 2: 3 1 by 64, copies: 2] on 0 1 2 3 4 5 6 7".
#pragma once

#include <string>

#include "compiler/ir/lexer.h"
#include "compiler/ir/sharding.h"

namespace plait::ir {

Sharding read_sharding(Lexer& lexer);
std::string to_string(const Sharding& sharding);

}  // namespace plait::ir
