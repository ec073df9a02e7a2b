// What --print_dispatches shows.
#pragma once

#include <string>

#include "runtime/trace/recording.h"

namespace plait::tools {

// Each dispatch in the order that they started, then each device's total.
std::string describe_dispatches(const Recording& recording);

}  // namespace plait::tools
