// Python's side of DLPack: capsules, and the methods that make and describe them.
#pragma once

#include "python/native/arrays.h"

namespace plait::python {

// Shares the memory of a capsule from __dlpack__, of either version.
Tensor tensor_from_capsule(plait_context* context, nb::handle capsule);

void bind_dlpack(nb::class_<Tensor>& tensor);

}  // namespace plait::python
