// Keeps a tool's outputs from replacing its inputs, or each other.
#pragma once

#include <string>
#include <string_view>

namespace plait::tools {

// Throws if `output` and `other` lead to one file, which is then called `what`, as in "the module".
// Either may be empty, or not exist yet. Outputs may share a device, such as /dev/null.
void refuse_to_replace(const std::string& output, const std::string& other, std::string_view what);

}  // namespace plait::tools
