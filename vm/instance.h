// A module that is ready to run: its imports resolved, and with globals of its own.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "base/ref.h"
#include "vm/function_type.h"
#include "vm/module.h"
#include "vm/native.h"
#include "vm/value.h"

namespace plait::vm {

// Once it is initialized, any number of invocations may use it at once. Each load or store of a
// mutable global is then atomic, and nothing more orders them. It must outlive its invocations.
class Instance {
 public:
  // Throws unless `natives` has each of the module's imports, by name and type. Their names must
  // outlive the instance. If the module has an initializer, an Invocation must run that next.
  Instance(Ref<Module> module, std::span<const NativeFunction> natives);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  const Module& module() const { return *module_; }
  bool initialized() const { return initialized_; }

 private:
  friend class Invocation;

  // What it takes to enter and leave a function. A frame is the constants, last first, and then the
  // registers. So an operand of either sign is an offset from register 0, and is read with no test.
  struct Routine {
    const schema::FunctionT* function;
    FunctionType type;
    std::vector<int32_t> code;  // See chain_results.
    std::vector<Slot> constants;
    std::vector<int32_t> reference_registers;
    std::vector<int32_t> argument_positions;
    std::vector<int32_t> result_positions;
  };

  struct Variable {
    Slot slot = {};
    Kind kind;
    bool is_mutable;
  };

  Routine prepare(const schema::FunctionT& function) const;
  Slot value_of(const schema::Constant& constant) const;

  // A reference that is loaded belongs to the caller; one that is stored is borrowed.
  Slot load(int32_t global);
  void store(int32_t global, Slot value);

  Ref<Module> module_;
  std::vector<NativeFunction> imports_;
  std::vector<Ref<Object>> strings_;
  std::vector<Ref<Object>> segments_;
  std::vector<Routine> routines_;
  std::vector<Variable> globals_;
  std::mutex mutable_globals_;
  bool initialized_;
};

}  // namespace plait::vm
