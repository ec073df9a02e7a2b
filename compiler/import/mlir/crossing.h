// How values pass into and out of branches, loops and functions: integer scalars as dimensions, and
// the rest as tensors.
#pragma once

#include "compiler/import/mlir/translator.h"

namespace plait::compiler::mlir {

bool crosses_as_dimension(const Type& type);

compose::Values pack(Translator& t, const Results& values);
// The reverse, for values that have the types of `ids`.
Results unpack(const Translator& t, const compose::Values& values, ValueIds ids);

// A scalar, if `type` is one, or else the tensor.
Value value_of(const Type& type, const Tensor& tensor);

}  // namespace plait::compiler::mlir
