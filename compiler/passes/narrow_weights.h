// Gives contractions narrower weights. Each of these takes only large f32 constants, and leaves
// alone the ops for which `is_exempt` holds.
#pragma once

#include <functional>

#include "compiler/ir/program.h"

namespace plait::compiler {

using Exemption = std::function<bool(const ir::Op&)>;

// Makes contractions read the model's own f16 or scaled i8, and not the f32 that is precomputed
// from that, if it takes at most `most_bytes`. This rounds nothing.
void keep_weights_narrow(ir::Function& function, int64_t most_bytes, const Exemption& is_exempt);

// Stores the weights of contractions, and tables whose rows are gathered, as f16 or i8 with an f32
// scale for each column or row. Arithmetic stays f32. Weights that are known to hold a NaN or an
// infinity stay as they are.
void narrow_weights(ir::Function& function, ElementType type, const Exemption& is_exempt);

// Rounds both operands of contractions with weights to bf16. Their sums stay f32.
void multiply_in_bf16(ir::Function& function, const Exemption& is_exempt);

}  // namespace plait::compiler
