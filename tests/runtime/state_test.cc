// The globals that a context keeps from call to call.
#include "tests/runtime/example.h"

namespace plait {
namespace {

class State : public testing::Test {
 protected:
  Numbers value_of(const char* global) const {
    return numbers_of(context.read_state(global_of(bound.module, global)));
  }

  const Bound bound{client::stateful_module()};
  const Context& context = bound.context;
  const plait_global_info* const total = global_of(bound.module, "total");
  const Tensor ones{Numbers{1, 1}}, ruinous{Numbers{-99, 0}};
};

TEST_F(State, IsReadWrittenAndResetBetweenCalls) {
  EXPECT_EQ(value_of("total"), (Numbers{10, 20}));
  for (int call = 0; call < 5; ++call) bound.start("accumulate", {ones});
  EXPECT_EQ(value_of("total"), (Numbers{15, 25}));
  context.write_state(total, context.copy_to(1, Tensor(Numbers{7})));
  EXPECT_EQ(numbers_of(bound.call("accumulate", {Tensor(Numbers{1})})), Numbers{8});
  context.reset_state();
  EXPECT_EQ(numbers_of(bound.call("peek", {ones})), (Numbers{11, 21}));
}

TEST_F(State, GrowsWithoutLosingWhatItHas) {
  Numbers expected;
  for (int64_t number = 0; number < 40; ++number) {
    bound.call("append", {Tensor(Numbers{number, -number})});
    expected.insert(expected.end(), {number, -number});
  }
  EXPECT_EQ(value_of("log"), expected);
}

TEST_F(State, CallsGetInLineOnlyOnceTheyAreReady) {
  const Semaphore go;
  const Tensor late = bound.start("append", {Tensor(Numbers{2})}, go.at(1));
  bound.call("append", {Tensor(Numbers{1})});
  go.signal(1);
  late.read();
  EXPECT_EQ(value_of("log"), (Numbers{1, 2}));
}

TEST_F(State, AFailureLeavesItWholeUnlessItMayHaveBeenWritten) {
  bound.call("accumulate", {ones});
  EXPECT_FAILS(bound.call("accumulate", {Tensor(Numbers{1})}), PLAIT_FAILED_CHECK,
               "has 2 elements");
  EXPECT_FAILS(bound.start("peek", {ruinous}).read(), PLAIT_FAILED_CHECK, "a sum is negative");
  EXPECT_EQ(value_of("total"), (Numbers{11, 21}));

  EXPECT_FAILS(bound.call("accumulate", {ruinous}), PLAIT_FAILED_CHECK, "a sum is negative");
  context.write_state(total, ones);
  EXPECT_FAILS(value_of("total"), PLAIT_DATA_LOSS, "lost when a call failed: a sum is negative");
  EXPECT_FAILS(bound.start("peek", {ones}).read(), PLAIT_DATA_LOSS, "must be reset");
  EXPECT_EQ(numbers_of(bound.call("add", {ones, ones})), (Numbers{2, 2}));
  context.reset_state();
  EXPECT_EQ(value_of("total"), (Numbers{10, 20}));
}

TEST_F(State, TakesOnlyItsOwnGlobalsAndTheirTypes) {
  EXPECT_FAILS(context.write_state(total, Tensor(std::vector<float>(2))), PLAIT_INVALID_ARGUMENT,
               R"(global "total": expected i64 of rank 1, got 2xf32)");
  const Module other = load_image(client::stateful_module());
  EXPECT_FAILS(context.read_state(global_of(other, "total")), PLAIT_INVALID_ARGUMENT,
               "is not one of the context's");
}

TEST(StateImports, MisuseIsAnError) {
  const std::tuple<std::string, plait_code, const char*> cases[] = {
      {"r0 = call @hal.state.load, 1", PLAIT_INVALID_ARGUMENT, "global 1 without declaring it"},
      {"r0 = call @hal.state.load, 0, 3", PLAIT_INVALID_ARGUMENT, R"("g" cannot be 3xi64)"},
      {"call @hal.state.store, 0, r.x", PLAIT_INVALID_ARGUMENT, R"("g" cannot be 1xi64)"},
      {"r0 = call @hal.state.extend, 0, -1, null", PLAIT_FAILED_CHECK, "cannot be extended by -1"},
  };
  for (const auto& [line, code, message] : cases) {
    vm::ModuleImage image = client::tensor_module("export @main(r.fence, r.x) -> rr {\n" + line +
                                                  "\nreturn r.fence, r.x\n}");
    client::add_global(image, "g", {1, 1});
    client::signature_of(image, "main").uses_state = true;
    EXPECT_FAILS(Bound(image).call("main", {Tensor(Numbers{1})}), code, message);
  }
}

// The global "whole" of 2x3 has its columns split 1 to 2, and each part twice. piece(x) gives the
// piece whose number is the length of x, flattened. spoil(x) gives the first piece one row.
vm::ModuleImage module_with_pieces() {
  vm::ModuleImage image = client::tensor_module(R"(
    export @piece(r.fence, r.x) -> rr {
      i.n = call @hal.tensor.dim, r.x, 0
      i.global = add i.n, 1
      r.piece = call @hal.state.load, i.global
      i.rows = call @hal.tensor.dim, r.piece, 0
      i.columns = call @hal.tensor.dim, r.piece, 1
      i.count = mul i.rows, i.columns
      r.buffer, i.offset = call @hal.tensor.buffer, r.piece
      r.piece = call @hal.tensor.create, r.buffer, i.offset, 7, i.count
      return r.fence, r.piece
    }
    export @spoil(r.fence, r.x) -> rr {
      r.piece = call @hal.state.load, 1, 1, 1
      return r.fence, r.x
    })");
  for (const auto& signature : image.contents.program->signatures) signature->uses_state = true;
  schema::VariableT& whole = client::add_global(image, "whole", {2, 3});
  schema::CutT& columns = client::append(whole.cuts);
  columns.axis = 1;
  columns.shares = {1, 2};
  client::append(whole.cuts).shares = {1, 1};
  whole.pieces = {1, 2, 3, 4, 5};
  for (const int64_t width : {1, 1, 2, 2}) client::add_global(image, "piece", {2, width});
  client::add_global(image, "extents", {2, 3, 0}).element_type = PLAIT_BOOL;
  return image;
}

TEST(StateInPieces, IsOneTensorToTheApplication) {
  const Bound bound(module_with_pieces());
  ASSERT_EQ(bound.module.info().global_count, 1);
  const plait_global_info* const whole = global_of(bound.module, "whole");
  EXPECT_EQ(bound.context.read_state(whole).shape(), (Extents{2, 3}));

  const Numbers elements = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  bound.context.write_state(whole, bound.context.copy_to(1, Tensor(elements, {3, 3})));
  const auto piece = [&](size_t number) {
    return numbers_of(bound.call("piece", {Tensor(Numbers(number))}));
  };
  for (const size_t copy : {0, 1}) {
    EXPECT_EQ(piece(copy), (Numbers{0, 3, 6}));
    EXPECT_EQ(piece(2 + copy), (Numbers{1, 2, 4, 5, 7, 8}));
  }
  EXPECT_EQ(numbers_of(bound.context.read_state(whole)), elements);
}

TEST(StateInPieces, ThatDoNotFitTogetherAreReported) {
  const Bound bound(module_with_pieces());
  bound.call("spoil", {Tensor(Numbers{1})});
  EXPECT_FAILS(bound.context.read_state(global_of(bound.module, "whole")), PLAIT_DATA_LOSS,
               "piece 2 is 2x2xi64, which is not its share of 1x3xi64");
}

TEST(StateInPieces, ADeclarationThatContradictsItselfIsDamage) {
  using Change = void (*)(schema::VariableT&);
  const std::pair<Change, const char*> cases[] = {
      {[](schema::VariableT& it) { it.cuts[0]->axis = 2; }, "no valid grid"},
      {[](schema::VariableT& it) { it.cuts[1]->axis = 1; }, "no valid grid"},
      {[](schema::VariableT& it) { it.cuts[0]->shares = {0, 0}; }, "no valid grid"},
      {[](schema::VariableT& it) { it.pieces.resize(3); }, "no valid grid"},
      {[](schema::VariableT& it) { it.pieces[1] = 1; }, "piece 1 of the global"},
      {[](schema::VariableT& it) { it.pieces[4] = 6; }, "piece 4 of the global"},
      {[](schema::VariableT& it) { it.segment = 0; }, "the initial value of the global"},
      {[](schema::VariableT& it) { it = {}; }, "has an unknown element type"},
  };
  for (const auto& [change, message] : cases) {
    vm::ModuleImage image = module_with_pieces();
    change(*image.contents.program->state[0]);
    EXPECT_FAILS(load_image(image), PLAIT_DATA_LOSS, message);
  }
}

}  // namespace
}  // namespace plait
