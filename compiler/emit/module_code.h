// A module while its bytecode is being written.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/hal_abi.h"
#include "compiler/emit/destinations.h"
#include "compiler/schedule/schedule.h"
#include "vm/builder.h"

namespace plait::compiler {

// What the functions of a module share.
struct ModuleCode {
  std::vector<vm::Register> call(vm::FunctionBuilder& code, HalImport callee,
                                 vm::Operands arguments) {
    const auto& [name, signature] = kHalImports[static_cast<int>(callee)];
    return code.call(builder.import(name, signature), std::move(arguments));
  }
  std::vector<vm::Register> call_at_load(HalImport callee, vm::Operands arguments) {
    return call(initializer, callee, std::move(arguments));
  }

  // Registers of the initializer. A device that has no work has neither.
  struct Device {
    vm::Int chosen;  // The index of the executable.
    vm::Reference executable;
  };

  vm::ModuleBuilder builder;
  vm::FunctionBuilder& initializer = builder.initializer("$initialize");
  std::vector<Device> devices;
  // By name. All are declared before any has code, so that they can call each other.
  std::map<std::string, vm::FunctionBuilder*> functions;
  std::map<std::string, const ir::Function*> sources;
  // Those that bytecode calls. The runtime checks the arguments of the others.
  std::set<std::string> called;
  // By name, the positions in Program.imports and in Program.state.
  std::map<std::string, int64_t> imports;
  std::map<std::string, int64_t> globals;
  Destinations destinations;
  // By the devices of their members.
  std::map<std::vector<int>, vm::Global> channels;
};

// Constants that the initializer has put on a device.
struct LoadedConstants {
  std::string name;
  int device = 0;
  vm::Reference buffer;  // A register of the initializer.
  std::vector<ConstantPool::Entry> entries;
};

}  // namespace plait::compiler
