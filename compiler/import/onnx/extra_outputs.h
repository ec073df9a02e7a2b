// Makes values of the graph outputs, beyond those that it declares.
#pragma once

#include "compiler/import/onnx/scope.h"
#include "compiler/import/onnx_import.h"

namespace plait::compiler::onnx {

// `scope` has added the model's graph. Adds the outputs that `options.keep` chooses.
void add_extra_outputs(Scope& scope, const ImportOptions& options);

}  // namespace plait::compiler::onnx
