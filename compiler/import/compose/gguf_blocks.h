// The block formats in which GGUF files hold quantised weights.
#pragma once

#include <string_view>

#include "compiler/import/compose/builder.h"

namespace plait::compiler::compose {

// The f32 elements that a vector of bytes stands for. `format` is in lower case, as in "q4_k".
// Those that need large codebooks are among the ones that throw kUnsupported.
Tensor decode_gguf_blocks(const Tensor& bytes, std::string_view format, const Shape& shape);

}  // namespace plait::compiler::compose
