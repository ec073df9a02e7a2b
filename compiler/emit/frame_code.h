// What the bytecode of every tensor function has: arguments, symbols and requirements.
//
// A function takes a fence to wait for, its dimensions and its tensors. It returns a fence that
// covers that one and all its work, its dimensions and its tensors. So an exported one follows the
// convention of base/hal_abi.h.
#pragma once

#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compiler/emit/dimension_code.h"
#include "compiler/emit/module_code.h"

namespace plait::compiler {

// Enters the function in ModuleCode::functions and ::sources, and its callees in ::called.
void declare_function(ModuleCode& module, const ir::Function& function);

class FrameCode {
 public:
  FrameCode(ModuleCode& module, const ir::Function& function)
      : FrameCode(module, function, *module.functions.at(function.name)) {}
  // In line, within the code of another function.
  FrameCode(ModuleCode& module, const ir::Function& function, vm::FunctionBuilder& code)
      : module_(module), function_(function), code_(code), dimensions_(code_) {}

  vm::FunctionBuilder& code() { return code_; }
  DimensionCode& dimensions() { return dimensions_; }

  // Defines the symbols of the arguments and inputs. Gives each input's tensor.
  std::vector<std::pair<ir::ValueId, vm::Reference>> enter();

  // For messages.
  std::string argument_name(size_t position) const;

  // Defines a new symbol as a value that is known to lie in its bounds.
  void define(const ir::Expr& symbol, vm::Int value);
  // Defines `dimension` if it is a new symbol. Fails the call, with a message that starts with
  // `what`, unless the value fits.
  void bind(const ir::Expr& dimension, vm::Int value, std::string_view what);
  // The same for each extent of a tensor.
  void bind(const ir::Shape& shape, vm::Reference tensor, std::string_view what);

  void require(const ir::Op& requirement);

 private:
  bool is_new(const ir::Expr& dimension) const {
    return dimension.is(ir::ScalarOp::kSymbol) && !defined_.contains(dimension);
  }
  vm::Int extent_of(vm::Reference tensor, size_t axis) {
    return module_.call(code_, HalImport::kTensorDim, {tensor, axis})[0];
  }

  ModuleCode& module_;
  const ir::Function& function_;
  vm::FunctionBuilder& code_;
  DimensionCode dimensions_;
  std::unordered_set<ir::Expr, ir::ExprHash> defined_;
};

}  // namespace plait::compiler
