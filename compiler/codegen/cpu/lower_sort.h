// The loops of a sort: n log k steps for the first k of n keys.
#pragma once

#include <span>

#include "compiler/codegen/kernel_builder.h"
#include "compiler/codegen/sort_rows.h"

namespace plait::compiler {

// Sorts the rows that `ranges` cover, one for each of their axes.
void lower_sort(KernelBuilder& builder, const SortRows& rows, std::span<const Range> ranges);

}  // namespace plait::compiler
