#include "compiler/codegen/cpu/lower_cases.h"

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/cpu/shared_parts.h"

namespace plait::compiler {

using ir::Expr;

void store_cases(KernelBuilder& builder, const Nest& nest, const Expr& vector_axis, int lanes) {
  const ir::Shape extents = extents_of(nest.cases);
  SharedParts parts(builder, vector_axis, lanes);
  std::vector<Assign> stores;
  for (int64_t number = 0; number < ir::element_count(extents).as_integer(); ++number) {
    const std::vector<Expr> position = ir::unflatten_index(extents, number);
    std::vector<Expr> values(ir::kMaxVariables);
    for (size_t n = 0; n < position.size(); ++n) values[nest.cases[n].id()] = position[n];
    stores.push_back({substitute(nest.target, values), substitute(nest.body, values)});
    parts.count(stores.back().value);
  }
  for (const auto& [target, value] : stores) builder.assign(target, parts.prepare(value));
}

}  // namespace plait::compiler
