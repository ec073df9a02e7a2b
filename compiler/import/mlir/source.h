// An MLIR file, parsed and verified, and how errors point into it.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "compiler/import/mlir/module.h"
#include "compiler/ir/program.h"

namespace plait::compiler::mlir {

// An error that already says where it is.
class PlacedError : public Error {
 public:
  explicit PlacedError(const Error& error) : Error(error) {}
};

class Source {
 public:
  // Loads the parser's plug-in, which then stays. `devices` are the logical devices' names.
  Source(std::string path, std::vector<std::string> devices);

  const std::vector<Operation>& operations() const { return module_.operations; }
  const Type& type_of(ValueId value) const { return module_.types[value]; }
  // Throws unless the attribute is a blob that fits the static `type`.
  const ir::Data& data_of(const Attribute& elements, const ir::TensorType& type) const;
  // The function or the global that an attribute of `user` names.
  const Operation& symbol(const Operation& user, std::string_view attribute) const;
  int device_count() const { return static_cast<int>(devices_.size()); }
  // What `plait.device` says, if it is among `attributes`.
  std::optional<int> pin(const Attributes& attributes) const;

  // "model.mlir:3:5: arith.addf". It has no folder, so modules are the same wherever they are made.
  std::string short_place(const Operation& op) const;

  // Gives what `work` does, and puts the place of `op` in front of its errors.
  auto at(const Operation& op, const auto& work) const {
    try {
      return work();
    } catch (const PlacedError&) {
      throw;
    } catch (const Error& error) {
      throw PlacedError(error.at(op.name).at(place(op.location)));
    }
  }

 private:
  std::string place(const std::string& location) const;

  std::string path_;
  std::vector<std::string> devices_;
  Module module_;
  std::vector<ir::Data> blobs_;
  std::map<std::string, const Operation*> symbols_;
};

// Throws for an op that the importer lacks, with advice if its dialect is a well-known one.
[[noreturn]] void refuse_operation(std::string_view name);

// `index` is i64, and signless integers are signed. Throws for what Plait has no type for.
ElementType element_of(const Type& type);

// The verifier has seen to it that an op has the attributes that its definition demands.
const Attribute& attribute_of(const Operation& op, std::string_view name);
// Empty if the attribute is absent.
std::vector<int64_t> integers_of(const Operation& op, std::string_view name);

}  // namespace plait::compiler::mlir
