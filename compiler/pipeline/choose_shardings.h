#pragma once

#include "compiler/pipeline/compilation.h"

namespace plait::compiler {

// The part of `auto` that splits ops. Each mesh that mesh_search.h proposes is sent through the
// later passes on a copy of the program, and so is the program as it is. The one that is predicted
// to do best, within the budgets, gives its shardings to a few ops. A plan that lists its
// dispatches has made this choice already.
void choose_shardings(Compilation& c);

}  // namespace plait::compiler
