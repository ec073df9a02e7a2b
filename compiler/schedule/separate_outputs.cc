#include "compiler/schedule/separate_outputs.h"

#include "compiler/ir/update.h"

namespace plait::compiler {

void separate_outputs(ir::Function& function) {
  std::vector<bool> taken(function.ops.size());
  for (ir::Output& output : function.outputs) {
    const ir::Op& source = function.ops[output.value];
    if (is_writable(source) && !taken[output.value]) {
      taken[output.value] = true;
      continue;
    }
    output.value = function.add({
        .name = output.name,
        .type = source.type,
        .body = function.load(output.value, ir::variables_over(source.type.shape)),
        .device = source.device,
    });
  }
}

}  // namespace plait::compiler
