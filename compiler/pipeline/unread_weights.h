// Keeps the passes from looking at weights. They then decide alike whatever the weights are, and
// even if they are absent: so a plan that was made without them suits the real ones.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/program.h"

namespace plait::compiler {

enum class Unread : uint8_t {
  kNone,
  kLarge,     // The constants that are too large to fold.
  kExternal,  // Those, and all that lie in other files than the model.
};

// "large" or "external", as a plan's flags have it. Parsing throws on anything else.
std::string_view name_of(Unread unread);
Unread parse_unread(std::string_view text);

// Whether a program that has just been imported lacks some of its weights.
bool lacks_weights(const ir::Program& program);

class UnreadWeights {
 public:
  UnreadWeights() = default;
  // Turns those weights into parameters. `program` has just been imported from `model`.
  UnreadWeights(ir::Program& program, const std::string& model, Unread which);

  // Turns them back, but for the absent ones, in whatever the passes have made of the program.
  void restore(ir::Program& program) const;

 private:
  std::vector<ir::Data> weights_;  // A parameter's name is its position here.
};

}  // namespace plait::compiler
