// Attention in one pass. A workgroup takes a block of queries through all their keys and values. It
// packs a block of those in its own cache, and takes each tile of queries through scores, terms and
// weighted sums. Fewer queries than a tile, as in decoding, read keys and values where they lie.
#pragma once

#include <string>

#include "compiler/codegen/attention.h"
#include "compiler/codegen/choices.h"
#include "compiler/codegen/cpu/tile_routine.h"
#include "compiler/codegen/kernel_builder.h"

namespace plait::compiler {

struct AttentionLaunch {
  ir::Expr workgroups;
  std::string schedule;
};

// Writes the whole body of the kernel.
AttentionLaunch lower_attention(KernelBuilder& builder, Routines& routines,
                                const Attention& attention, const Addressing& addressing,
                                const CpuTarget& target, Choices& choices);

}  // namespace plait::compiler
