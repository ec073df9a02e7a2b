// Calls, branches, loops and reads, from text and from the importers' builder.
#include "compiler/import/compose/control.h"

#include <gtest/gtest.h>

#include "compiler/import/compose/views.h"
#include "compiler/ir/text.h"
#include "tests/base/rejects.h"
#include "tests/compiler/emit/loaded_program.h"

namespace plait::compiler {
namespace {

using compose::Index;
using compose::Values;
using Elements = std::vector<std::vector<double>>;
using Inputs = std::vector<ir::Tensor>;

ir::Program parsed(const std::string& text) { return ir::parse_program(text, "test.pir"); }

ir::Tensor scalar(double value) { return ir::tensor_of(ElementType::kI64, {}, {value}); }

Elements elements_of(const std::vector<ir::Tensor>& tensors) {
  Elements elements;
  for (const ir::Tensor& tensor : tensors) elements.push_back(values_of(tensor));
  return elements;
}

class Control : public OnEachKind {
 protected:
  // In the interpreter, as text read back, on one device, and spread over three.
  static void expect(const ir::Program& program,
                     const std::vector<std::pair<Inputs, Elements>>& calls) {
    const ir::Program again = parsed(ir::to_string(program));
    EXPECT_EQ(ir::to_string(again), ir::to_string(program));
    Options spread = options_for({kind(), "cpu,memory=private,shuffle=1", "cpu"});
    spread.placement = Placement::parse("random:3");
    LoadedProgram alone(compile(program, options_for({kind()})));
    LoadedProgram split(compile(again, spread));
    for (const auto& [inputs, expected] : calls) {
      EXPECT_EQ(elements_of(interpret(program, program.functions[0], inputs)), expected);
      EXPECT_EQ(elements_of(alone.call(inputs)), expected);
      EXPECT_EQ(elements_of(split.call(inputs)), expected);
    }
  }
};
PLAIT_TEST_ON_KINDS(Control, "cpu", "vulkan", "cuda");

TEST_P(Control, AComputedValueGivesAnExtent) {
  expect(parsed(R"(function main {
    %x = input f32[n]
    %count = compute i64[] () sum(i < n) i64(0.0 < %x[i])
    read m = %count[]
    %y = compute f32[m] (i) %x[i] + f32(m)
    return %y })"),
         {{{floats({1, -1, 5})}, {{3, 1}}}, {{floats({-1})}, {{}}}});
}

TEST_P(Control, AReadSaturates) {
  expect(parsed(R"(function main {
    symbol m in -2..3
    %x = input i64[]
    read m = %x[]
    %y = compute i64[] () m
    return %y })"),
         {{{scalar(-9)}, {{-2}}}, {{scalar(1)}, {{1}}}, {{scalar(1e12)}, {{3}}}});
}

// A loop on i, a and b, which start as 0, 1 and 2, with n from the input.
ir::Program scalar_loop(const std::string& body) {
  return parsed(R"(function main {
    %x = input i64[]
    read n = %x[]
    call trip(0, 1, 2, n) while 0 < n defines i, a, b
    %y = compute i64[3] (k) select(k == 0, i, select(k == 1, a, b))
    return %y }
    private function trip { )" +
                body + " }");
}

TEST(ScalarLoop, MatchesTheInterpreter) {
  for (const char* results : {
           "i64(i + 1 < n), i + 1, b, a",
           "i64(i + 1 < n), i + 1, a + b, a + b",
           "i64(i + 3 < 2 * n), i + 3, i, a ^ b",
           "i64(i + 1 < 7), i + 1, a, n * n",
           "i64(i < n), i + 2, 5, b + i",
           "i64(i + 4 < n), i + 1, a * 3, b",
           "i64(i + 1 < n - a), i + 1, a + 1, b",
           "i64(a < n), i + 1, a + b, a",
           "a, i + 1, i64(i < n), a",
       }) {
    const ir::Program program = scalar_loop(std::string("arguments i, a, b, n  return ") + results);
    LoadedProgram loaded(compile(program, options_for({"cpu"})));
    for (const double n : {0, 1, 2, 9}) {
      const Inputs inputs = {scalar(n)};
      EXPECT_EQ(elements_of(loaded.call(inputs)),
                elements_of(interpret(program, program.functions[0], inputs)))
          << results << " at " << n;
    }
  }
}

