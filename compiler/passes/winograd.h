// Winograd's minimal filtering, which saves up to three quarters of a convolution's products.
#pragma once

#include <vector>

#include "compiler/codegen/choices.h"
#include "compiler/ir/program.h"

namespace plait::compiler {

// Needs a placed function. On the `devices` for which that is true, finds the f32 contractions that
// slide constant weights of 3 taps along up to three axes, a step at a time. Where it is faster,
// each becomes a transform of the input's tiles, a batch of matrix products with transformed
// weights, and a transform back. The weights grow up to fourfold, and rounding errors some tenfold.
void use_winograd(ir::Function& function, const std::vector<bool>& devices,
                  const OpChoices& choices);

// Whether that would take the op, on such a device.
bool suits_winograd(const ir::Function& function, const ir::Op& op);

}  // namespace plait::compiler
