#include "compiler/plan/pattern.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace plait::compiler {

bool matches(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == pattern.npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  // Each piece between two stars is best found as early as it can be.
  for (size_t used = star;;) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == pattern.npos) return name.substr(used).ends_with(pattern);
    const size_t found = name.find(pattern.substr(0, star), used);
    if (found == name.npos) return false;
    used = found + star;
  }
}

std::string hint_for_pattern(std::string_view pattern, std::span<const std::string> names) {
  const std::string wider = fmt::format("{}{}{}", pattern.starts_with('*') ? "" : "*", pattern,
                                        pattern.ends_with('*') ? "" : "*");
  if (std::ranges::any_of(names, [&](const std::string& name) { return matches(wider, name); })) {
    return fmt::format(" (a pattern must match a whole name, as {} does)", quote(wider));
  }
  return suggestion(pattern, names);
}

}  // namespace plait::compiler
