// The patterns by which plans, --keep and --donate name nodes and values.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace plait::compiler {

// Whether `pattern` is the whole of `name`. A * stands for any text, and all else for itself.
bool matches(std::string_view pattern, std::string_view name);
// What may have been meant by a pattern that matches none of `names`, to end a message. May be
// empty.
std::string hint_for_pattern(std::string_view pattern, std::span<const std::string> names);

}  // namespace plait::compiler
