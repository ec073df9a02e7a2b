// A module seen as a tensor program: its functions' signatures and its logical devices.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/device_spec.h"
#include "base/ref.h"
#include "runtime/handles.h"
#include "runtime/info_list.h"
#include "runtime/parameters.h"
#include "vm/module.h"

namespace plait::runtime {

// An exported or an imported function that has a Signature.
class Function : public plait_function_info {
 public:
  // `index` is -1 for an import.
  Function(const schema::SignatureT& signature, int32_t index);

  const schema::SignatureT& signature() const { return signature_; }
  // Among the module's functions.
  int32_t index() const { return index_; }

 private:
  using Symbols = InfoList<plait_symbol_info>;

  class TensorInfo : public plait_tensor_info {
   public:
    TensorInfo(const schema::TensorInfoT& tensor, const Symbols& symbols);

   private:
    InfoList<plait_dimension_info> dimensions_;
  };

  const schema::SignatureT& signature_;
  int32_t index_;
  Symbols symbols_;
  InfoList<plait_tensor_info, TensorInfo> inputs_;
  InfoList<plait_tensor_info, TensorInfo> outputs_;
};

// Thread-safe.
class Program final : public Object, public plait_module {
 public:
  // Checks what the VM's verifier does not, so that each index in module->program() can be trusted.
  // Throws kDataLoss otherwise.
  explicit Program(Ref<vm::Module> module);

  const Ref<vm::Module>& module() const { return module_; }
  const plait_module_info& info() const { return info_; }
  // As the module declares them.
  std::span<const DeviceSpec> devices() const { return devices_; }

  // With no name, the only function, or else "main". Throws kNotFound.
  const Function& find(std::optional<std::string_view> name) const;
  // Null unless `function` is one of this program's.
  const Function* own(const plait_function_info* function) const;
  // Contexts that give the same files get the same set. Throws unless they fit.
  std::shared_ptr<ParameterSet> parameters_from(std::vector<Ref<ParameterFile>> files) {
    return parameter_sets_.of(*module_, std::move(files));
  }

 private:
  void read_functions();
  void read_devices();
  void read_parameters();
  void read_imports();
  void read_globals();

  Ref<vm::Module> module_;
  InfoList<plait_function_info, Function> functions_;
  std::unordered_map<std::string_view, const Function*> by_name_;
  std::unordered_set<const plait_function_info*> own_;
  InfoList<plait_function_info, Function> imports_;
  std::vector<DeviceSpec> devices_;
  std::vector<const char*> device_specs_;
  InfoList<plait_parameter_info> parameters_;
  InfoList<plait_global_info> globals_;
  ParameterSets parameter_sets_;
  plait_module_info info_ = {};
};

}  // namespace plait::runtime