TEST(ScalarLoop, ChecksEveryTrip) {
  for (const auto& [head, message] : std::vector<std::pair<std::string, std::string>>{
           {"symbol i in 0..4  arguments i, a, b, n", "argument 0 is 5"},
           {"symbol a in 0..16  arguments i, a, b, n", "argument 1 is 32"},
           {"arguments i, a, b, n  require i < 5 else \"too far\"", "too far"},
       }) {
    LoadedProgram loaded(compile(scalar_loop(head + " return i64(i + 1 < n), i + 1, 2 * a, b"),
                                 options_for({"cpu"})));
    EXPECT_EQ(elements_of(loaded.call(Inputs{scalar(5)})), Elements({{5, 32, 2}}));
    EXPECT_REJECTS(loaded.call(Inputs{scalar(6)}), message);
  }
}

TEST_P(Control, RecursionEndsOnABranch) {
  expect(parsed(R"(
    function main {
      %x = input f32[n]
      %times = input i64[]
      read k = %times[]
      call double(k, %x)
      %y = result f32[n]
      return %y, %x }
    private function double {
      arguments k
      %x = input f32[n]
      call again(k, %x) if 0 < k else same
      %y = result f32[n]
      return %y }
    private function again {
      arguments k
      %x = input f32[n]
      %twice = compute f32[n] (i) %x[i] + %x[i]
      call double(k - 1, %twice)
      %y = result f32[n]
      return %y }
    private function same {
      arguments k
      %x = input f32[n]
      return %x })"),
         {{{floats({1, 3}), scalar(10)}, {{1024, 3072}, {1, 3}}},
          {{floats({7}), scalar(0)}, {{7}, {7}}}});
}

TEST_P(Control, ALoopStopsOnDataAndGrowsItsTensor) {
  compose::Builder builder("main");
  const compose::Tensor x = builder.input("x", {ElementType::kF32, {builder.new_symbol("n")}});
  const compose::Tensor limit = builder.input("limit", {ElementType::kF32, {1}});
  const Values last = compose::loop(builder, ir::boolean(true), {{0}, {x}}, [&](const Values& now) {
    const compose::Tensor& row = now.tensors[0];
    const compose::Tensor total = builder.reduce(
        {1}, ir::Combiner::kSum, row.shape(), [&](const Index&, const Index& i) { return row(i); });
    const compose::Tensor longer = compose::concatenate(std::vector{row, total}, 0);
    return compose::Trip{less(0, builder.read(less(total({0}), limit({0})))),
                         {{now.dimensions[0] + 1}, {longer}}};
  });
  builder.add_output("row", last.tensors[0]);
  builder.add_output("trips",
                     builder.compute({}, [&](const Index&) { return last.dimensions[0]; }));
  ir::Program program;
  builder.finish(program);
  expect(program, {{{floats({1, 2}), floats({10})}, {{1, 2, 3, 6, 12}, {3}}},
                   {{floats({}), floats({0})}, {{0}, {1}}}});
}

TEST_P(Control, BranchesNestInALoopAndUseWhatIsOutside) {
  compose::Builder builder("main");
  const compose::Tensor x = builder.input("x", {ElementType::kF32, {builder.new_symbol("n")}});
  const ir::Tensor numbers = floats({10, 100});
  const compose::Tensor weights = builder.constant({ElementType::kF32, {2}}, numbers.data);
  const compose::Tensor zero =
      builder.compute({}, [](const Index&) { return ir::number(ElementType::kF32, 0); });
  const auto body = [&](const ir::Expr& trip, const Values& now) {
    const auto add = [&](const ir::Expr& term) {
      return Values{{},
                    {builder.compute({}, [&](const Index&) { return now.tensors[0]({}) + term; })}};
    };
    return compose::branch(
        builder, equal(mod(trip, 2), 0), [&] { return add(x({trip}) * weights({0})); },
        [&] { return add(weights({1})); });
  };
  builder.add_output("y", compose::repeat(builder, x.extent(0), {{}, {zero}}, body).tensors[0]);
  ir::Program program;
  builder.finish(program);
  expect(program, {{{floats({1, 2, 3})}, {{140}}}, {{floats({})}, {{0}}}});
}

