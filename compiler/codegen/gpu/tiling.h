// How a GPU does a contraction, as far as that decides its cost.
#pragma once

#include "compiler/codegen/contraction.h"

namespace plait::compiler {

// Whether it runs on tiles, and not as matrix-vector products.
bool is_tiled_on_gpu(const Contraction& contraction);

// What a tiled one comes to at typical dimensions.
struct TiledWork {
  bool has_large_tiles = false;
  ir::Shape terms;  // Their product counts the multiplications, those of padding too.
};
TiledWork tiled_work(const Contraction& contraction);

}  // namespace plait::compiler
