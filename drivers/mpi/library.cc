#include "drivers/mpi/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "base/text.h"

namespace plait::drivers::mpi {
namespace {

std::string find_plugin() {
  const char* const named = secure_getenv("PLAIT_MPI_PLUGIN");
  if (named != nullptr && *named != '\0') return named;
  constexpr const char* kName = "libplait-mpi.so";
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&find_plugin), &self);
  const std::string path = self.dli_fname != nullptr ? self.dli_fname : "";
  const size_t slash = path.rfind('/');
  if (slash == path.npos) return kName;
  for (const char* folder : {"/", "/../lib/"}) {
    std::string candidate = path.substr(0, slash) + folder + kName;
    if (access(candidate.c_str(), F_OK) == 0) return candidate;
  }
  return kName;
}

}  // namespace

const plait_mpi_api& load_plugin() {
  const std::string path = find_plugin();
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorCode::kNotFound,
         "several ranks need the MPI plug-in, which is built if MPI is installed, and which "
         "PLAIT_MPI_PLUGIN may name: {}",
         printable(dlerror()));  // NOLINT(concurrency-mt-unsafe): each thread has its own.
  }
  const auto* api = static_cast<const plait_mpi_api*>(dlsym(library, PLAIT_MPI_SYMBOL));
  if (api == nullptr || api->struct_size < sizeof(plait_mpi_api)) {
    fail(ErrorCode::kUnsupported, "{}: is not an MPI plug-in for Plait {}", printable(path),
         PLAIT_VERSION);
  }
  return *api;
}

Error plugin_error(const plait_mpi_api& api, int code) {
  std::array<char, 256> text = {};
  api.describe_error(code, text.data(), text.size());
  return code < 0 ? Error(ErrorCode::kInvalidArgument, text.data())
                  : Error(ErrorCode::kDeviceFailure, fmt::format("MPI failed: {}", text.data()));
}

}  // namespace plait::drivers::mpi
