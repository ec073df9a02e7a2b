// Checks compiled kernels against the interpreter, on noise.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "compiler/codegen/cpu_target.h"
#include "compiler/ir/text.h"
#include "tests/compiler/emit/loaded_program.h"

namespace plait::compiler {

using Extents = std::map<std::string, int64_t>;

inline std::vector<ir::Tensor> noise_for(const ir::Function& function, const Extents& extents) {
  std::mt19937 engine(1);
  std::vector<ir::Tensor> inputs;
  for (const ir::ValueId input : function.inputs()) {
    const ir::TensorType& type = function.ops[input].type;
    std::vector<int64_t> shape;
    size_t count = 1;
    for (const ir::Expr& extent : type.shape) {
      count *= shape.emplace_back(extent.as_integer() ? *extent.as_integer()
                                                      : extents.at(extent.symbol().name));
    }
    std::vector<double> values(count);
    for (double& value : values) value = static_cast<double>(engine() % 2001) / 1000 - 1;
    inputs.push_back(ir::tensor_of(type.element, shape, values));
  }
  return inputs;
}

class KernelTest : public OnEachKind {
 protected:
  // `statements` define %y. CPU code is made for this machine, and for the oldest of its kind.
  static void expect_right(const std::string& statements,
                           const std::vector<Extents>& calls = {{}}) {
    const ir::Program program =
        ir::parse_program("function main {" + statements + " return %y }", "kernel.pir");
    Specs devices = {kind()};
    if (GetParam() == "cpu" && CpuTarget::select({}).architecture == "x86_64")
      devices.push_back("cpu,arch=x86-64-v2");
    for (const char* device : devices) {
      LoadedProgram loaded(compile(program, options_for({device})));
      for (const Extents& extents : calls) {
        const std::vector<ir::Tensor> inputs = noise_for(program.functions[0], extents);
        const std::vector<ir::Tensor> results = loaded.call(inputs);
        EXPECT_EQ(
            first_difference(interpret(program.functions[0], inputs), results, std::array{1e-5}),
            "")
            << device << " " << testing::PrintToString(extents);
        EXPECT_EQ(first_difference(results, loaded.call(inputs), std::array{0.0}), "")
            << "on a second call";
      }
    }
  }
};

}  // namespace plait::compiler
