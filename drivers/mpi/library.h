// Finds and opens the MPI plug-in.
#pragma once

#include "base/error.h"
#include "drivers/mpi/plugin/plugin.h"

namespace plait::drivers::mpi {

// The file that PLAIT_MPI_PLUGIN names, or else libplait-mpi.so: beside the runtime, in the lib/
// beside its folder, or where the system looks. It stays loaded. Throws kNotFound or kUnsupported.
const plait_mpi_api& load_plugin();

Error plugin_error(const plait_mpi_api& api, int code);

}  // namespace plait::drivers::mpi
