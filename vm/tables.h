// Reads the FlatBuffer of a module file, which may hold anything.
#pragma once

#include <cstddef>
#include <span>

#include "vm/schema/module_generated.h"

namespace plait::vm {

// Returns false if the tables are malformed. What they say is for vm/verifier.h to check.
bool unpack_tables(std::span<const std::byte> flatbuffer, schema::ModuleT& contents);

}  // namespace plait::vm
