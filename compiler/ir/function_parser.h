// Reads one function of a `.pir` file.
#pragma once

#include <vector>

#include "compiler/ir/constant_parser.h"
#include "compiler/ir/lexer.h"
#include "compiler/ir/program.h"

namespace plait::ir {

// From its name to its closing brace. The result has passed find_violation(), but its calls and its
// uses of globals are not yet checked. `starts` gets the first token of each op.
Function read_function(Lexer& lexer, ConstantParser& constants, Linkage linkage,
                       std::vector<Token>& starts);

}  // namespace plait::ir
