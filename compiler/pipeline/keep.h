// --keep: makes values of the source extra outputs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/import/source_value.h"
#include "compiler/ir/program.h"

namespace plait::compiler {

// The positions of the values to add, pattern by pattern and without repeats. A pattern matches
// names of values or, if that gives nothing, of nodes. Throws if it matches no value that can be an
// output.
std::vector<size_t> choose_kept(std::span<const SourceValue> values,
                                std::span<const std::string> patterns);

// For a program whose ops still have the names that they had in the source.
void keep_ops(ir::Program& program, std::span<const std::string> patterns);

}  // namespace plait::compiler
