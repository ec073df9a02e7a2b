// The C API of what needs no context: errors, the list of devices, modules and parameter files.
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "base/error.h"
#include "plait/plait.h"
#include "runtime/c_api/boundary.h"
#include "runtime/c_api/machine.h"
#include "runtime/parameters.h"
#include "runtime/program.h"

namespace plait::runtime {
namespace {

static_assert(PLAIT_INVALID_ARGUMENT == static_cast<int>(ErrorCode::kInvalidArgument) &&
              PLAIT_INTERNAL == static_cast<int>(ErrorCode::kInternal));

Ref<Program> load_program(const plait_module_options& options) {
  const auto program_of = [&](Ref<vm::Module> module) {
    if (options.verify_weights != 0) module->verify_weights();
    return make_ref<Program>(std::move(module));
  };
  const char* const name = options.name != nullptr ? options.name : options.path;
  if (options.data == nullptr) {
    if (options.path == nullptr) reject("options: has neither a path nor data");
    return program_of(vm::Module::load(options.path, name));
  }
  const Ref<Loan> loan = make_ref<Loan>();
  Ref<Program> program =
      program_of(vm::Module::borrow({static_cast<const std::byte*>(options.data), options.size},
                                    name != nullptr ? name : "module in memory", [loan] {}));
  loan->confirm(options.release, options.user_data);
  return program;
}

Ref<ParameterFile> load_parameters(const plait_parameters_options& options) {
  const char* scope = options.scope != nullptr ? options.scope : "";
  if (options.data == nullptr) {
    if (options.path == nullptr) reject("options: has neither a path nor data");
    return make_ref<ParameterFile>(scope, options.path);
  }
  const Ref<Loan> loan = make_ref<Loan>();
  Ref<ParameterFile> file = make_ref<ParameterFile>(
      scope, options.path != nullptr ? options.path : "parameters in memory",
      std::span(static_cast<const std::byte*>(options.data), options.size), loan);
  loan->confirm(options.release, options.user_data);
  return file;
}

}  // namespace
}  // namespace plait::runtime

using namespace plait;
using namespace plait::runtime;

const char* plait_version(void) { return PLAIT_VERSION; }

plait_error* plait_error_create(plait_code code, const char* message) {
  return guarded([&] { throw error_of(code, message); });
}

plait_code plait_error_code(const plait_error* error) {
  return error != nullptr ? static_cast<plait_code>(error->error.code()) : PLAIT_OK;
}

const char* plait_error_message(const plait_error* error) {
  return error != nullptr ? error->error.what() : "";
}

void plait_error_release(plait_error* error) {
  if (error != &kNoRoomForError) delete error;
}

plait_error* plait_machine_query(const plait_machine_info** machine) {
  return guarded([&] {
    const plait_machine_info*& result = required(machine, "machine");
    result = new Machine();
  });
}

void plait_machine_release(const plait_machine_info* machine) {
  delete static_cast<const Machine*>(machine);
}

plait_error* plait_module_load(const plait_module_options* options, plait_module** module) {
  return guarded([&] {
    plait_module*& result = required(module, "module");
    result = load_program(read_struct(options, "options")).leak();
  });
}

void plait_module_release(plait_module* module) { release<Program>(module); }

const plait_module_info* plait_module_describe(const plait_module* module) {
  return module != nullptr ? &static_cast<const Program*>(module)->info() : nullptr;
}

plait_error* plait_module_find_function(const plait_module* module, const char* name,
                                        const plait_function_info** function) {
  return guarded([&] {
    const auto& program = static_cast<const Program&>(required(module, "module"));
    required(function, "function") =
        &program.find(name != nullptr ? std::optional<std::string_view>(name) : std::nullopt);
  });
}

plait_error* plait_parameters_load(const plait_parameters_options* options,
                                   plait_parameters** parameters) {
  return guarded([&] {
    plait_parameters*& result = required(parameters, "parameters");
    result = load_parameters(read_struct(options, "options")).leak();
  });
}

void plait_parameters_release(plait_parameters* parameters) { release<ParameterFile>(parameters); }
