#include "compiler/import/mlir/crossing.h"

namespace plait::compiler::mlir {

bool crosses_as_dimension(const Type& type) {
  return is_host_type(element_of(type)) && !type.is_tensor;
}

compose::Values pack(Translator& t, const Results& values) {
  compose::Values packed;
  for (const Value& value : values) {
    if (const Expr* e = std::get_if<Expr>(&value); e != nullptr && is_host_type(e->type())) {
      packed.dimensions.push_back(t.dimension(*e));
    } else {
      packed.tensors.push_back(t.as_tensor(value));
    }
  }
  return packed;
}

Results unpack(const Translator& t, const compose::Values& values, ValueIds ids) {
  Results results;
  auto dimension = values.dimensions.begin();
  auto tensor = values.tensors.begin();
  for (const ValueId id : ids) {
    const Type& type = t.source.type_of(id);
    results.push_back(crosses_as_dimension(type) ? cast(element_of(type), *dimension++)
                                                 : value_of(type, *tensor++));
  }
  return results;
}

Value value_of(const Type& type, const Tensor& tensor) {
  return type.is_tensor ? Value(tensor) : tensor({});
}

}  // namespace plait::compiler::mlir
