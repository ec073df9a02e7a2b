// Weights that come from safetensors files.
#include "tests/base/scratch_folder.h"
#include "tests/runtime/example.h"

namespace plait {
namespace {

class Parameters : public testing::Test {
 protected:
  ParameterFile file(const std::string& name, const std::string& contents,
                     const std::string& scope = "") const {
    return ParameterFile(folder.write(name, contents), scope);
  }
  static Bound bind(std::vector<plait_parameters*> files,
                    const vm::ModuleImage& image = client::parameter_module()) {
    return Bound(image, {.parameters = std::move(files)});
  }

  const ScratchFolder folder;
  const std::string good = safetensors_with("bias", {10, 20});
};

TEST_F(Parameters, ComeFromWhicheverFileHasThem) {
  const Bound bound = bind({file("a", safetensors_with("other", {1})), file("b", good),
                            file("c", safetensors_with("bias", {0}), "elsewhere")});
  EXPECT_EQ(numbers_of(bound.call("biased", {Tensor(Numbers{1, 2})})), (Numbers{11, 22}));
  const plait_parameter_info& described = *bound.module.info().parameters[0];
  EXPECT_STREQ(described.name, "bias");
  EXPECT_EQ(described.shape[0], 2);
}

TEST_F(Parameters, InMemoryAreUsedInPlaceUnlessMisaligned) {
  for (const size_t shift : {0, 1}) {
    const std::string bytes = std::string(shift, ' ') + good;
    int releases = 0;
    const plait_parameters_options options = {
        .struct_size = sizeof options,
        .data = bytes.data() + shift,
        .size = good.size(),
        .release = [](void* count) { ++*static_cast<int*>(count); },
        .user_data = &releases};
    {
      const Bound bound = bind({create<plait_parameters>(plait_parameters_load, &options)});
      for (const size_t place : {0, 1, 2}) {
        const Tensor bias = bound.call("bias", {Tensor(Numbers(place))});
        EXPECT_EQ(numbers_of(bias), (Numbers{10, 20}));
        EXPECT_EQ(bias.read().data == &bytes[bytes.size() - 16], shift == 0 && place != 2);
      }
      EXPECT_EQ(releases, 0);
    }
    EXPECT_EQ(releases, 1);
  }
}

TEST_F(Parameters, WhatIsDerivedIsSharedByContextsWithTheSameHandles) {
  const Module module = load_image(client::parameter_module());
  const ParameterFile weights = file("a", good), again = file("b", good);
  const Context first(module, {.parameters = {weights}}), second(module, {.parameters = {weights}});
  const Context apart(module, {.parameters = {again}});
  const auto address_in = [&](const Context& context) {
    return context.invoke(module.function("derived"), {})[0].read().data;
  };
  EXPECT_EQ(address_in(first), address_in(second));
  EXPECT_NE(address_in(first), address_in(apart));
}

TEST_F(Parameters, ThatAreMissingOrDoNotFitAreNamed) {
  const auto refused = [&](std::vector<plait_parameters*> files, const std::string& message) {
    EXPECT_FAILS(bind(files), PLAIT_INVALID_ARGUMENT, message);
  };
  const std::string a = folder.path("a"), b = folder.path("b");
  refused({}, R"(no parameter file is given, and one must have "bias")");
  refused({file("a", good, "lora")},
          R"(with no scope, for "bias" ()" + a + R"( has the scope "lora"))");
  refused({file("a", good, "one"), file("b", good, "two")}, R"(with no scope, for "bias")");
  refused({file("a", safetensors_with("b", {1}))}, R"("bias" (2xi64) is not in )" + a);
  refused({file("a", good), file("b", good)}, R"("bias" is in both )" + a + " and " + b);
  refused({file("a", safetensors_with("bias", {1}))}, "must be 2xi64, but is 1xi64 in " + a);
  refused({file("a", std::string(good).replace(good.find("I64"), 3, "C64"))},
          R"(is of type "C64")");
  refused({nullptr}, "a parameter file is NULL");
  EXPECT_FAILS(bind({file("a", good)}, client::example_module()), PLAIT_INVALID_ARGUMENT,
               "has no parameters, so " + a + " would be ignored");
}

TEST_F(Parameters, OnlyTheFirstFewProblemsAreListed) {
  vm::ModuleImage image = client::parameter_module();
  auto& parameters = image.contents.program->parameters;
  for (int index = 0; index < 11; ++index) {
    client::append(parameters) = *parameters[0];
    parameters.back()->name = std::to_string(index);
  }
  EXPECT_FAILS(bind({file("a", good)}, image), PLAIT_INVALID_ARGUMENT, "; and 3 more");
}

TEST_F(Parameters, ABadFileOrDeclarationIsRefused) {
  EXPECT_FAILS(ParameterFile(folder.path("absent")), PLAIT_NOT_FOUND, "absent: cannot open");
  EXPECT_FAILS(file("a", "<html>"), PLAIT_INVALID_ARGUMENT,
               "a: is an HTML page, not a safetensors");
  EXPECT_FAILS(file("a", good.substr(0, good.size() - 1)), PLAIT_DATA_LOSS, R"(a: tensor "bias")");
  const plait_parameters_options nothing = {sizeof nothing};
  EXPECT_FAILS(create<plait_parameters>(plait_parameters_load, &nothing), PLAIT_INVALID_ARGUMENT,
               "neither a path nor data");
  vm::ModuleImage image = client::parameter_module();
  image.contents.program->parameters[0]->element_type = 8;
  EXPECT_FAILS(load_image(image), PLAIT_DATA_LOSS, R"("bias" has an unknown element type)");
}

}  // namespace
}  // namespace plait