TEST_P(Control, AFailureInALateTripEndsTheCallAndTheNextWorks) {
  LoadedProgram program(compile(parsed(R"(
    function main {
      %x = input f32[n]
      call step(0, %x) while true defines last
      %y = result f32[n]
      return %y }
    private function step {
      arguments t
      %x = input f32[n]
      require t < n else "trip {} is past the end", t
      %y = compute f32[n] (i) %x[i] + 1.0
      return i64(t < 3), t + 1, %y })"),
                                options_for({kind()})));
  EXPECT_REJECTS(program.call({floats({1, 2})}), "trip 2 is past the end");
  EXPECT_EQ(elements_of(program.call({floats({1, 2, 3, 4})})), (Elements{{5, 6, 7, 8}}));
}

TEST(Calls, ThatDoNotFitAreRefusedWithTheirPlace) {
  const auto calling = [](const std::string& call) {
    return parsed("function main {\n%x = input f32[3]\n" + call +
                  "\nreturn %x }\nprivate function f { %x = input f32[2] return %x }");
  };
  EXPECT_REJECTS(calling("call g(%x)"), "test.pir:3:1: there is no function \"g\"");
  EXPECT_REJECTS(calling("call f(1, %x)"), "function \"f\" takes 0 dimensions, not 1");
  EXPECT_REJECTS(calling("call f(%x)"), "takes f32[2] as tensor 0, not f32[3]");
  EXPECT_REJECTS(calling("%y = result f32[2]"), "a result must come right after its call");
}

TEST(Calls, CheckDynamicExtentsAtRunTime) {
  LoadedProgram program(compile(parsed(R"(
    function main { %x = input f32[n] call f(%x) %y = result f32[2] return %y }
    private function f { %x = input f32[2] %y = compute f32[2] (i) -%x[i] return %y })")));
  EXPECT_REJECTS(program.call({floats({1})}), "function \"f\": axis 0 of input 0 is 1, not 2");
}

TEST(Calls, ShareTheirConstantsAndShowTheirSteps) {
  std::string text = R"(function main {
    %ids = input i64[4]
    read m = %ids[0]
    call f(%ids) if m < 1 else g
    %y = result f32[4]
    return %y })";
  for (const char* name : {"f", "g"}) {
    text += fmt::format(R"(private function {} {{
      %ids = input i64[4]
      %table = precomputed f32[100000] (i) f32(i)
      %y = compute f32[4] (i) %table[min(max(%ids[i], 0), 99999)]
      return %y }})",
                        name);
  }
  const vm::ModuleImage image = compile(parsed(text));
  EXPECT_THAT(vm::serialize_module(image).size(), testing::Lt(500'000));
  const schema::ProgramT& program = *image.contents.program;
  EXPECT_EQ(program.signatures.at(0)->inputs[0]->index_limit, 100000);
  EXPECT_EQ(program.signatures[0]->steps.at(0)->kind, "host wait");
  EXPECT_EQ(program.parts.at(1)->first_step, program.parts[0]->steps.size());
  EXPECT_EQ(
      elements_of(LoadedProgram(image).call({ir::tensor_of(ElementType::kI64, {4}, {7, 0, 3, 9})})),
      (Elements{{7, 0, 3, 9}}));
}

TEST(Calls, ThatNeverEndAreAnError) {
  LoadedProgram program(compile(
      parsed("function main { %x = input f32[n] call main(%x) %y = result f32[n] return %y }")));
  EXPECT_REJECTS(program.call({floats({1})}), "the stack overflows");
}

}  // namespace
}  // namespace plait::compiler
