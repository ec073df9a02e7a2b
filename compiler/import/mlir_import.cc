#include "compiler/import/mlir_import.h"

#include "compiler/import/mlir/functions.h"

namespace plait::compiler {

ir::Program import_mlir(const std::string& path, std::vector<std::string> devices) {
  ir::Program program = mlir::translate_module(mlir::Source(path, std::move(devices)));
  if (program.functions.empty()) reject("{}: has no public func.func", path);
  return program;
}

}  // namespace plait::compiler
