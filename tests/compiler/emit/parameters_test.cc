// Weights that stay outside the module, through the C API.
#include <gmock/gmock.h>

#include <deque>

#include "base/safetensors.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/text.h"
#include "tests/base/rejects.h"
#include "tests/compiler/emit/loaded_program.h"
#include "tests/compiler/schedule/programs.h"

namespace plait::compiler {
namespace {

using testing::ElementsAre;

// The weight is scaled and packed at load, and the bias is read as it is.
constexpr const char* kScaledProduct = R"(
  %x = input f32[8, 32]
  %w = parameter f32[32, 200] "fc.weight"
  %scale = parameter f32[200] in "norm"
  %bias = parameter f32[200] in "norm"
  %offset = constant f32[2] [1, 2]
  %scaled = compute f32[32, 200] (k, j) %w[k, j] * (%scale[j] + %offset[j % 2])
  %a = compute f32[8, 200] (i, j) sum(k < 32) %x[i, k] * %scaled[k, j] then acc + %bias[j] on 0
  %b = compute f32[8, 200] (i, j) sum(k < 32) %a[i, k] * %scaled[k, j] then acc + %a[i, j] on 1
  return %b)";

// Small integers, so that sums are exact.
ir::Tensor pattern(const std::vector<int64_t>& shape, int seed) {
  std::vector<double> values(shape.size() == 1 ? shape[0] : shape[0] * shape[1]);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<double>((i * i + seed) % 7) - 3;
  return ir::tensor_of(ElementType::kF32, shape, values);
}

ir::Parameters weights_from(int seed) {
  return {{{"", "fc.weight"}, pattern({32, 200}, seed)},
          {{"norm", "scale"}, pattern({200}, seed + 1)},
          {{"norm", "bias"}, pattern({200}, seed + 2)}};
}

class Parameters : public testing::Test {
 protected:
  // A file of the weights in `scope`, which starts `skew` bytes past an aligned address.
  plait_parameters* file_of(const ir::Parameters& weights, const char* scope, size_t skew = 0) {
    std::vector<std::pair<std::string, StoredTensor>> tensors;
    std::string elements;
    for (const auto& [name, tensor] : weights) {
      if (name.scope != scope) continue;
      const std::span bytes = tensor.data.bytes();
      tensors.emplace_back(name.name, StoredTensor{tensor.element, "", tensor.shape, bytes});
      elements.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
    const std::string& text =
        texts_.emplace_back(std::string(skew, ' ') + safetensors_header(tensors) + elements);
    const plait_parameters_options options = {sizeof options, scope, "w", &text[skew],
                                              text.size() - skew};
    return handles_.emplace_back(tools::create<plait_parameters>(plait_parameters_load, &options))
        .get();
  }

  ParameterFiles files_of(const ir::Parameters& weights, size_t skew = 0) {
    return {file_of(weights, "", skew), file_of(weights, "norm", skew)};
  }

  static void expect_results_of(const ir::Parameters& weights, LoadedProgram& loaded) {
    const std::vector<ir::Tensor> inputs = {pattern({8, 32}, 5)};
    const ir::Tensor expected =
        interpret(program_of(kScaledProduct).functions[0], inputs, weights)[0];
    EXPECT_TRUE(std::ranges::equal(loaded.call(inputs)[0].data.bytes(), expected.data.bytes()));
  }

  static const vm::ModuleImage& image() {
    static const vm::ModuleImage kImage =
        compile(program_of(kScaledProduct), options_for({"cpu", "cpu"}));
    return kImage;
  }

 private:
  std::deque<std::string> texts_;
  std::vector<tools::Handle<plait_parameters>> handles_;
};

TEST_F(Parameters, KeepTheirNamesInText) {
  const std::string text = ir::to_string(program_of(kScaledProduct));
  EXPECT_THAT(text, testing::HasSubstr("%w = parameter f32[32, 200] \"fc.weight\"\n"));
  EXPECT_THAT(text, testing::HasSubstr("%scale = parameter f32[200] in \"norm\"\n"));
}

TEST_F(Parameters, AreListedByTheModule) {
  const LoadedProgram loaded(image(), {}, files_of(weights_from(0)));
  std::vector<std::string> listed;
  for (const auto* it : std::span(loaded.info().parameters, loaded.info().parameter_count)) {
    EXPECT_EQ(it->element_type, PLAIT_F32);
    listed.push_back(fmt::format("{}:{} {} {}", it->scope, it->name, it->rank, it->shape[0]));
  }
  EXPECT_THAT(listed, testing::UnorderedElementsAre(":fc.weight 2 32", "norm:scale 1 200",
                                                    "norm:bias 1 200"));
}

TEST_F(Parameters, EachContextHasTheResultsOfItsOwnFiles) {
  LoadedProgram first(image(), {}, files_of(weights_from(0)));
  LoadedProgram second(first, {"cpu", "cpu,memory=private"}, files_of(weights_from(1)));
  expect_results_of(weights_from(0), first);
  expect_results_of(weights_from(1), second);
}

TEST_F(Parameters, MayHaveAnyAlignment) {
  LoadedProgram loaded(image(), {}, files_of(weights_from(0), 1));
  expect_results_of(weights_from(0), loaded);
}

// The budget has room for a call, but not for the packed weight.
TEST_F(Parameters, WhatIsDerivedIsSharedWhileAContextHasIt) {
  const Specs tight = {"cpu,budget=24KiB", "cpu,budget=24KiB"};
  const ParameterFiles files = files_of(weights_from(0));
  std::optional<LoadedProgram> first(std::in_place, image(), Specs{"cpu", tight[1]}, files);
  std::optional<LoadedProgram> second(std::in_place, *first, tight,
                                      ParameterFiles{files[1], files[0]});
  const LoadedProgram other(*first, {}, files_of(weights_from(1)));
  first.reset();
  expect_results_of(weights_from(0), *second);
  second.reset();
  EXPECT_REJECTS(LoadedProgram(other, tight, files), "of its budget");
}

TEST_F(Parameters, OneErrorListsAllThatIsWrong) {
  ir::Parameters weights = weights_from(0);
  weights.erase({"norm", "bias"});
  weights[{"", "fc.weight"}] = pattern({200, 32}, 0);
  const ParameterFiles files = files_of(weights);
  EXPECT_REJECTS(
      LoadedProgram(image(), {}, files),
      R"("fc.weight" must be 32x200xf32, but is 200x32xf32 in w; "bias" (200xf32) is not in w)");
  EXPECT_REJECTS(LoadedProgram(image(), {}, {files[0]}),
                 R"(no file is given with the scope "norm")");
  EXPECT_REJECTS(LoadedProgram(image(), {}, {files[1], files[1]}), R"("scale" is in both w and w)");
  EXPECT_REJECTS(LoadedProgram(image(), {}, {nullptr}), "a parameter file is NULL");
}

TEST_F(Parameters, IndicesInThemAreChecked) {
  const vm::ModuleImage lookup = compile(program_of(R"(
    %at = parameter i64[2]
    %table = constant f32[3] [5, 6, 7]
    %y = compute f32[2] (i) if(0 <= %at[i] & %at[i] < 3, %table[%at[i]], fail(f32, "bad index"))
    return %y)"));
  const auto look_up = [&](double index) {
    const ir::Parameters weights = {
        {{"", "at"}, ir::tensor_of(ElementType::kI64, {2}, {0, index})}};
    return ir::values_of(LoadedProgram(lookup, {}, {file_of(weights, "")}).call({})[0]);
  };
  EXPECT_THAT(look_up(2), ElementsAre(5, 7));
  EXPECT_REJECTS(look_up(3), "bad index");
}

TEST_F(Parameters, OneNameHasOneType) {
  EXPECT_REJECTS(compile(program_of(R"(
    %a = parameter f32[2] "w"
    %b = parameter f32[3] "w"
    return %a, %b)")),
                 R"(the parameter "w" is both f32[2] and f32[3])");
}

}  // namespace
}  // namespace plait::compiler
