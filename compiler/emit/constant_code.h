// The part of the initializer that puts weights on devices.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "compiler/emit/module_code.h"
#include "compiler/schedule/derivations.h"

namespace plait::compiler {

class ConstantCode {
 public:
  explicit ConstantCode(ModuleCode& module) : module_(module) {}

  // Loads all in the plan's pools that is not derived. The module keeps the function, and streams
  // its constants from there when it is written.
  std::vector<LoadedConstants> load(const std::shared_ptr<const ir::Function>& function,
                                    const MemoryPlan& plan);

  // Calls `code`, which is the derivation's function, unless its results can be had from another
  // device or context.
  std::vector<LoadedConstants> derive(const Derivation& derivation, const ir::Function& source,
                                      vm::Function code);

 private:
  // A segment that has been put on some devices.
  struct Stored {
    std::string name;
    std::map<int, vm::Reference> buffers;
  };

  // Stores and loads those of its constants that an earlier function has not.
  void load_stored(const std::shared_ptr<const ir::Function>& function, const ConstantPool& pool,
                   std::span<const std::string> keys, std::vector<LoadedConstants>& loaded);
  // Its index in the module's table, where it is entered if it is new.
  int64_t declare(const ir::Op& parameter);
  vm::Reference tensor_of(const ir::Op& parameter, int device);

  ModuleCode& module_;
  std::vector<Stored> stored_;
  // By what a constant holds, a position in `stored_` and an offset there.
  std::multimap<std::string, std::pair<size_t, int64_t>> places_;
  std::map<ir::ParameterName, std::pair<int64_t, ir::TensorType>> declared_;
  // By parameter and device, so that functions share them.
  std::map<std::pair<int64_t, int>, vm::Reference> loaded_;
  // By function and value.
  std::map<std::pair<size_t, ir::ValueId>, int64_t> sharing_keys_;
};

}  // namespace plait::compiler
