// A program that links this has malloc replaced, or under a sanitizer, hooked.
#pragma once

#include <cstdint>

namespace plait {

// How often any thread or library of the process has called malloc or operator new.
int64_t allocation_count();

}  // namespace plait
